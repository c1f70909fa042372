//! Restores what `unskew export` wrote, into a namespace of the same kind.
//!
//! A thread gathers the entries into parcels, and `parcel` writes each. No two entries of an export are the same
//! thing, so their order matters only in that follows come before posts.

mod parcel;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use tokio::sync::mpsc::{self, Receiver, Sender};
use unskew_base::Env;
use unskew_client::WriteOptions;
use unskew_client::v1::{self, GetNamespaceRequest, create_namespace_request, namespace};
use unskew_files::export::{Entry, Header, Kind, Reader};

use self::parcel::Parcel;
use super::target::Target;
use super::{Outcome, Tally, source};
use crate::export::kind_of;
use crate::json;
use crate::remote::answer;
use crate::units::count;

/// Of events. Other parcels go one at a time, since they would contend for the same sets.
const IN_FLIGHT: usize = 4;
/// An event this close to its end could expire on its way, and have its whole parcel refused.
const ABOUT_TO_EXPIRE: Duration = Duration::from_secs(60);

pub struct Restore {
    pub name: String,
    pub skip_bad_rows: bool,
    pub backfill: bool,
    pub target: Target,
}

struct Gatherer {
    skip_bad_rows: bool,
    retention: Option<Duration>,
    bar: ProgressBar,
    parcels: Sender<Parcel>,
    parcel: Parcel,
    tally: Tally,
}

impl Restore {
    pub(super) async fn run(self, header: Header, reader: Reader) -> Outcome {
        let mut stored = 0;
        let tally = async {
            let retention = self.prepare(&header).await?;
            let ((sender, parcels), bar) = (mpsc::channel(1), self.target.bar.clone());
            let (parcel, tally, skip_bad_rows) = (Parcel::default(), Tally::default(), self.skip_bad_rows);
            let gatherer = Gatherer { skip_bad_rows, retention, bar, parcels: sender, parcel, tally };
            let reader = std::thread::spawn(move || gatherer.run(reader));
            self.upload(parcels, header.kind, &mut stored).await?;
            reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(self.name.clone())
        };
        let tally = tally.await;
        self.target.bar.finish_and_clear();
        Outcome { stored, tally }
    }

    /// Sees to it that there is a namespace of the export's kind, and returns its retention.
    async fn prepare(&self, header: &Header) -> Result<Option<Duration>> {
        ensure!(!self.backfill || header.kind == Kind::Events, "--backfill is for events");
        let exported: v1::Namespace = json::parse("Namespace", header.namespace.get())
            .with_context(|| format!("{}: line 1: the namespace's settings", self.name))?;
        self.target.ensure_namespace(self.settings(exported)?).await?;
        let request = GetNamespaceRequest { name: self.target.namespace.clone() };
        let found = answer(self.target.client.namespaces().get(request).await)?;
        let [has, holds] = [header.kind, kind_of(&found)?].map(|kind| format!("{kind:?}").to_lowercase());
        ensure!(has == holds, "the export is of {has}, and the namespace {:?} holds {holds}", found.name);
        let Some(namespace::Kind::Events(events)) = found.kind else { return Ok(None) };
        Ok(events.retention.and_then(|kept| Duration::try_from(kept).ok()).filter(|kept| !kept.is_zero()))
    }

    /// The export's settings, without those that would refuse its own events or that name another namespace.
    fn settings(&self, exported: v1::Namespace) -> Result<create_namespace_request::Kind> {
        use create_namespace_request::Kind as New;
        let left_out = |setting: &str, was_set: bool| {
            if was_set {
                let advice = "is not restored; set it with unskew namespace update";
                source::note(&self.target.bar, &format!("{setting} {advice}"));
            }
        };
        Ok(match exported.kind.context("the export names no settings")? {
            namespace::Kind::Events(mut events) => {
                left_out(
                    "maxEventAge",
                    events.max_event_age.take().is_some_and(|age| age != Default::default()),
                );
                New::Events(events)
            }
            namespace::Kind::Feeds(mut feeds) => {
                left_out("profiles", feeds.profiles.take().is_some_and(|name| !name.is_empty()));
                New::Feeds(feeds)
            }
            namespace::Kind::Records(records) => New::Records(records),
            namespace::Kind::Sets(sets) => New::Sets(sets),
        })
    }

    async fn upload(&self, mut parcels: Receiver<Parcel>, kind: Kind, stored: &mut u64) -> Result<()> {
        let options = WriteOptions { queued: false, backfill: self.backfill };
        let mut writes = stream::poll_fn(|context| parcels.poll_recv(context))
            .map(|parcel| parcel.write(&self.target, options))
            .buffered(if kind == Kind::Events { IN_FLIGHT } else { 1 });
        while let Some(rows) = writes.try_next().await? {
            *stored += rows;
            self.target.bar.set_message(count(*stored, "row"));
        }
        Ok(())
    }
}

impl Gatherer {
    /// Reads to the end, or to the first fault. The rows before a fault are still sent.
    fn run(mut self, reader: Reader) -> Result<Tally> {
        let read = self.read(reader);
        self.send().and(read).map(|()| self.tally)
    }

    fn read(&mut self, mut reader: Reader) -> Result<()> {
        let env = Env::system();
        while let Some((line, entry)) = reader.read()? {
            match entry {
                Ok(Entry::Event(event)) if self.has_expired(event.time.0, &env) => self.tally.expired += 1,
                Ok(entry) => self.parcel.add(line, entry),
                Err(bad) => {
                    source::skip(&bad, line, self.skip_bad_rows, &self.bar)?;
                    self.tally.skipped += 1;
                }
            }
            if self.parcel.is_full() {
                self.send()?;
            }
        }
        Ok(())
    }

    fn has_expired(&self, time: i64, env: &Env) -> bool {
        let margin = |kept: Duration| ABOUT_TO_EXPIRE.min(kept / 10);
        self.retention.is_some_and(|kept| env.now() - time > unskew_base::micros(kept - margin(kept)))
    }

    fn send(&mut self) -> Result<()> {
        self.parcels
            .blocking_send(std::mem::take(&mut self.parcel))
            .map_err(|_| anyhow!("the upload has ended"))
    }
}
