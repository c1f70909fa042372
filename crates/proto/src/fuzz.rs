//! Requests that are routed without decoding, and protobuf's times, with any bytes and numbers in them.

use prost::Message;
use unskew_fuzz::{Rng, mutate, number, pick, seeds};

use crate::methods::{self, Effect, Method};
use crate::time::{self, Timestamp};
use crate::v1::{CombineRequest, GetRecordRequest, ReadRequest};

fn text(rng: &mut Rng) -> String {
    pick(rng, &["", "a", "é\x12", "\n\x01b"]).repeat(pick(rng, &[1, 1, 50]))
}

/// Two requests end to end, which is one whose fields come twice, and mostly damaged.
fn forged<M: Message>(rng: &mut Rng, request: impl Fn(&mut Rng) -> M) -> Vec<u8> {
    let mut bytes = [request(rng).encode_to_vec(), request(rng).encode_to_vec()].concat();
    if rng.u8(..4) > 0 {
        mutate(rng, &mut bytes);
    }
    bytes
}

/// Rights are checked and owners chosen by what `methods` finds, so it must find what the decoder will.
fn agrees<M: Message + Default>(
    path: &str,
    bytes: &[u8],
    key: impl Fn(&M) -> (&str, Option<&str>),
) -> Option<M> {
    let namespace = methods::namespace(bytes);
    let target = Method::of(path).target(bytes);
    let request = M::decode(bytes).ok()?;
    let (wanted, key) = key(&request);
    assert_eq!(namespace, Some(wanted));
    assert_eq!(target.map(|target| (target.namespace, target.key)), key.map(|key| (wanted, key.as_bytes())));
    Some(request)
}

fn unless_empty(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

#[test]
fn a_request_is_routed_by_what_it_decodes_to() {
    for seed in seeds(10_000) {
        let rng = &mut seed.rng();
        let read = |rng: &mut Rng| ReadRequest {
            namespace: text(rng),
            series: text(rng),
            limit: number(rng),
            ..Default::default()
        };
        agrees("/unskew.v1.Events/Read", &forged(rng, read), |read: &ReadRequest| {
            (&read.namespace, unless_empty(&read.series))
        });

        let get = |rng: &mut Rng| GetRecordRequest {
            namespace: text(rng),
            group: text(rng),
            key: text(rng),
            consistent: true,
        };
        agrees("/unskew.v1.Records/Get", &forged(rng, get), |get: &GetRecordRequest| {
            (&get.namespace, unless_empty(&get.group).or(Some(&get.key)))
        });

        let union = |rng: &mut Rng| CombineRequest {
            namespace: text(rng),
            keys: vec![text(rng), text(rng)],
            store_as: text(rng),
            ..Default::default()
        };
        let path = "/unskew.v1.Sets/Union";
        let bytes = forged(rng, union);
        let union = agrees(path, &bytes, |union: &CombineRequest| {
            (&union.namespace, union.keys.first().and_then(|key| unless_empty(key)))
        });
        if union.is_some_and(|union| !union.store_as.is_empty()) {
            let method = Method::of(path);
            assert_eq!(method.effect_of(path, method.target(&bytes).as_ref()), Effect::Once);
        }
    }
}

#[test]
fn a_timestamp_is_refused_or_comes_back_to_the_microsecond() {
    for seed in seeds(20_000) {
        let rng = &mut seed.rng();
        let seconds = number(rng) as i64;
        let nanos = number(rng) as i32;
        if let Ok(micros) = time::micros(&Timestamp { seconds, nanos }) {
            assert!((time::MIN_MICROS..=time::MAX_MICROS).contains(&micros));
            assert_eq!(time::timestamp(micros), Timestamp { seconds, nanos: nanos - nanos % 1_000 });
        }
    }
}
