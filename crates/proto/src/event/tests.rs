//! Checks the writer and the reader against prost's own `Event`.

use bytes::Bytes;
use fastrand::Rng;
use prost::Message;

use super::*;
use crate::time::timestamp;
use crate::v1::Event;

fn text(rng: &mut Rng) -> String {
    let longest = [0, 4, 4, 12, 130][rng.usize(..5)];
    (0..rng.usize(..=longest)).map(|_| ['a', '"', '\n', '\x12', 'é', '🦀'][rng.usize(..6)]).collect()
}

fn random_event(rng: &mut Rng) -> (i64, Event) {
    let micros = [0, -1, 5_000_000, rng.i64(..)][rng.usize(..4)];
    let items = (0..rng.usize(..6)).map(|_| (text(rng), text(rng))).collect();
    let payload = (0..rng.usize(..3) * 100).map(|_| rng.u8(..)).collect();
    (micros, Event { series: text(rng), time: Some(timestamp(micros)), id: text(rng), items, payload })
}

fn ours(micros: i64, event: &Event) -> Vec<u8> {
    let mut out = Vec::new();
    let items = event.items.iter().map(|(key, value)| (&**key, &**value));
    encode(&mut out, &event.series, micros, &event.id, items, &event.payload);

    let mut shared = SharedItems::default();
    let mut same = Vec::new();
    shared.set(event.items.iter().rev().map(|(key, value)| (&**key, &**value)));
    let numbers: Vec<_> = (0..event.items.len() as u32).rev().collect();
    shared.encode(&mut same, &event.series, micros, &event.id, &numbers, &event.payload);
    assert_eq!(same, out);
    out
}

fn parsed(bytes: &[u8]) -> Result<Event, ParseError> {
    let mut items = Vec::new();
    let EventFields { series, time, id, payload } = parse(bytes, &mut items)?;
    let items = items.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
    Ok(Event { series: series.into(), time, id: id.into(), items, payload: Bytes::copy_from_slice(payload) })
}

#[test]
fn each_side_reads_what_the_other_writes() {
    for seed in 0..2000 {
        let (micros, event) = random_event(&mut Rng::with_seed(seed));
        assert_eq!(Event::decode(&*ours(micros, &event)).unwrap(), event, "seed {seed}");
        assert_eq!(parsed(&ours(micros, &event)).unwrap(), event, "seed {seed}");
        assert_eq!(parsed(&event.encode_to_vec()).unwrap(), event, "seed {seed}");
    }
}

#[test]
fn unusual_protobuf_reads_as_in_prost() {
    let fields: [&[u8]; 18] = [
        b"\x0a\x01s",
        b"\x0a\x00",
        b"\x8a\x00\x81\x00t", // a padded tag and length
        b"\x12\x02\x08\x05",  // seconds and nanos apart, which merge
        b"\x12\x04\x10\x07\x18\x01",
        b"\x1a\x01i",
        b"\x22\x06\x0a\x01k\x12\x01v",
        b"\x22\x06\x12\x01w\x0a\x01k", // the value first
        b"\x22\x03\x0a\x01k",
        b"\x22\x03\x12\x01v",
        b"\x22\x00",
        b"\x22\x0b\x0a\x01k\x12\x01v\x18\x01\x0a\x01j", // an unknown field and a second key
        b"\x2a\x01\xff",
        b"\x30\xff\x01", // unknown fields of each wire type
        b"\x31abcdefgh",
        b"\xa2\x06\x02\x22\x00",
        b"\x35abcd",
        b"\x33\x0a\x01x\x3b\x3c\x34",
    ];
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let bytes =
            (0..rng.usize(..8)).map(|_| fields[rng.usize(..fields.len())]).collect::<Vec<_>>().concat();
        assert_eq!(parsed(&bytes).unwrap(), Event::decode(&*bytes).unwrap(), "seed {seed}");
    }
}

#[test]
fn damaged_bytes_read_as_in_prost_or_are_refused() {
    for seed in unskew_fuzz::seeds(20_000) {
        let rng = &mut seed.rng();
        let (micros, event) = random_event(rng);
        let mut bytes = ours(micros, &event);
        unskew_fuzz::mutate(rng, &mut bytes);
        match parsed(&bytes) {
            // prost does not check the wire type of a map field.
            Err(ParseError::WireType("items")) => {}
            read => assert_eq!(read.ok(), Event::decode(&*bytes).ok()),
        }
    }
}

#[test]
fn groups_nested_without_end_are_refused() {
    assert!(parsed(&[0x33; 1 << 20]).is_err());
}

#[test]
fn only_the_rust_types_hold_events_as_bytes() {
    let set = prost_types::FileDescriptorSet::decode(crate::FILE_DESCRIPTOR_SET).unwrap();
    let mut messages = set.file.iter().flat_map(|file| &file.message_type);
    let response = messages.find(|message| message.name() == "GetResponse").unwrap();
    assert_eq!(response.field[0].type_name(), ".unskew.v1.Event");
    let encoded = crate::v1::GetResponse { events: vec![Bytes::from_static(b"\x1a\x01i")] }.encode_to_vec();
    assert_eq!(encoded, b"\x0a\x03\x1a\x01i");
}
