//! The copy: a walk that writes each page, and saves its state every second.
//!
//! For a namespace that seals, the walk writes to a folder beside the checkpoint, which is uploaded at the end.

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result, ensure};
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
        let mut state = saved.unwrap_or_else(State::start);
        let folder = path.with_added_extension("sorted");
        check_sorted(&folder, state.is_sorting)?;
        state.is_sorting = self.target.sort_if_sealing(Some(&folder), state.is_sorting).await?;
        let state = RefCell::new(state);
        let tick = || {
            checkpoint::save(path, &subject, &state.borrow())?;
            self.observer.progress(state.borrow().progress());
            Ok(())
        };
        tick()?;
        let mut outcome = self
            .with_ticks(
                self.walk(&state, namespace, async |page| self.converter.write(&self.target, page).await),
                tick,
            )
            .await;
        let mut state = state.into_inner();
        if outcome.is_ok() && state.is_sorting {
            checkpoint::save(path, &subject, &state)?;
            let uploaded = self.target.upload_sorted(state.tally, self.settings.skip_bad_rows).await;
            outcome = uploaded.map(|tally| state.tally = tally);
        }
        // A copy that got nowhere leaves nothing in the way of a corrected command.
        if let Err(error) = &outcome
            && state.tally != Tally::default()
        {
            checkpoint::save(path, &subject, &state).with_context(|| format!("{error:#}"))?;
            self.observer.note(&format!("stopped; the same command resumes from {}", path.display()));
        } else {
            std::fs::remove_file(path)
                .with_context(|| format!("cannot remove the checkpoint {}", path.display()))?;
            check_sorted(&folder, false)?;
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

/// Sees to it that the folder of sorted events is there if it `is_needed`, and gone otherwise.
fn check_sorted(folder: &Path, is_needed: bool) -> Result<()> {
    // The embedded engine writes this file when it takes a folder.
    let exists = folder.join("version").exists();
    let name = folder.display();
    ensure!(
        exists || !is_needed,
        "the events so far were in {name}, which is gone; remove the checkpoint to start again"
    );
    if exists && !is_needed {
        std::fs::remove_dir_all(folder).with_context(|| format!("cannot remove {name}"))?;
    }
    Ok(())
}
