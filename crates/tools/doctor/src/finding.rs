//! One verdict, and what to do about it.

use std::fmt::Display;

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It will hurt some day, or could not be checked.
    Warning,
    /// Some of unskew's work fails as things are.
    Fault,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    /// A fixed name, for scripts. A check may have several findings.
    pub check: &'static str,
    pub status: Status,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

impl Finding {
    pub(crate) fn ok(check: &'static str, message: impl Display) -> Self {
        Self { check, status: Status::Ok, message: message.to_string(), advice: None }
    }

    pub(crate) fn warning(check: &'static str, message: impl Display, advice: impl Display) -> Self {
        Self { status: Status::Warning, advice: Some(advice.to_string()), ..Self::ok(check, message) }
    }

    pub(crate) fn fault(check: &'static str, message: impl Display, advice: impl Display) -> Self {
        Self { status: Status::Fault, ..Self::warning(check, message, advice) }
    }

    pub(crate) fn unchecked(check: &'static str, cause: impl Display, advice: impl Display) -> Self {
        Self::warning(check, format_args!("could not check: {cause}"), advice)
    }
}
