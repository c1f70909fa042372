//! Which event of a write the server refused.
//!
//! The API says so only in the message, as `events[3].id: is too long`. This is the one place that reads it.

use unskew_client::Error;

#[derive(Debug, PartialEq)]
pub struct RefusedEvent<'a> {
    /// Its place in the write.
    pub index: usize,
    /// What follows the place: `.id: is too long`, or `: is too large` of the whole event.
    rest: &'a str,
}

impl<'a> RefusedEvent<'a> {
    pub fn of(error: &'a Error) -> Option<Self> {
        let (index, rest) = error.message().split_once("events[")?.1.split_once(']')?;
        Some(Self { index: index.parse().ok()?, rest })
    }

    /// The field, if one is named, and what is wrong.
    pub fn problem(&self) -> &'a str {
        self.rest.trim_start_matches(['.', ':', ' '])
    }

    /// The message, with the event named as the user knows it, such as `line 7`.
    pub fn describe(&self, name: impl std::fmt::Display) -> String {
        match self.rest.strip_prefix('.') {
            Some(field) => format!("{name}, {field}"),
            None => format!("{name}{}", self.rest),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_read_with_or_without_a_field() {
        for (rest, problem, described) in
            [(".id: is long", "id: is long", "line 7, id: is long"), (": is big", "is big", "line 7: is big")]
        {
            let refused = RefusedEvent { index: 3, rest };
            assert_eq!((refused.problem(), &*refused.describe("line 7")), (problem, described));
        }
    }
}
