//! Stores for tests: one in memory, one that injects faults, and the real one that the environment chooses.

mod intercepted;
mod memory;
mod test_store;

pub use intercepted::{Call, Intercepted, Kind, Verdict};
pub use memory::MemoryStore;
pub use test_store::{TestStore, unique};
