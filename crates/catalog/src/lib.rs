//! The namespaces of a store, and the compare-and-set table that they share with other small records.
//!
//! The catalogue knows a namespace's name, identity and kind. What its settings mean is the business of that kind.

mod catalog;
mod registers;

pub use catalog::{Catalog, Entry, Kind, VALIDITY, not_found};
pub use registers::{Key, Registers};
