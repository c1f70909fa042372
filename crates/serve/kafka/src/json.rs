//! The messages as JSON, which other systems read and write. `docs/operating/kafka.md` is the contract.
//!
//! The topic says which kind a message is. A new optional field keeps the version, since readers ignore fields that
//! they do not know.

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{Detection, Invalidation, Message};

const VERSION: u64 = 1;
const MAX_BYTES: usize = 64 * 1024;

type Object = Map<String, Value>;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Detection,
    Invalidation,
}

/// Why a message cannot be read or written. It quotes none of the message's text, so it is safe to log.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("it has {0} bytes, and the limit is {MAX_BYTES}")]
    Oversized(usize),
    #[error("it is not a JSON object")]
    NotAnObject,
    #[error("its version is not {VERSION}")]
    Version,
    #[error("`{0}` must be {1}")]
    Field(&'static str, &'static str),
}

const BAD_TIME: Fault = Fault::Field("time", "an RFC 3339 time");

pub fn encode(message: &Message, origin: &str) -> Result<Vec<u8>, Fault> {
    let mut object = match message {
        Message::Detection(Detection { namespace, series, time, reason }) => {
            let time = Timestamp::from_microsecond(*time).map_err(|_| BAD_TIME)?.to_string();
            let mut object = json!({ "namespace": namespace, "series": series, "time": time });
            if let Some(reason) = reason {
                object["reason"] = reason.as_str().into();
            }
            object
        }
        Message::Invalidation(Invalidation { namespace, group, key }) => {
            json!({ "namespace": namespace, "group": group, "key": key })
        }
    };
    object["version"] = VERSION.into();
    object["origin"] = origin.into();
    let bytes = object.to_string().into_bytes();
    check_size(&bytes).map(|()| bytes)
}

/// The message, and its origin if it names one.
pub fn decode(kind: Kind, bytes: &[u8]) -> Result<(Message, Option<String>), Fault> {
    check_size(bytes)?;
    let mut object: Object = serde_json::from_slice(bytes).map_err(|_| Fault::NotAnObject)?;
    if object.get("version").is_some_and(|version| !version.is_null() && *version != VERSION) {
        return Err(Fault::Version);
    }
    let message = match kind {
        Kind::Detection => Message::Detection(detection(&mut object)?),
        Kind::Invalidation => Message::Invalidation(invalidation(&mut object)?),
    };
    Ok((message, optional(&mut object, "origin")?))
}

fn detection(object: &mut Object) -> Result<Detection, Fault> {
    Ok(Detection {
        namespace: required(object, "namespace")?,
        series: required(object, "series")?,
        time: object.get("time").and_then(Value::as_str).and_then(microseconds).ok_or(BAD_TIME)?,
        reason: optional(object, "reason")?,
    })
}

fn invalidation(object: &mut Object) -> Result<Invalidation, Fault> {
    Ok(Invalidation {
        namespace: required(object, "namespace")?,
        group: optional(object, "group")?.unwrap_or_default(),
        key: required(object, "key")?,
    })
}

/// Rounds down, so that a time stays in its bucket.
fn microseconds(text: &str) -> Option<i64> {
    text.parse::<Timestamp>().ok()?.as_nanosecond().div_euclid(1_000).try_into().ok()
}

fn optional(object: &mut Object, name: &'static str) -> Result<Option<String>, Fault> {
    match object.remove(name) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text)),
        Some(_) => Err(Fault::Field(name, "a string")),
    }
}

fn required(object: &mut Object, name: &'static str) -> Result<String, Fault> {
    let text = optional(object, name)?.filter(|text| !text.is_empty());
    text.ok_or(Fault::Field(name, "a string that is not empty"))
}

fn check_size(bytes: &[u8]) -> Result<(), Fault> {
    if bytes.len() > MAX_BYTES { Err(Fault::Oversized(bytes.len())) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wide(time: i64, reason: Option<&str>) -> Message {
        let reason = reason.map(Into::into);
        Message::Detection(Detection { namespace: "n".into(), series: "s".into(), time, reason })
    }

    fn stale(group: &str, key: &str) -> Message {
        Message::Invalidation(Invalidation { namespace: "n".into(), group: group.into(), key: key.into() })
    }

    fn written(message: &Message) -> Value {
        serde_json::from_slice(&encode(message, "me").unwrap()).unwrap()
    }

    #[test]
    fn the_documented_fields_are_written() {
        assert_eq!(
            written(&wide(1_500_001, Some("slow"))),
            json!({"version": 1, "origin": "me", "namespace": "n", "series": "s",
                   "time": "1970-01-01T00:00:01.500001Z", "reason": "slow"})
        );
        assert_eq!(written(&wide(0, None)).get("reason"), None);
        assert_eq!(
            written(&stale("", "k")),
            json!({"version": 1, "origin": "me", "namespace": "n", "group": "", "key": "k"})
        );
    }

    #[test]
    fn what_is_written_is_read_back() {
        for (kind, message) in
            [(Kind::Detection, wide(-1, Some("é"))), (Kind::Invalidation, stale("g", "\"\n\0"))]
        {
            assert_eq!(decode(kind, &encode(&message, "me").unwrap()), Ok((message, Some("me".into()))));
        }
    }

    #[test]
    fn optional_fields_may_be_absent_and_unknown_ones_are_ignored() {
        let bytes = br#"{"namespace": "n", "key": "k", "origin": null, "trace": [1]}"#;
        assert_eq!(decode(Kind::Invalidation, bytes), Ok((stale("", "k"), None)));
        let bytes = br#"{"namespace": "n", "series": "s", "time": "1970-01-01T00:59:59.9999999+01:00"}"#;
        assert_eq!(decode(Kind::Detection, bytes), Ok((wide(-1, None), None)));
    }

    #[test]
    fn each_fault_is_named_without_quoting_the_message() {
        let fault = |text: &str| decode(Kind::Detection, text.as_bytes()).unwrap_err().to_string();
        for text in ["", "[]", "{", "\x1b[2J"] {
            assert_eq!(fault(text), "it is not a JSON object");
        }
        assert_eq!(fault(r#"{"version": 2, "shape": "new"}"#), "its version is not 1");
        assert_eq!(fault(r#"{"namespace": 5}"#), "`namespace` must be a string");
        assert_eq!(
            fault(r#"{"namespace": "n", "series": ""}"#),
            "`series` must be a string that is not empty"
        );
        assert_eq!(fault(r#"{"namespace": "n", "series": "s", "time": "\n"}"#), BAD_TIME.to_string());
        assert_eq!(fault(&" ".repeat(MAX_BYTES + 1)), "it has 65537 bytes, and the limit is 65536");
    }

    #[test]
    fn what_could_not_be_read_is_not_written() {
        assert_eq!(encode(&wide(i64::MAX, None), "me"), Err(BAD_TIME));
        assert!(matches!(encode(&stale("", &"k".repeat(MAX_BYTES)), "me"), Err(Fault::Oversized(_))));
    }
}
