//! Moves data: [`files`] reads and writes users' files, [`migrate`] imports a CQL table, and [`copy`] moves namespaces
//! from one store to another. Imports into a namespace that seals are [`sorted`] first.

mod batch;
pub mod columns;
pub mod copy;
pub mod files;
pub mod migrate;
mod refused;
pub mod sorted;

pub use refused::RefusedEvent;
