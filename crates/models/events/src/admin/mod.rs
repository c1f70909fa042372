//! What an operator can see of splits (`status`), do to them (`control`) and have checked (`verify`).

mod control;
mod status;
mod verify;

pub use control::Action;
pub(crate) use control::SplitControl;
pub use status::{CopyPlace, SplitPage, SplitState, SplitStatus};
pub(crate) use status::{Erased, SplitLister};
pub use verify::Verification;
pub(crate) use verify::Verifier;
