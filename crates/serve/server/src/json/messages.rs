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

/// The messages whose field 1 is `repeated Event events`.
const PAGES: [&str; 2] = ["ReadResponse", "GetResponse"];
/// An error may quote the request, and is cut to this many bytes.
const MAX_ERROR_BYTES: usize = 1_024;

pub(super) fn from_json(descriptor: MessageDescriptor, json: Bytes) -> Result<Vec<u8>, Status> {
    let json = if json.trim_ascii().is_empty() { b"{}" } else { &json[..] };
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
    match whole {
        Ok(message) => Ok(message.encode_to_vec()),
        Err(error) if error.to_string().starts_with("recursion limit") => Err(crate::api::too_deep()),
        Err(error) => {
            let path = Some(track.path().to_string()).filter(|path| path != "." && path != "?");
            let problem = format!("{}: {error}", path.as_deref().unwrap_or("request"));
            Err(Status::invalid_argument(&problem[..problem.floor_char_boundary(MAX_ERROR_BYTES)]))
        }
    }
}

/// One line of JSON.
pub(super) fn to_json(descriptor: MessageDescriptor, mut encoded: Bytes) -> Result<Vec<u8>, Status> {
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
    Ok(json)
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
