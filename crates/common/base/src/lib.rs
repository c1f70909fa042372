//! What every server-side crate of unskew shares: time and chance, errors, task ownership, the gate, limits on
//! rates, signals, versioned records, secrets, the audit log, and a cache whose entries have a bounded age.

pub mod access;
pub mod audit;
mod backoff;
pub mod coalesce;
mod env;
mod error;
pub mod format;
pub mod gate;
mod guarded;
mod key_counts;
mod key_locks;
mod line_limit;
mod rate_limiter;
mod secret;
mod signals;
mod tasks;
pub mod tls;
mod ttl_cache;

pub use backoff::{Backoff, Retries};
pub use env::{Env, Instant, micros};
pub use error::{Error, ErrorKind, Result};
pub use guarded::guarded;
pub use key_counts::{Counted, KeyCounts};
pub use key_locks::{KeyLock, KeyLocks};
pub use line_limit::LineLimit;
pub use rate_limiter::RateLimiter;
pub use secret::{Secret, SecretSource};
pub use signals::{ReloadSignal, StopSignals};
pub use tasks::Tasks;
pub use ttl_cache::TtlCache;
