//! How long a migration tries again, on either side.

use std::time::Duration;

use unskew_base::Backoff;

/// The pauses add up to 100 s at most.
pub(super) const BACKOFF: Backoff = Backoff::starting_at(Duration::from_millis(100)).retries(10);
