//! Moves data: [`files`] reads and writes users' files, [`migrate`] imports a CQL table, and [`copy`] moves namespaces
//! from one store to another.

mod batch;
pub mod columns;
pub mod copy;
pub mod files;
pub mod migrate;
mod refused;

pub use refused::RefusedEvent;
