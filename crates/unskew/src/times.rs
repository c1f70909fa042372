//! Times on the command line and from the API. `unskew_transfer::files::times` reads and writes them.

use std::time::Duration;

use unskew_client::time::{self, Timestamp};
use unskew_transfer::files::times::Reading;
pub use unskew_transfer::files::times::format;

use crate::units::exact_duration;

pub fn parse_argument(text: &str) -> Result<Timestamp, String> {
    // The rest of a problem is advice, which may name flags that only `import` has.
    let cause = |problem: &str| problem.split(';').next().unwrap_or(problem).to_owned();
    Reading::default().parse(text).map(time::timestamp).map_err(|problem| {
        format!("it {}; write a time as 2024-01-31, 2024-01-31T12:00:00.5+01:00 or Unix time", cause(problem))
    })
}

/// A time that the server sent, or `-` for none.
pub fn format_field(timestamp: Option<Timestamp>) -> String {
    timestamp.and_then(|timestamp| time::micros(&timestamp).ok()).map_or("-".into(), format)
}

/// A duration that the server sent, or `0` for none.
pub fn format_span(field: Option<time::Duration>) -> String {
    exact_duration(field.and_then(|span| Duration::try_from(span).ok()).unwrap_or_default())
}
