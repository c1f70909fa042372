//! What travels over Kafka. Both kinds are hints: losing or repeating one changes no answer.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    Detection(Detection),
    Invalidation(Invalidation),
}

/// A bucket of a series is wide, and should be split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detection {
    pub namespace: String,
    pub series: String,
    /// Any time inside the bucket, in microseconds since 1970.
    pub time: i64,
    pub reason: Option<String>,
}

/// A record has changed, and caches should drop it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalidation {
    pub namespace: String,
    /// May be empty.
    pub group: String,
    pub key: String,
}
