mod fuzz;

use std::collections::BTreeMap;

use bytes::Bytes;
use fastrand::Rng;

use crate::*;

#[derive(Clone, Debug, Default, PartialEq)]
struct Owned {
    time: i64,
    id: String,
    items: Vec<(String, String)>,
    payload: Vec<u8>,
}

fn event(time: i64, id: &str, items: &[(&str, &str)], payload: &[u8]) -> Owned {
    let items = items.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    Owned { time, id: id.into(), items, payload: payload.into() }
}

fn pack(events: &[Owned], effort: Effort) -> Bytes {
    let mut builder = BlockBuilder::new();
    for event in events {
        builder.push(event.time, &event.id, event.items.iter().map(|(k, v)| (&**k, &**v)), &event.payload);
    }
    builder.finish(effort).bytes().clone()
}

fn own(events: &Events) -> Vec<Owned> {
    events.iter().map(|e| event(e.time(), e.id(), &e.items().collect::<Vec<_>>(), e.payload())).collect()
}

fn unpack(bytes: impl Into<Bytes>) -> Result<Vec<Owned>, BlockError> {
    Ok(own(&Block::parse(bytes.into())?.decode()?))
}

fn text(rng: &mut Rng, longest: usize) -> String {
    (0..rng.usize(..=longest)).map(|_| ['a', 'b', '7', '\0', 'é', '語', '🦀'][rng.usize(..7)]).collect()
}

/// Columns that are full, sparse or nearly empty, with few values or many.
fn random_events(rng: &mut Rng, most: usize) -> Vec<Owned> {
    let shape: BTreeMap<String, (f64, usize)> = (0..rng.usize(..8))
        .map(|_| (text(rng, 3), ([1.0, 1.0, 0.9, 0.01][rng.usize(..4)], [0, 1, 3, 5, 70][rng.usize(..5)])))
        .collect();
    let spread = [1, 1000, i64::MAX][rng.usize(..3)];
    let payloads = [0, 200][rng.usize(..2)];
    let mut events = BTreeMap::new();
    for _ in 0..rng.usize(..=most) {
        let mut event = Owned { time: rng.i64(-spread - 1..=spread), id: text(rng, 6), ..Owned::default() };
        for (key, &(share, longest)) in &shape {
            if rng.f64() < share {
                event.items.push((key.clone(), text(rng, longest)));
            }
        }
        event.payload = (0..rng.usize(..=payloads)).map(|_| rng.u8(..)).collect();
        events.insert((event.time, event.id.clone()), event);
    }
    events.into_values().collect()
}

#[test]
fn events_come_back_whole_and_in_part() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut events = random_events(&mut rng, [3, 50, 700, MAX_EVENTS][seed as usize % 4]);
        let block =
            Block::parse(pack(&events, if rng.bool() { Effort::Store } else { Effort::Wire })).unwrap();
        let decoded = block.decode().unwrap();
        assert_eq!(own(&decoded), events, "seed {seed}");
        assert_eq!(block.times().unwrap(), events.iter().map(|e| e.time).collect::<Vec<_>>(), "seed {seed}");
        for (view, event) in decoded.iter().zip(&events) {
            assert!(event.items.iter().all(|(key, value)| view.item(key) == Some(value)), "seed {seed}");
            assert_eq!(view.item("absent"), None);
        }

        for _ in 0..4 {
            let start = rng.usize(..=events.len());
            let run = start..rng.usize(start..=events.len());
            let part = block.slice(run.clone()).unwrap();
            assert_eq!(part.bytes(), &pack(&events[run], Effort::Wire), "seed {seed}");
        }

        let keys = ["", "a", "é", "absent"];
        for event in &mut events {
            event.items.retain(|(key, _)| keys.contains(&&**key));
            event.payload.clear();
        }
        assert_eq!(own(&block.decode_only(&keys).unwrap()), events, "seed {seed}");
    }
}

