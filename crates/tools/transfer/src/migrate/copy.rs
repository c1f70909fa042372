//! The copy: a walk that writes each page, and saves its state every second.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use crate::batch::fitting;
use crate::migrate::checkpoint::{self, Subject};
use crate::migrate::mapping::Event;
use crate::migrate::target::{NamespaceInfo, invalid_event};
use crate::migrate::walk::{Mapped, State};
use crate::migrate::{Migration, Tally};

/// Of the events in one write. A page of the table can be larger, when its rows suddenly grow.
const WRITE_BYTES: usize = 2 << 20;

impl Migration<'_> {
    /// Copies what the checkpoint at `path` has left, or everything if there is none, and then removes it. The
    /// namespace is created if it does not exist. The tally covers earlier runs too.
    pub async fn copy(&self, path: &Path) -> Result<Tally> {
        let saved = checkpoint::load(path, &self.subject(self.target.find().await?))?;
        let namespace = self.target.find_or_create().await?;
        if let Some(saved) = &saved {
            self.observer.note(&format!("resuming from {}, after {} rows", path.display(), saved.tally.rows));
        }
        let subject = self.subject(Some(namespace));
        let state = RefCell::new(saved.unwrap_or_else(State::start));
        let tick = || {
            checkpoint::save(path, &subject, &state.borrow())?;
            self.observer.progress(state.borrow().progress());
            Ok(())
        };
        tick()?;
        let outcome =
            self.with_ticks(self.walk(&state, namespace, async |page| self.write(page).await), tick).await;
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
        outcome.map(|()| state.tally)
    }

    fn subject(&self, namespace: Option<NamespaceInfo>) -> Subject {
        let schema = self.schema();
        Subject {
            table: json!({"keyspace": schema.keyspace, "name": schema.table, "id": schema.id.to_string()}),
            mapping: self.mapping.describe(),
            namespace: json!({"name": self.target.namespace, "created": namespace.map(|found| found.created)}),
        }
    }

    /// Returns the number of rows that the server refused.
    async fn write(&self, mut page: Vec<Mapped>) -> Result<u64> {
        let mut refused = 0;
        while !page.is_empty() {
            let count = fitting(page.iter().map(|(_, event)| size(event)), WRITE_BYTES);
            let Err(error) = self.target.backfill(page[..count].iter().map(|(_, event)| event)).await else {
                page.drain(..count);
                continue;
            };
            let Some(invalid) = invalid_event(&error).filter(|invalid| invalid.index < count) else {
                return Err(error);
            };
            self.bad_row(&page.remove(invalid.index).0, invalid.problem())?;
            refused += 1;
        }
        Ok(refused)
    }
}

fn size(event: &Event) -> usize {
    let items: usize = event.content.items.iter().map(|(name, value)| name.len() + value.len()).sum();
    event.key.series.len() + event.key.id.len() + items + event.content.payload.len()
}
