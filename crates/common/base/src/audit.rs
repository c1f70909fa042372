//! The audit log: who changed or destroyed what, and who was refused.

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};

use crate::access::{Denial, Pass};
use crate::{Instant, LineLimit};

/// Of its lines in the log.
pub const TARGET: &str = "unskew::audit";
const REFUSALS_A_SECOND: u32 = 10;

/// By default it is the server itself.
#[derive(Clone, Debug, Default)]
pub struct Actor {
    pub pass: Option<Arc<Pass>>,
    pub from: Option<SocketAddr>,
}

impl Actor {
    fn token(&self) -> Option<&str> {
        self.pass.as_ref().map(|pass| pass.grant.name())
    }

    fn address(&self) -> Option<String> {
        self.from.map(|address| address.to_string())
    }

    pub fn log_refusal(&self, action: &str, denial: &Denial) {
        static LIMIT: LazyLock<LineLimit> = LazyLock::new(|| LineLimit::new(REFUSALS_A_SECOND));
        if let Some(unlogged) = LIMIT.admit(Instant::now()) {
            let cause = denial.to_string();
            let from = self.address();
            tracing::warn!(target: TARGET, action, token = self.token(), from, cause, unlogged, "refused");
        }
    }
}

/// One line, which is written when this is dropped. So a change whose caller hung up has one too.
pub struct Entry {
    action: &'static str,
    actor: Actor,
    pub namespace: Option<String>,
    /// This, `old` and `new` are JSON.
    pub request: Option<String>,
    pub old: Option<String>,
    pub new: Option<String>,
    /// `ok`, or the code of an error.
    pub outcome: String,
}

impl Entry {
    pub fn begin(action: &'static str, actor: Actor) -> Self {
        let outcome = "cancelled".into();
        Self { action, actor, namespace: None, request: None, old: None, new: None, outcome }
    }

    pub fn end(mut self, outcome: &str) {
        self.outcome = outcome.into();
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let Self { action, actor, namespace, request, old, new, outcome } = &*self;
        tracing::info!(
            target: TARGET,
            action,
            token = actor.token(),
            secret = actor.pass.as_ref().and_then(|pass| pass.place),
            from = actor.address(),
            namespace,
            request,
            old,
            new,
            outcome,
            "audit"
        );
    }
}
