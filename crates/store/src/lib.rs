//! One storage contract, [`Store`], and the engines that keep it.

mod contract;
mod error;
mod key;

pub use contract::{
    Cas, Order, Page, PartitionPage, Query, Reach, Row, Shape, Stamp, Store, Table, Version, Versioned,
};
pub use error::{Result, StoreError};
pub use key::{Partition, Position, Span};
