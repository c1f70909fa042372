//! The copy: a walk that writes each page, and saves its state every second.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::migrate::checkpoint::{self, Subject};
use crate::migrate::target::NamespaceInfo;
use crate::migrate::walk::State;
use crate::migrate::{Migration, Outcome, Tally, ttl};

impl Migration<'_> {
    /// Copies what the checkpoint at `path` has left, or everything if there is none, and then removes it. The
    /// namespace is created if it does not exist. The tally covers earlier runs too.
    pub async fn copy(&self, path: &Path) -> Result<Outcome> {
        let found = self.target.find().await?;
        let saved = checkpoint::load(path, &self.subject(found))?;
        if self.refuses_ttls {
            // The walk looks at every row, but most refusals can come before anything is written.
            let name = &self.target.namespace;
            ttl::refuse_default(self.schema(), name)?;
            ttl::refuse_rows(&self.source.glance().await, &self.converter.mapping, self.env.now(), name)?;
        }
        let namespace = self.target.find_or_create().await?;
        if let Some(saved) = &saved {
            self.observer.note(&format!("resuming from {}, after {} rows", path.display(), saved.tally.rows));
        }
        let earlier = saved.as_ref().map_or(0, |saved| saved.tally.rows);
        let subject = self.subject(Some(namespace));
        let state = RefCell::new(saved.unwrap_or_else(State::start));
        let tick = || {
            checkpoint::save(path, &subject, &state.borrow())?;
            self.observer.progress(state.borrow().progress());
            Ok(())
        };
        tick()?;
        let outcome = self
            .with_ticks(
                self.walk(&state, namespace, async |page| self.converter.write(&self.target, page).await),
                tick,
            )
            .await;
        let state = state.borrow();
        // A copy that got nowhere leaves nothing in the way of a corrected command.
        if let Err(error) = &outcome
            && state.tally != Tally::default()
        {
            checkpoint::save(path, &subject, &state).with_context(|| format!("{error:#}"))?;
            self.observer.note(&format!("stopped; the same command resumes from {}", path.display()));
        } else {
            std::fs::remove_file(path)
                .with_context(|| format!("cannot remove the checkpoint {}", path.display()))?;
        }
        outcome.map(|()| Outcome { earlier, ..state.outcome() })
    }

    fn subject(&self, namespace: Option<NamespaceInfo>) -> Subject {
        let schema = self.schema();
        Subject {
            table: json!({"keyspace": schema.keyspace, "name": schema.table, "id": schema.id.to_string()}),
            mapping: self.converter.mapping.describe(),
            namespace: json!({"name": self.target.namespace, "created": namespace.map(|found| found.created)}),
        }
    }
}