#[test]
fn the_ends_of_time_and_of_one_byte_codes_come_back() {
    let ends = [event(i64::MIN, "", &[], b""), event(i64::MAX, "", &[], b"")];
    assert_eq!(unpack(pack(&ends, Effort::Store)).unwrap(), ends);
    for values in 254..=257 {
        let events: Vec<_> =
            (0..600).map(|n| event(n, "", &[("k", &(n % values).to_string())], b"")).collect();
        assert_eq!(unpack(pack(&events, Effort::Store)).unwrap(), events);
    }
}

#[test]
fn size_is_linear_when_no_two_events_share_a_key() {
    let events: Vec<_> = (0..4096).map(|n| event(n, "", &[(&format!("key{n}"), "v")], b"")).collect();
    let bytes = pack(&events, Effort::Wire);
    assert!(bytes.len() < 20 * events.len(), "{} bytes", bytes.len());
    assert_eq!(unpack(bytes).unwrap(), events);
}

#[test]
fn every_flipped_bit_and_every_cut_is_noticed() {
    let bytes = pack(&golden_events(), Effort::Store);
    for at in 0..bytes.len() {
        assert!(Block::parse(bytes.slice(..at)).is_err());
        for bit in 0..8 {
            let mut damaged = bytes.to_vec();
            damaged[at] ^= 1 << bit;
            assert!(Block::parse(damaged.into()).is_err());
        }
    }
}

#[test]
fn a_block_past_a_limit_is_refused() {
    let too_large = |what, limit| Err(BlockError::TooLarge { what, limit });
    let many: Vec<_> = (0..=MAX_EVENTS as i64).map(|n| event(n, "", &[], b"")).collect();
    assert_eq!(unpack(pack(&many, Effort::Wire)), too_large("events", MAX_EVENTS));

    let long = "x".repeat(1 << 20);
    let repeated: Vec<_> = (0..9).map(|n| event(n, "", &[("", &long)], b"")).collect();
    assert!(unpack(pack(&repeated[..8], Effort::Store)).is_ok());
    assert_eq!(unpack(pack(&repeated, Effort::Store)).map(|_| vec![]), too_large("raw bytes", MAX_RAW_BYTES));

    let claims_256_mib = Block::seal(1, &[0x80, 0x80, 0x80, 0x80, 1, 0, 0, 0, 0, 0], &[]);
    assert_eq!(unpack(claims_256_mib.bytes().clone()), too_large("inflated bytes", 48 << 20));
}

#[test]
fn events_out_of_order_are_refused() {
    for (time, id) in [(4, "c"), (5, "a"), (5, "b")] {
        let bytes = pack(&[event(5, "b", &[], b""), event(time, id, &[], b"")], Effort::Wire);
        assert_eq!(unpack(bytes), Err(BlockError::Malformed("events are out of order")));
    }
}

#[test]
fn a_newer_version_is_named() {
    let mut bytes = pack(&[], Effort::Wire).to_vec();
    bytes[4] = 2;
    assert_eq!(unpack(bytes), Err(BlockError::Version(2)));
}

fn golden_events() -> Vec<Owned> {
    vec![
        event(-1, "a", &[("from", "JFK"), ("to", "SFO")], b""),
        event(299, "b", &[("from", "Łódź")], &[7; 40]),
        event(299, "c", &[("from", "JFK"), ("to", "")], b"\xff"),
    ]
}

/// Stored blocks outlive the code that wrote them. These bytes must stay readable.
#[test]
fn version_1_keeps_its_bytes() {
    const WIRE: &[u8] = include_bytes!("../fixtures/v1-wire.block");
    const STORE: &[u8] = include_bytes!("../fixtures/v1-store.block");
    assert_eq!(pack(&golden_events(), Effort::Wire), WIRE);
    assert_eq!(unpack(WIRE).unwrap(), golden_events());
    assert_eq!(unpack(STORE).unwrap(), golden_events());
    assert!(STORE.len() < WIRE.len());
}
