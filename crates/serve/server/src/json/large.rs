//! Translates a large request without holding all that it decodes to.
//!
//! Reflection takes some fifty times the memory of `{},`. So the values are counted first. Where they are many, the
//! request's list of messages is translated an entry at a time, which protobuf lets us append to the rest.

use std::collections::BTreeMap;

use prost::Message;
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor};
use serde_json::value::RawValue;
use tonic::Status;

use super::messages;
use crate::body::Intake;
use crate::call::Encoded;
use crate::status::too_deep;
use crate::weight::{FIELDS, LIST_ENTRIES, too_many_entries, too_many_fields};

/// What reflection takes for a value, beside its text.
const VALUE_BYTES: usize = 200;
/// A request with no more values is translated in one piece.
const FEW_VALUES: usize = 10_000;
/// No valid entry has more, nor the rest of a request.
const PIECE_VALUES: usize = 2 * LIST_ENTRIES;
/// The parser has given up before.
const NESTING: usize = 200;

pub(super) fn from_json(
    descriptor: MessageDescriptor,
    json: &[u8],
    intake: &Intake,
) -> Result<Encoded, Status> {
    let values = count_values(json)?;
    // The items of events are limited for each event, and stay encoded.
    if values > FIELDS && descriptor.name() != "WriteRequest" {
        return Err(too_many_fields());
    }
    let _translation = intake.reserve(json.len())?;
    let list = descriptor.fields().find(|field| field.is_list()).filter(|_| values > FEW_VALUES);
    let Some((list, Kind::Message(entry))) = list.as_ref().map(|list| (list, list.kind())) else {
        return piece(descriptor, json, None, intake, Encoded::of);
    };
    let mut fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).map_err(unsound)?;
    let entries = fields.get(list.json_name()).and_then(|text| serde_json::from_str(text.get()).ok());
    let entries: Vec<&RawValue> =
        entries.inspect(|_| _ = fields.remove(list.json_name())).unwrap_or_default();
    let rest = serde_json::to_vec(&fields).map_err(unsound)?;
    let mut encoded = piece(descriptor, &rest, None, intake, DynamicMessage::encode_to_vec)?;
    for (index, text) in entries.into_iter().enumerate() {
        let append =
            |message: &DynamicMessage| prost::encoding::message::encode(list.number(), message, &mut encoded);
        piece(entry.clone(), text.get().as_bytes(), Some((list.json_name(), index)), intake, append)?;
    }
    Ok(Encoded::copy_of(&encoded))
}

fn piece<T>(
    descriptor: MessageDescriptor,
    json: &[u8],
    entry: Option<(&str, usize)>,
    intake: &Intake,
    encode: impl FnOnce(&DynamicMessage) -> T,
) -> Result<T, Status> {
    let values = count_values(json)?;
    if values > PIECE_VALUES {
        let problem = format!("request: is past the limit of {PIECE_VALUES} values in one of its messages");
        return Err(Status::invalid_argument(problem));
    }
    let _decoded = intake.reserve(values * VALUE_BYTES)?;
    Ok(encode(&messages::parse(descriptor, json, entry)?))
}

/// Of all arrays and objects, where an empty one counts one. Text that is not sound is left to the parser.
fn count_values(json: &[u8]) -> Result<usize, Status> {
    let mut values = 0;
    // For each array or object that is open, its entries so far and the text before it, which is its name.
    let mut open: Vec<(usize, &[u8])> = Vec::new();
    let mut text = &b"request"[..];
    let mut rest = json;
    while let Some(byte) = rest.split_off_first() {
        match byte {
            b'"' => text = take_text(&mut rest),
            b'[' | b'{' if open.len() == NESTING => return Err(too_deep()),
            b'[' | b'{' => open.push((1, text)),
            b']' | b'}' => values += open.pop().map_or(0, |(entries, _)| entries),
            b',' if let Some((entries, name)) = open.last_mut() => {
                *entries += 1;
                if *entries > LIST_ENTRIES {
                    return Err(too_many_entries(&String::from_utf8_lossy(&name[..name.len().min(64)])));
                }
            }
            _ => {}
        }
    }
    Ok(values + open.iter().map(|(entries, _)| entries).sum::<usize>())
}

/// Up to the closing quote.
fn take_text<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let mut is_escaped = false;
    let is_end = |byte: &u8| {
        let is_end = *byte == b'"' && !is_escaped;
        is_escaped = *byte == b'\\' && !is_escaped;
        is_end
    };
    let (text, after) = rest.split_at(rest.iter().position(is_end).unwrap_or(rest.len()));
    *rest = after.get(1..).unwrap_or_default();
    text
}

fn unsound(error: serde_json::Error) -> Status {
    let line = error.line();
    let column = error.column();
    Status::invalid_argument(format!("request: is not a sound JSON object, at line {line} column {column}"))
}

#[cfg(test)]
mod tests {
    use prost_reflect::DescriptorPool;
    use unskew_proto::v1;

    use super::*;

    fn descriptor(name: &str) -> MessageDescriptor {
        let pool = DescriptorPool::decode(unskew_proto::FILE_DESCRIPTOR_SET).unwrap();
        pool.get_message_by_name(&format!("unskew.v1.{name}")).unwrap()
    }

    fn translate(name: &str, json: &str) -> Result<Encoded, Status> {
        from_json(descriptor(name), json.as_bytes(), &Intake::new(Default::default()))
    }

    fn list(entry: &str, count: usize) -> String {
        format!("[{}]", vec![entry; count].join(","))
    }

    #[test]
    fn a_request_in_pieces_is_the_same_request_with_the_same_errors() {
        let events = list(r#"{"series": "s", "id": "[\\\",\\", "items": {"k": "v"}}"#, 4_000);
        let json = format!(r#"{{"queued": true, "events": {events}, "namespace": "n"}}"#);
        assert_eq!(count_values(json.as_bytes()).unwrap(), 3 + 4_000 * 5);
        let whole = messages::from_json(descriptor("WriteRequest"), json.clone().into()).unwrap();
        let in_pieces: v1::WriteRequest = translate("WriteRequest", &json).unwrap().decode().unwrap();
        assert_eq!(in_pieces, whole.decode().unwrap());
        let status = translate("WriteRequest", &json.replace("}}]", r#"}}, {"time": 5}]"#)).unwrap_err();
        assert!(status.message().starts_with("events[4000].time: "), "{status}");
    }

    #[test]
    fn too_many_values_are_refused_before_they_are_decoded() {
        let sets = list(&format!(r#"{{"members": {}}}"#, list(r#""""#, 90_000)), 12);
        let filters = list(&format!(r#"{{"or": {{"filters": {}}}}}"#, list("{}", 90_000)), 2);
        for (name, json, named) in [
            (
                "WriteRequest",
                format!(r#"{{"events": {}}}"#, list("{}", 1_000_000)),
                "events: is past the limit",
            ),
            ("AddManyRequest", format!(r#"{{"sets": {sets}}}"#), "1000000 fields"),
            ("ReadRequest", format!(r#"{{"filter": {{"or": {{"filters": {filters}}}}}}}"#), "200000 values"),
            ("ReadRequest", "[".repeat(100_000), "nesting"),
        ] {
            let status = translate(name, &json).unwrap_err();
            assert!(status.message().contains(named), "{status}");
        }
    }
}
