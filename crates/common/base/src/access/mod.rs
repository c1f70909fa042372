//! Who may do what. A token is a name with one or two secrets, and a [`Grant`]: rights, by namespace.
//!
//! Every protocol asks the [`LiveTokens`] for its caller's [`Pass`], and its grant for the right that a request needs.
//! Which right that is, is the protocol's business.

mod grant;
mod live;
mod tokens;

pub use grant::{Grant, Right, Scope};
pub use live::LiveTokens;
pub use tokens::{Pass, Tokens};

/// Why a request is not served. Nothing happened. The text never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Denial {
    #[error("this server needs a token")]
    NoToken,
    #[error("the token is not one of this server's")]
    UnknownToken,
    #[error("the token {token:?} lacks the {right} right on {scope}")]
    NoRight { token: String, right: Right, scope: String },
}
