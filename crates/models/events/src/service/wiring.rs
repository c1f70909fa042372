//! Builds the parts, from the bottom up, and hands each the ones that it uses. No other file sees them all.

use std::sync::Arc;

use unskew_base::{Result, Tasks};
use unskew_catalog::Backend;

use crate::admin::{SplitControl, SplitLister, Verifier};
use crate::admission::Admission;
use crate::config::Config;
use crate::layout::{Directory, Slices};
use crate::namespace::Namespaces;
use crate::read::{ErasureCheck, ReadPath, Sources};
use crate::reaper::Reaper;
use crate::recovered::Recovered;
use crate::sizing::{Activity, Reviewer, Sizing, Surveyor, Tuner};
use crate::split;
use crate::split::{
    Amendments, Auditor, Copies, CopyChecker, Detector, Queue, ReadMonitor, SplitReader, View,
};
use crate::splitter::{JobRunner, Splitter};
use crate::write::{Buffer, Deleter, Locator, Protocol, RowWriter, WritePath};

/// The parts that the interface calls, or that have background work.
pub(super) struct Parts {
    pub backend: Backend,
    pub recovered: Arc<Recovered>,
    pub namespaces: Arc<Namespaces>,
    pub view: Arc<View>,
    pub copies: Arc<Copies>,
    pub detector: Arc<Detector>,
    pub auditor: Arc<Auditor>,
    pub splitter: Arc<Splitter>,
    pub reads: ReadPath,
    pub lister: Arc<SplitLister>,
    pub control: SplitControl,
    pub verifier: Arc<Verifier>,
    pub reviewer: Arc<Reviewer>,
    pub sizing: Sizing,
    pub buffer: Arc<Buffer>,
    pub writes: Arc<WritePath>,
    pub reaper: Arc<Reaper>,
}

