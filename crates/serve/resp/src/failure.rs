//! Error replies. The first word tells a client what to do next.

use std::borrow::Cow;
use std::fmt::Display;

use unskew_base::access::Denial;
use unskew_base::{Error, ErrorKind};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

pub const SYNTAX: Failure = Failure::fixed("ERR syntax error");
pub const NOT_INTEGER: Failure = Failure::fixed("ERR value is not an integer or out of range");
pub const WRONG_TYPE: Failure =
    Failure::fixed("WRONGTYPE Operation against a key holding the wrong kind of value");

/// One line, without control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure(Cow<'static, str>);

impl Failure {
    pub const fn fixed(line: &'static str) -> Self {
        Self(Cow::Borrowed(line))
    }

    pub fn coded(code: &str, message: impl Display) -> Self {
        Self(format!("{code} {message}").replace(char::is_control, " ").into())
    }

    pub fn new(message: impl Display) -> Self {
        Self::coded("ERR", message)
    }

    /// Nothing was changed, and the command may be sent again. It is not `TRYAGAIN`, nor any other code of Redis's own that
    /// asks for a retry: on those go-redis sends a whole pipeline again, with the commands that did run.
    pub fn refused(message: impl Display) -> Self {
        Self::coded("REFUSED", message)
    }

    pub fn protocol(problem: impl Display) -> Self {
        Self::new(format_args!("Protocol error: {problem}"))
    }

    pub fn arity(command: &str) -> Self {
        Self::new(format_args!("wrong number of arguments for '{command}' command"))
    }

    pub fn line(&self) -> &str {
        &self.0
    }

    /// Whether it tells of the store or the server, and not of the command.
    pub fn is_transient(&self) -> bool {
        matches!(self.code(), "REFUSED" | "UNCERTAIN")
    }

    /// The line without its code.
    pub fn message(&self) -> &str {
        self.0[self.code().len()..].trim_start()
    }

    pub fn code(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error.kind {
            ErrorKind::WrongType => WRONG_TYPE,
            ErrorKind::Overloaded | ErrorKind::Unavailable => Self::refused(error),
            ErrorKind::Uncertain => Self::coded("UNCERTAIN", error),
            _ => Self::new(error),
        }
    }
}

impl From<Denial> for Failure {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::NoToken => Self::fixed("NOAUTH Authentication required."),
            Denial::UnknownToken => {
                Self::fixed("WRONGPASS invalid username-password pair or user is disabled.")
            }
            Denial::NoRight { .. } => Self::coded("NOPERM", denial),
        }
    }
}

/// The start of a client's bytes, to be named in an error.
pub fn excerpt(bytes: &[u8], most: usize) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(most)])
}
