//! Messages to and from JSON. An unknown field is refused, and every error has the path of its field.
//!
//! The events of an answer are written straight from their encoding, which is many times faster than reflection and
//! keeps their items in order.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use prost::Message;
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use tonic::Status;
use unskew_proto::{event, v1};

use crate::call::Encoded;
use crate::status::too_deep;

/// The messages whose field 1 is `repeated Event events`.
const PAGES: [&str; 2] = ["ReadResponse", "GetResponse"];
/// No valid request nests this deep, and the parser gives up a little deeper.
const MAX_NESTING: usize = 100;
/// An error may quote the request, and is cut to this many bytes.
const MAX_ERROR_BYTES: usize = 1_024;

pub(super) fn from_json(descriptor: MessageDescriptor, json: Bytes) -> Result<Encoded, Status> {
    Ok(Encoded::of(&parse(descriptor, &json, None)?))
}

/// `entry` is the list and the index of a message that is a part of the request.
pub(super) fn parse(
    descriptor: MessageDescriptor,
    json: &[u8],
    entry: Option<(&str, usize)>,
) -> Result<DynamicMessage, Status> {
    let json = if json.trim_ascii().is_empty() { b"{}" } else { json };
    let mut parser = serde_json::Deserializer::from_slice(json);
    let mut track = serde_path_to_error::Track::new();
    let message = DynamicMessage::deserialize(
        descriptor,
        serde_path_to_error::Deserializer::new(&mut parser, &mut track),
    );
    let whole = message.and_then(|mut message| {
        parser.end()?;
        super::bounds::restore_in_request(&mut message, json)?;
        Ok(message)
    });
    whole.map_err(|error| {
        let path = track.path();
        if path.iter().len() > MAX_NESTING {
            return too_deep();
        }
        let path = Some(path.to_string()).filter(|path| path != "." && path != "?");
        let problem = match (entry, path) {
            (Some((list, index)), Some(path)) => format!("{list}[{index}].{path}: {error}"),
            (Some((list, index)), None) => format!("{list}[{index}]: {error}"),
            (None, path) => format!("{}: {error}", path.as_deref().unwrap_or("request")),
        };
        Status::invalid_argument(&problem[..problem.floor_char_boundary(MAX_ERROR_BYTES)])
    })
}

/// One line of JSON.
pub(super) fn to_json(descriptor: MessageDescriptor, mut encoded: Bytes) -> Result<Bytes, Status> {
    let internal =
        |error: &dyn std::error::Error| Status::internal(format!("the answer has no JSON form: {error}"));
    let mut json = Vec::with_capacity(2 * encoded.len() + 16);
    let mut events = Vec::new();
    if PAGES.contains(&descriptor.name()) {
        let mut page = v1::ReadResponse::decode(encoded).map_err(|error| internal(&error))?;
        events = page.events.drain(..).map(Event).collect();
        encoded = page.encode_to_vec().into();
    }
    let rest = DynamicMessage::decode(descriptor, encoded).map_err(|error| internal(&error))?;
    serde_json::to_writer(&mut json, &Answer { events, rest }).map_err(|error| internal(&error))?;
    json.push(b'\n');
    Ok(json.into())
}

#[derive(Serialize)]
struct Answer {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    events: Vec<Event>,
    #[serde(flatten)]
    rest: DynamicMessage,
}

struct Event(Bytes);

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut items = Vec::with_capacity(32);
        let event = event::parse(&self.0, &mut items).map_err(S::Error::custom)?;
        let mut object = serializer.serialize_map(None)?;
        object.serialize_entry("series", event.series)?;
        object.serialize_entry("time", &format_args!("{}", event.time.unwrap_or_default()))?;
        if !event.id.is_empty() {
            object.serialize_entry("id", event.id)?;
        }
        if !items.is_empty() {
            object.serialize_entry("items", &Items(&items))?;
        }
        if !event.payload.is_empty() {
            object.serialize_entry("payload", &STANDARD.encode(event.payload))?;
        }
        object.end()
    }
}

struct Items<'a>(&'a [(&'a str, &'a str)]);

impl Serialize for Items<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use prost_reflect::DescriptorPool;

    use super::*;

    #[test]
    fn a_filter_too_deep_for_the_parser_is_refused_by_its_limit() {
        let pool = DescriptorPool::decode(unskew_proto::FILE_DESCRIPTOR_SET).unwrap();
        for (open, close) in [(r#"{"not": "#, "}"), (r#"{"and": {"filters": ["#, "]}}")] {
            let json = format!(r#"{{"filter": {}{{}}{}}}"#, open.repeat(200), close.repeat(200));
            let status = from_json(pool.get_message_by_name("unskew.v1.ReadRequest").unwrap(), json.into());
            assert_eq!(status.unwrap_err().message(), too_deep().message());
        }
    }
}
