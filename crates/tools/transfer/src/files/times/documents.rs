//! Times as document databases and their libraries wrap them: MongoDB, Firestore, protobuf and .NET.

use serde::Deserialize;
use serde_json::Value;

use super::problem::Problem;

const UNKNOWN: Problem =
    "is an object that holds no time in a known form; name the field that does, as in created.value";

pub(super) enum Unwrapped {
    /// To be read as if it stood alone.
    Text(String),
    /// Since 1970.
    Nanoseconds(i128),
}

/// Each variant is told by the names of its fields.
#[derive(Deserialize)]
#[serde(untagged, deny_unknown_fields)]
enum Wrapper {
    MongoDate {
        #[serde(rename = "$date")]
        date: Value,
    },
    MongoTimestamp {
        #[serde(rename = "$timestamp")]
        timestamp: MongoTimestamp,
    },
    Scalar {
        #[serde(
            rename = "$numberLong",
            alias = "$numberInt",
            alias = "$numberDouble",
            alias = "timestampValue"
        )]
        text: String,
    },
    Seconds {
        #[serde(alias = "_seconds")]
        seconds: Value,
        #[serde(default, alias = "_nanoseconds", alias = "nanos")]
        nanoseconds: u32,
        /// Firestore's library for browsers names the type.
        #[serde(default, rename = "type")]
        _type: Option<String>,
    },
}

#[derive(Deserialize)]
struct MongoTimestamp {
    t: u32,
}

/// `None` if the text has no wrapper.
pub(super) fn unwrap(text: &str) -> Result<Option<Unwrapped>, Problem> {
    let between = |start, end| text.strip_prefix(start)?.strip_suffix(end);
    if text.starts_with('{') {
        return serde_json::from_str(text).ok().and_then(of_object).map(Some).ok_or(UNKNOWN);
    }
    if let Some(quoted) = between("ISODate(", ")") {
        return Ok(Some(Unwrapped::Text(quoted.trim_matches(['"', '\'']).into())));
    }
    // The offset says only where the writer was.
    Ok(between("/Date(", ")/").and_then(|inner| {
        let end = inner.rfind(['+', '-']).filter(|at| *at > 0).unwrap_or(inner.len());
        inner[..end].parse().ok().map(milliseconds)
    }))
}

fn of_object(wrapper: Wrapper) -> Option<Unwrapped> {
    let seconds = |whole: i64, part: u32| {
        (part < 1_000_000_000)
            .then(|| Unwrapped::Nanoseconds(i128::from(whole) * 1_000_000_000 + i128::from(part)))
    };
    match wrapper {
        Wrapper::MongoDate { date: Value::String(text) } if text.contains('T') => Some(Unwrapped::Text(text)),
        Wrapper::MongoDate { date } => integer(date.get("$numberLong").unwrap_or(&date)).map(milliseconds),
        Wrapper::MongoTimestamp { timestamp } => seconds(timestamp.t.into(), 0),
        Wrapper::Scalar { text } => Some(Unwrapped::Text(text)),
        Wrapper::Seconds { seconds: whole, nanoseconds, .. } => seconds(integer(&whole)?, nanoseconds),
    }
}

/// JSON often has a 64-bit number in quotes.
fn integer(value: &Value) -> Option<i64> {
    value.as_i64().or_else(|| value.as_str()?.parse().ok())
}

fn milliseconds(count: i64) -> Unwrapped {
    Unwrapped::Nanoseconds(i128::from(count) * 1_000_000)
}
