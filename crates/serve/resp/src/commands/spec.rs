//! What is known of a command before it runs.

use bytes::Bytes;
use futures::future::BoxFuture;

use super::{Answer, Session};
use crate::database::Database;
use crate::failure::Result;
use crate::reply::Reply;
use crate::server::Server;

/// Each command's future is boxed on its own, so a small one does not pay for the size of the largest.
pub type Handler = for<'a> fn(&'a Database<'a>, &'a [Bytes]) -> BoxFuture<'a, Answer>;
pub type SessionHandler = fn(&mut Session, &Server, &[Bytes]) -> Result<Reply>;

#[derive(Clone, Copy)]
pub enum Run {
    Data(Handler),
    /// It touches no data and never waits.
    Session(SessionHandler),
    /// The connection does it, also inside a transaction.
    Control(Control),
}

#[derive(Clone, Copy)]
pub enum Control {
    Multi,
    Exec,
    Discard,
    Watch,
    Reset,
    Quit,
}

/// What a command does to its keys. All but `Read` write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    /// One [`Database::edit`] with no wait before it. Those of one key apply in the order in which they start.
    Edit,
    /// Adds the members that follow its key.
    Add,
    /// Removes those.
    Remove,
    Other,
}

/// Which arguments are keys.
#[derive(Clone, Copy)]
pub enum Keys {
    First(usize),
    /// The first, and on from there with this step.
    Every(usize),
    /// As many as the first argument says.
    Counted,
}

/// Whether the reply may hold a value, or a page of members.
#[derive(Clone, Copy)]
pub enum Size {
    Small,
    Large,
    LargeWithGet,
    LargeForEachKey,
}

#[derive(Clone, Copy)]
pub struct Spec {
    /// In lower case. That of a subcommand is `parent|name`.
    pub name: &'static str,
    /// The number of arguments with the name, or the least number, negated.
    pub arity: i64,
    pub access: Access,
    pub keys: Keys,
    pub size: Size,
    /// It goes through whole sets, or through the keys of a database.
    pub walks: bool,
    pub run: Run,
    pub subcommands: &'static [Spec],
}

impl Spec {
    const fn new(name: &'static str, arity: i64, run: Run) -> Self {
        Self {
            name,
            arity,
            access: Access::Read,
            keys: Keys::First(0),
            size: Size::Small,
            walks: false,
            run,
            subcommands: &[],
        }
    }

    /// A command on one key, with a small reply.
    pub const fn data(name: &'static str, arity: i64, access: Access, run: Handler) -> Self {
        Self { access, keys: Keys::First(1), ..Self::new(name, arity, Run::Data(run)) }
    }

    pub const fn session(name: &'static str, arity: i64, run: SessionHandler) -> Self {
        Self::new(name, arity, Run::Session(run))
    }

    pub const fn control(name: &'static str, arity: i64, control: Control) -> Self {
        Self::new(name, arity, Run::Control(control))
    }

    pub const fn keys(self, keys: Keys) -> Self {
        Self { keys, ..self }
    }

    pub const fn size(self, size: Size) -> Self {
        Self { size, ..self }
    }

    pub const fn walks(self) -> Self {
        Self { walks: true, ..self }
    }

    pub const fn subcommands(self, subcommands: &'static [Spec]) -> Self {
        Self { subcommands, ..self }
    }

    pub fn writes(&self) -> bool {
        self.access != Access::Read
    }

    pub fn has_keys(&self) -> bool {
        !matches!(self.keys, Keys::First(0))
    }

    pub fn handler(&self) -> Option<Handler> {
        if let Run::Data(handler) = self.run { Some(handler) } else { None }
    }

    pub fn takes(&self, arguments: usize) -> bool {
        if self.arity < 0 { arguments as i64 >= -self.arity } else { arguments as i64 == self.arity }
    }

    pub fn last_word(&self) -> &'static str {
        self.name.rsplit('|').next().unwrap_or_default()
    }
}
