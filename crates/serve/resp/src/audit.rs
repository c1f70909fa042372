//! The lines that Redis clients leave in the audit log.

use std::cell::RefCell;

use unskew_base::audit::{Actor, Entry};

use crate::commands::{Command, Session};
use crate::failure::Failure;
use crate::server::Server;

tokio::task_local! {
    /// The client of this task's connection. Any write may create a namespace, far from the session.
    static ACTOR: RefCell<Actor>;
}

pub async fn on_behalf_of<T>(actor: Actor, connection: impl Future<Output = T>) -> T {
    ACTOR.scope(actor.into(), connection).await
}

pub fn act_as(actor: Actor) {
    let _ = ACTOR.try_with(|current| current.replace(actor));
}

pub fn log_creation(namespace: &str) {
    let actor = ACTOR.try_with(|actor| actor.borrow().clone()).unwrap_or_default();
    let mut entry = Entry::begin("Namespaces/Create", actor);
    entry.namespace = Some(namespace.into());
    entry.new = Some(r#"{"sets":{}}"#.into());
    entry.end("ok");
}

pub fn log_if_flush(
    server: &Server,
    session: &Session,
    database: usize,
    command: &Command,
    failure: Option<&Failure>,
) {
    let emptied = match command.spec.name {
        "flushdb" => Some(server.databases[database].clone()),
        "flushall" => None,
        _ => return,
    };
    let mut entry = Entry::begin(command.spec.name, session.actor());
    entry.namespace = emptied;
    entry.end(failure.map_or("ok", Failure::code));
}
