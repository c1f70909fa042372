//! What a plan chooses, and what is fixed before it.

/// Durations are in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub slice: i64,
    pub bucket: i64,
    pub lanes: u32,
}

/// What is settled already, and is valid as a namespace's settings. The plan chooses the rest.
#[derive(Clone, Copy, Debug)]
pub struct Constraints {
    pub slice: Option<i64>,
    pub bucket: Option<i64>,
    pub lanes: Option<u32>,
    /// The largest size that a partition should have.
    pub target_bytes: u64,
    /// The size from which a bucket is split.
    pub split_bytes: u64,
}
