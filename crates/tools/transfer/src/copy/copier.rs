//! One namespace's way to the target: copy, check, announce, publish, settle.
//!
//! Until its catalogue entry is published, no server of the target knows of the tables. A feed's three entries are
//! published in one step.

use std::time::Duration;

use futures::TryStreamExt;
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Backend, Kind, NamespaceEntry};
use unskew_events::relocation::{self, WideBuckets};

use crate::copy::calls::retry;
use crate::copy::check::{self, Digest};
use crate::copy::checkpoint::{Checkpoint, Stage};
use crate::copy::plan::{self, Namespace, Part};
use crate::copy::source::Source;
use crate::copy::walk::{Options, Walker};
use crate::copy::wide;
use crate::copy::{discard, transfer};

const SAVE_EVERY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// An earlier run had copied this many rows.
    Resumed {
        rows: u64,
    },
    /// What an earlier run left cannot be used.
    Restarted,
    /// A checkpoint was saved. No later run copies these rows again.
    Copied {
        rows: u64,
    },
    Checked {
        rows: u64,
        of: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Copied {
        rows: u64,
        bytes: u64,
    },
    /// An earlier run published it, at this time in microseconds.
    Earlier {
        time: i64,
    },
}

pub struct Copier {
    source: Source,
    target: Backend,
    from: Walker,
    to: Walker,
}

/// What the target has of a namespace.
enum TargetState {
    /// Nothing, or the record of a copy that has been deleted since.
    Absent(Option<Checkpoint>),
    Resumable(Checkpoint),
    /// An unfinished copy that cannot be gone on with.
    Unusable(Checkpoint),
    Published(Checkpoint),
}

impl Copier {
    pub fn new(source: Source, target: Backend, options: &Options) -> Self {
        let [from, to] =
            [&source.backend, &target].map(|side| Walker::new(side.store.clone(), side.env.clone(), options));
        Self { source, target, from, to }
    }

    /// Refuses a namespace whose name is taken in the target, and changes nothing.
    pub async fn admit(&self, namespace: &Namespace) -> Result<()> {
        self.target_state(namespace).await.map(drop)
    }

    /// Copies a namespace, or goes on with an earlier copy of it.
    pub async fn copy(&self, name: &str, report: &(dyn Fn(Progress) + Sync)) -> Result<Outcome> {
        let namespace = self.source.fetch(name).await?;
        let mut checkpoint =
            Checkpoint::new(namespace.entries.clone(), (self.target.env.random() >> 1) as i64);
        match self.target_state(&namespace).await? {
            TargetState::Absent(old) => checkpoint.claim(&self.target, old.as_ref()).await?,
            TargetState::Resumable(begun) => {
                checkpoint = begun.clone();
                checkpoint.claim(&self.target, Some(&begun)).await?;
                report(Progress::Resumed { rows: begun.rows });
            }
            TargetState::Unusable(begun) => {
                report(Progress::Restarted);
                discard::remove(&self.target, &begun).await?;
                checkpoint.claim(&self.target, None).await?;
            }
            TargetState::Published(copy) => return self.finish_earlier(copy).await,
        }
        let mut parts =
            plan::parts(&self.source.backend.registers, &checkpoint.originals, checkpoint.salt).await?;
        let wide = Box::pin(self.pack_wide(&checkpoint, &mut parts)).await?;
        self.transfer(&mut checkpoint, &parts, report).await?;
        let (rows, bytes) = self.check(&mut checkpoint, &parts, wide, report).await?;
        self.publish(&mut checkpoint).await?;
        self.settle(&mut checkpoint).await?;
        Ok(Outcome::Copied { rows, bytes })
    }

    /// A target of an earlier version may have servers that would misread the copy.
    fn check_versions(&self) -> Result<()> {
        let source = self.source.backend.store_version();
        let target = self.target.store_version();
        if source <= target {
            return Ok(());
        }
        let problem = format!(
            "the source is at store version {source}, and the target at {target}; run only this release on the \
             target until `unskew cluster` shows version {source}"
        );
        Err(Error::new(ErrorKind::FailedPrecondition, problem))
    }

    async fn target_state(&self, namespace: &Namespace) -> Result<TargetState> {
        self.check_versions()?;
        let name = namespace.name();
        let whole = &namespace.entries[0];
        let checkpoint = Checkpoint::find(&self.target.registers, name).await?;
        let catalogue = self.target.catalog().list().await?;
        if let Some(held) = catalogue.iter().find(|held| held.name.split('/').next() == Some(name)) {
            let is_ours =
                |copy: &Checkpoint| !held.deleting && copy.is_of(whole) && copy.is_published_in(&catalogue);
            return checkpoint.filter(is_ours).map(TargetState::Published).ok_or_else(|| taken(name));
        }
        let Some(begun) = checkpoint else { return Ok(TargetState::Absent(None)) };
        match begun.stage() {
            Stage::Done => Ok(TargetState::Absent(Some(begun))),
            _ if !begun.is_of(whole) => Err(Error::new(
                ErrorKind::FailedPrecondition,
                format!(
                    "the target has an unfinished copy of another {name:?}; finish it, or remove it with --discard"
                ),
            )),
            Stage::Copying if begun.originals == namespace.entries => Ok(TargetState::Resumable(begun)),
            _ => Ok(TargetState::Unusable(begun)),
        }
    }

