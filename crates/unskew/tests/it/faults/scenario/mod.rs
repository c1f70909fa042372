//! The faults, by kind. A scenario strikes in seeded rounds, and leaves every node running and whole.

pub mod clocks;
pub mod crashes;
pub mod cuts;
pub mod data_centres;
pub mod disk;
pub mod outages;
pub mod sealing;
pub mod upgrade;

use super::nemesis::Fault;

pub struct Plan {
    pub name: &'static str,
    /// Each must strike at least once.
    pub faults: &'static [Fault],
    /// Whether no split can be published while one of them lasts. Those in between count then.
    pub stops_splits: bool,
}
