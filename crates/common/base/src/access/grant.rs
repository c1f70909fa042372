//! What one token may do.

use std::fmt::{self, Display};

use crate::{Error, Result};

use crate::access::Denial;

/// Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Right {
    Read,
    Write,
    Admin,
}

impl Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["read", "write", "admin"][*self as usize])
    }
}

/// What a request is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope<'a> {
    /// A part, such as `home/posts`, goes with the namespace that it is a part of.
    Namespace(&'a str),
    /// Every namespace that there is or will be, or the cluster itself.
    Everything,
}

#[derive(Clone, Debug)]
pub struct Grant {
    name: String,
    rules: Vec<(Right, Pattern)>,
}

#[derive(Clone, Debug)]
enum Pattern {
    Name(String),
    Prefix(String),
}

impl Grant {
    /// With no rights. The name is for messages.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), rules: Vec::new() }
    }

    pub fn unlimited(name: impl Into<String>) -> Self {
        Self { name: name.into(), rules: vec![(Right::Admin, Pattern::Prefix(String::new()))] }
    }

    /// Adds a right on a namespace, or on all whose names begin in some way: `chat`, `chat-*` or `*`.
    pub fn with(mut self, right: Right, pattern: &str) -> Result<Self> {
        let stem = pattern.strip_suffix('*').unwrap_or(pattern);
        if pattern.is_empty() || !stem.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
            let problem = format!("{pattern:?} is not a namespace's name, the start of one with *, or *");
            return Err(Error::invalid(format_args!("token {:?}: {right}", self.name), problem));
        }
        let pattern = if stem == pattern { Pattern::Name(stem.into()) } else { Pattern::Prefix(stem.into()) };
        self.rules.push((right, pattern));
        Ok(self)
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn allows(&self, right: Right, scope: Scope) -> bool {
        self.rules.iter().any(|(held, pattern)| *held >= right && pattern.covers(scope))
    }

    pub fn check(&self, right: Right, scope: Scope) -> Result<(), Denial> {
        if self.allows(right, scope) {
            return Ok(());
        }
        let scope = match scope {
            Scope::Namespace(name) => {
                format!("the namespace {:?}", name.chars().take(80).collect::<String>())
            }
            Scope::Everything => "all namespaces (*)".into(),
        };
        Err(Denial::NoRight { token: self.name.clone(), right, scope })
    }
}

impl Pattern {
    fn covers(&self, scope: Scope) -> bool {
        match (self, scope) {
            (Self::Name(own), Scope::Namespace(name)) => name.split('/').next() == Some(own),
            (Self::Prefix(start), Scope::Namespace(name)) => name.starts_with(start),
            (Self::Prefix(start), Scope::Everything) => start.is_empty(),
            (Self::Name(_), Scope::Everything) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Right::*;
    use super::*;

    #[test]
    fn a_right_includes_the_lesser_ones_on_its_namespaces_alone() {
        let grant = Grant::new("app").with(Write, "chat").unwrap().with(Read, "log-*").unwrap();
        let best = |name| {
            [Admin, Write, Read].into_iter().find(|right| grant.allows(*right, Scope::Namespace(name)))
        };
        assert_eq!(["chat", "chat/posts", "log-1"].map(best), [Some(Write), Some(Write), Some(Read)]);
        assert_eq!(["chat2", "cha", "log", "", "*", "x/chat"].map(best), [None; 6]);
        assert!(!grant.allows(Read, Scope::Everything));
        assert!(Grant::new("ops").with(Read, "*").unwrap().allows(Read, Scope::Everything));
    }

    #[test]
    fn a_pattern_that_could_never_match_is_refused() {
        for pattern in ["", "a*b", "**", "a,b", "a b", "home/posts"] {
            assert!(Grant::new("app").with(Read, pattern).is_err(), "{pattern}");
        }
    }
}
