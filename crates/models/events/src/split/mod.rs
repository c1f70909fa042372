//! Splits: a packed copy of a wide bucket, and the means to know where it is out of date.
//!
//! This is the state that readers, writers and the splitter share. The `registry` has a register for each wide bucket.
//! It holds a `manifest` of ranges that tile the bucket up to a time `upto`, each with its copy (`copies`). Every node
//! follows the registry through its `view` of the `log`. A writer that touches a packed range leaves one of the
//! `amendments`, which sends a `reader` of that range back to the rows.
//!
//! The `monitor` watches reads. A bucket that they find wide (`detect`) goes into the `queue`, from which the splitter
//! takes it. What they find odd goes to `audit`, which may `check` a copy against its rows.
//!
//! While the rows are there, whatever fails here costs speed and nothing else. `sealing` removes them, and `thaw` brings
//! them back.

mod amendments;
mod announce;
mod audit;
mod check;
mod copies;
mod detect;
mod filter;
mod log;
mod manifest;
mod monitor;
mod queue;
mod reader;
pub(crate) mod registry;
mod sealing;
mod summary;
mod thaw;
mod view;

pub(crate) use amendments::{Amended, Amendments};
pub(crate) use announce::announce_all;
pub(crate) use audit::Auditor;
pub use audit::ShadowCounts;
pub use check::Fault;
pub(crate) use check::{Checked, CopyChecker};
pub use copies::{CacheCounts, FaultKind};
pub(crate) use copies::{
    Copier, Copies, Destination, Fetched, RangeCopy, UploadedParts, WRITTEN, copier_for, numbered,
    stored_rows, write_part,
};
pub use detect::Detection;
pub(crate) use detect::Detector;
pub use filter::SplitFilter;
pub(crate) use log::trim_forever;
#[cfg(test)]
pub(crate) use log::trim_log;
pub use manifest::Manifest;
pub(crate) use manifest::{Digest, Range, Section, SectionRef};
pub(crate) use monitor::{ReadMonitor, ReadRound};
pub(crate) use queue::{Due, Queue, Reason, SplitRequest, Trigger, copy_requests, migrate_forever};
pub(crate) use reader::SplitReader;
pub(crate) use registry::{Attempt, Failure, Phase, Run, Split, SplitLease};
pub(crate) use sealing::{Purpose, Upload, lost};
pub(crate) use summary::Summary;
pub(crate) use thaw::{backfill_bits, backfills_among, thaw};
pub(crate) use view::View;
