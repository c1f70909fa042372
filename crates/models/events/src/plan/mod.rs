//! Chooses the layout of an events namespace from an uncertain workload.
//!
//! Nobody knows a workload in advance, so each figure comes as low, likely and high. [`plan`] draws many workloads
//! from them (`workload`), spreads each one's events over its series (`population`), and prices every layout in it
//! (`cost`). A layout's regret in one draw is how much dearer it is than the best layout for that draw. The layout
//! with the least mean regret wins, and `outlook` says what to expect of it.
//!
//! It is pure: one seed gives one plan, and the work is the same however large the figures are.

mod cost;
mod layout;
mod outlook;
mod population;
mod search;
mod sizes;
mod widths;
mod workload;

pub use layout::{Constraints, Layout};
pub use outlook::Outlook;
pub use search::{Plan, plan};
pub use sizes::Sizes;
pub use widths::bucket_widths;
pub use workload::{Figure, TRIALS, Workload};

/// A partition below this share of the target size is too small.
pub const LEAST_SHARE_OF_TARGET: f64 = 0.2;

#[cfg(test)]
mod tests;