impl Parts {
    /// It is one list, so that it shows in one place who uses what.
    pub async fn open(backend: Backend, config: &Config) -> Result<Self> {
        let env = &backend.env;
        let admission = Arc::new(Admission::default());
        let recovered = Arc::new(Recovered::new(env.clone()));

        // namespace, layout
        let namespaces = Arc::new(Namespaces::new(backend.clone()));
        let slices = Arc::new(Slices::new(backend.clone(), namespaces.clone()));
        let directory = Arc::new(Directory::new(backend.clone()));

        // split
        let view = Arc::new(View::open(backend.clone()).await?);
        let queue = Arc::new(Queue::new(backend.clone()));
        let copies = Arc::new(Copies::new(backend.clone(), config.block_cache_bytes));
        let amendments = Arc::new(Amendments::new(backend.clone(), copies.clone(), recovered.clone()));
        let detector = Arc::new(Detector::new(backend.clone(), queue.clone()));
        let checker =
            Arc::new(CopyChecker::new(backend.clone(), copies.clone(), amendments.clone(), queue.clone()));
        let auditor = Arc::new(Auditor::new(
            backend.clone(),
            view.clone(),
            checker.clone(),
            detector.clone(),
            recovered.clone(),
        ));
        let splits = SplitReader::new(
            view.clone(),
            amendments.clone(),
            copies.clone(),
            auditor.clone(),
            recovered.clone(),
        );
        let monitor = ReadMonitor::new(env.clone(), detector.clone(), auditor.clone());

        // splitter
        let runner = JobRunner::new(
            backend.clone(),
            namespaces.clone(),
            view.clone(),
            copies.clone(),
            amendments.clone(),
            recovered.clone(),
            config,
        );
        let splitter = Arc::new(Splitter::new(
            backend.clone(),
            namespaces.clone(),
            directory.clone(),
            view.clone(),
            queue.clone(),
            runner,
            recovered.clone(),
        ));

        // read
        let sources = Arc::new(Sources::new(
            backend.clone(),
            namespaces.clone(),
            directory.clone(),
            splits,
            monitor,
            admission.clone(),
        ));
        let erasure = Arc::new(ErasureCheck::new(backend.clone(), sources.clone()));
        let reads = ReadPath::new(
            backend.clone(),
            admission.clone(),
            namespaces.clone(),
            slices.clone(),
            sources,
            erasure.clone(),
        );

        // admin
        let lister =
            Arc::new(SplitLister::new(backend.clone(), namespaces.clone(), queue.clone(), erasure.clone()));
        let control = SplitControl::new(
            backend.clone(),
            namespaces.clone(),
            directory.clone(),
            view.clone(),
            queue.clone(),
            detector.clone(),
            lister.clone(),
        );
        let verifier = Arc::new(Verifier::new(
            backend.clone(),
            namespaces.clone(),
            directory.clone(),
            checker,
            lister.clone(),
        ));

        // sizing
        let activity = Arc::new(Activity::new(env.clone()));
        let surveyor = Surveyor::new(backend.clone(), directory.clone());
        let tuner = Arc::new(Tuner::new(backend.clone(), namespaces.clone()));
        let reviewer = Arc::new(Reviewer::new(
            backend.clone(),
            namespaces.clone(),
            slices.clone(),
            activity.clone(),
            surveyor,
            tuner.clone(),
            recovered.clone(),
        ));
        let sizing = Sizing::new(
            backend.clone(),
            namespaces.clone(),
            slices.clone(),
            reviewer.clone(),
            tuner,
            erasure,
        );

        // write
        let locator = Arc::new(Locator::new(slices.clone(), activity.clone()));
        let protocol = Arc::new(Protocol::new(view.clone(), amendments, queue, config.safeguards()));
        let rows = Arc::new(RowWriter::new(
            backend.clone(),
            locator.clone(),
            directory.clone(),
            protocol.clone(),
            activity,
            config.safeguards(),
        ));
        let deleter = Deleter::new(backend.clone(), locator, directory, protocol, copies.clone());
        let buffer = Arc::new(Buffer::new(
            backend.clone(),
            admission.clone(),
            namespaces.clone(),
            view.clone(),
            rows.clone(),
            config.queue_bytes,
        ));
        let writes = Arc::new(WritePath::new(
            backend.clone(),
            admission,
            namespaces.clone(),
            slices,
            rows,
            buffer.clone(),
            deleter,
        ));

        // reaper
        let reaper = Arc::new(Reaper::new(backend.clone(), namespaces.clone(), copies.clone()));

        Ok(Self {
            backend,
            recovered,
            namespaces,
            view,
            copies,
            detector,
            auditor,
            splitter,
            reads,
            lister,
            control,
            verifier,
            reviewer,
            sizing,
            buffer,
            writes,
            reaper,
        })
    }

    /// Starts all the background work.
    pub fn spawn(&self, tasks: &Tasks) {
        let view = self.view.clone();
        tasks.spawn("view", async move { view.refresh_forever().await });
        let copies = self.copies.clone();
        tasks.spawn("block cache", async move { copies.expire_forever().await });
        let detector = self.detector.clone();
        tasks.spawn("detector", async move { detector.report_forever().await });
        let auditor = self.auditor.clone();
        tasks.spawn("auditor", async move { auditor.audit_forever().await });
        tasks.spawn("split log", split::trim_forever(self.backend.clone(), self.recovered.clone()));
        tasks
            .spawn("first split queue", split::migrate_forever(self.backend.clone(), self.recovered.clone()));
        let splitter = self.splitter.clone();
        tasks.spawn("splitter", async move { splitter.work_forever().await });
        let buffer = self.buffer.clone();
        tasks.spawn("queued writes", async move { buffer.flush_forever().await });
        let namespaces = self.namespaces.clone();
        let reaper = self.reaper.clone();
        tasks.spawn("retention", async move { namespaces.maintain_forever(&*reaper).await });
        let reviewer = self.reviewer.clone();
        tasks.spawn("sizing", async move { reviewer.review_forever().await });
    }
}