    /// If the namespace seals, this stores its wide buckets as blocks, and takes them out of `parts`.
    async fn pack_wide(
        &self,
        checkpoint: &Checkpoint,
        parts: &mut [Part],
    ) -> Result<Option<WideBuckets<'_>>> {
        let original = &checkpoint.originals[0];
        if !is_events(original) {
            return Ok(None);
        }
        let copy = &checkpoint.copies()?[0];
        let wide = WideBuckets::of((&self.source.backend, original), (&self.target, copy), self.from.pace())?;
        let Some(wide) = wide else { return Ok(None) };
        let is_packed = checkpoint.parts > 0 || checkpoint.cursor().is_some();
        for part in parts.iter().filter(|part| !is_packed && part.has_events_of(&original.name)) {
            wide::pack(&self.from, part, &wide).await?;
        }
        let packed = wide.packed().await?.into();
        parts.iter_mut().for_each(|part| part.leave_out(&original.name, &packed));
        Ok(Some(wide))
    }

    async fn transfer(
        &self,
        checkpoint: &mut Checkpoint,
        parts: &[Part],
        report: &(dyn Fn(Progress) + Sync),
    ) -> Result<()> {
        let env = &self.target.env;
        let mut saved = env.instant();
        for part in parts.iter().skip(checkpoint.parts as usize) {
            if self.from.has_table(&part.from).await? {
                if part.to.partition.is_none() {
                    retry(env, || self.target.store.create_table(&part.to.table)).await?;
                }
                let mut steps = transfer::steps(&self.from, &self.to, part, checkpoint.cursor());
                while let Some(step) = steps.try_next().await? {
                    checkpoint.rows += step.rows as u64;
                    if env.instant() >= saved + SAVE_EVERY {
                        checkpoint.set_cursor(Some(step.cursor));
                        checkpoint.save(&self.target).await?;
                        saved = env.instant();
                        report(Progress::Copied { rows: checkpoint.rows });
                    }
                }
            }
            checkpoint.parts += 1;
            checkpoint.set_cursor(None);
        }
        checkpoint.save(&self.target).await
    }

    /// Returns the rows and bytes of the whole. A copy that differs can never be made right, and is removed.
    async fn check(
        &self,
        checkpoint: &mut Checkpoint,
        parts: &[Part],
        wide: Option<WideBuckets<'_>>,
        report: &(dyn Fn(Progress) + Sync),
    ) -> Result<(u64, u64)> {
        let mut rows = 0;
        let mut bytes = 0;
        let of = checkpoint.rows;
        for part in parts {
            let seen = |more| report(Progress::Checked { rows: rows + more, of });
            let (expected, found) = check::digests(&self.from, &self.to, part, seen).await?;
            if expected != found {
                return Err(self.give_up(checkpoint, difference(part, expected, found)).await?);
            }
            rows += found.rows;
            bytes += found.bytes;
        }
        if let Some(wide) = wide {
            match Box::pin(wide.check()).await? {
                Ok((events, size)) => (rows, bytes) = (rows + events, bytes + size),
                Err(series) => {
                    return Err(self.give_up(checkpoint, format!("in the series {series:?}")).await?);
                }
            }
        }
        if self.source.fetch(checkpoint.name()).await?.entries != checkpoint.originals {
            return Err(self.give_up(checkpoint, "its settings or its tables are others now".into()).await?);
        }
        Ok((rows, bytes))
    }

    async fn give_up(&self, checkpoint: &Checkpoint, cause: String) -> Result<Error> {
        discard::remove(&self.target, checkpoint).await.map_err(|error| {
            let problem =
                format!("the copy differs from the source ({cause}), and could not be removed: {error}");
            Error::new(error.kind, problem)
        })?;
        let problem = format!(
            "the copy differs from the source ({cause}), so it was removed; \
             if the source changed meanwhile, stop its servers and copy again"
        );
        Ok(Error::new(ErrorKind::FailedPrecondition, problem))
    }

    async fn publish(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let copies = checkpoint.copies()?;
        for copy in copies.iter().filter(|copy| is_events(copy)) {
            relocation::announce(&self.target, copy).await?;
        }
        self.source.check_is_quiescent().await?;
        // Settling needs a right clock, and a refusal is better met before the namespace is out.
        self.target.stamper.stamp()?;
        checkpoint.set_stage(Stage::Publishing);
        checkpoint.save(&self.target).await?;
        if !self.target.catalog().publish(&copies).await? {
            discard::remove(&self.target, checkpoint).await?;
            return Err(taken(checkpoint.name()));
        }
        Ok(())
    }

    async fn settle(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let pairs = checkpoint.originals.iter().zip(checkpoint.copies()?);
        for (original, copy) in pairs.filter(|(original, _)| is_events(original)) {
            relocation::settle(&self.source.backend, original, &self.target, &copy).await?;
        }
        checkpoint.set_stage(Stage::Done);
        checkpoint.save(&self.target).await
    }

    async fn finish_earlier(&self, seen: Checkpoint) -> Result<Outcome> {
        if seen.stage() != Stage::Done {
            let mut checkpoint = seen.clone();
            checkpoint.claim(&self.target, Some(&seen)).await?;
            self.settle(&mut checkpoint).await?;
        }
        Ok(Outcome::Earlier { time: seen.saved })
    }
}

fn is_events(entry: &NamespaceEntry) -> bool {
    entry.kind() == Kind::Events
}

fn taken(name: &str) -> Error {
    Error::new(ErrorKind::AlreadyExists, format!("the target already has a namespace {name:?}"))
}

fn difference(part: &Part, expected: Digest, found: Digest) -> String {
    let table = &part.from.table.name;
    if expected.rows == found.rows {
        return format!("in the rows of {table}");
    }
    format!("{} rows of {table} against {}", found.rows, expected.rows)
}
