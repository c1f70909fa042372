//! Puts and deletes, with and without conditions, and consistent and cached reads, on a few contended keys.

use std::sync::atomic::{AtomicU64, Ordering};

use unskew_client::{RecordKey, v1};

use super::{Caller, number, retry_until_done};
use crate::faults::history::{Condition, Kind, Op, Outcome, RecordCall};

/// No stale record would leave the cache by its age.
pub const FLAGS: &str = "records --owners 2 --ttl 1h";
const NAMESPACE: &str = "records";
const KEYS: u32 = 12;

/// The highest version of each key that any caller has seen.
#[derive(Default)]
pub struct Versions([AtomicU64; KEYS as usize]);

impl Versions {
    fn note(&self, key: u32, version: u64) -> u64 {
        self.0[key as usize].fetch_max(version, Ordering::Relaxed)
    }
}

pub async fn step(caller: &mut Caller) {
    let key = caller.rng.u32(..KEYS);
    let seen = Condition::Version(caller.work.records.note(key, 0).max(1));
    match caller.rng.u8(..20) {
        0..2 => put(caller, key, Condition::None).await,
        2..4 => put(caller, key, Condition::Absent).await,
        4..8 => put(caller, key, seen).await,
        8 => delete(caller, key, Condition::None).await,
        9 => delete(caller, key, seen).await,
        10..14 => get(caller, key, true).await,
        14..19 => get(caller, key, false).await,
        _ => read_through_the_next(caller, key).await,
    };
}

/// One server may cache a record just before another changes it, and is asked again the moment that is acknowledged.
async fn read_through_the_next(caller: &mut Caller, key: u32) -> bool {
    let reader = caller.work.caller(caller.server, &mut caller.rng);
    caller.move_on();
    get(&reader, key, false).await
        && put(caller, key, Condition::None).await
        && get(&reader, key, false).await
}

fn if_version(condition: Condition) -> Option<u64> {
    if let Condition::Version(version) = condition { Some(version) } else { None }
}

/// A refusal for the condition is an answer, which says something of the record.
fn entry(key: u32, condition: Condition, failure: Option<Outcome>, call: RecordCall) -> (Outcome, Op) {
    match failure {
        Some(Outcome::DidNotHappen(why)) if why.starts_with("ifVersion") || why.starts_with("ifAbsent") => {
            (Outcome::Ok, Op::Record { key, call: RecordCall::Unmet(condition) })
        }
        failure => (failure.unwrap_or(Outcome::Ok), Op::Record { key, call }),
    }
}

async fn put(caller: &Caller, key: u32, condition: Condition) -> bool {
    let value = caller.value();
    let request = v1::PutRecordRequest {
        namespace: NAMESPACE.into(),
        group: String::new(),
        key: key.to_string(),
        value: format!("seed {value}").into(),
        if_version: if_version(condition),
        if_absent: matches!(condition, Condition::Absent),
    };
    let put = async {
        let answer = caller.send::<v1::PutRecordResponse>("/unskew.v1.Records/Put", &request).await;
        let version = answer.as_ref().ok().map(|answer| answer.version);
        caller.work.records.note(key, version.unwrap_or(0));
        entry(key, condition, answer.err(), RecordCall::Put { value, condition, version })
    };
    caller.record(Kind::Records, put).await
}

async fn delete(caller: &Caller, key: u32, condition: Condition) -> bool {
    let namespace = NAMESPACE.into();
    let if_version = if_version(condition);
    let request =
        v1::DeleteRecordRequest { namespace, group: String::new(), key: key.to_string(), if_version };
    let delete = async {
        let answer = caller.send::<v1::DeleteRecordResponse>("/unskew.v1.Records/Delete", &request).await;
        let found = answer.as_ref().ok().map(|answer| answer.deleted);
        entry(key, condition, answer.err(), RecordCall::Delete { condition, found })
    };
    caller.record(Kind::Records, delete).await
}

async fn get(caller: &Caller, key: u32, consistent: bool) -> bool {
    let client = caller.client();
    let name = key.to_string();
    let record = RecordKey { namespace: NAMESPACE, group: "", key: &name };
    let get = async {
        let found = if consistent {
            client.get_record_consistent(record).await?
        } else {
            client.get_record(record).await?
        };
        let held = found.map(|found| (number(&String::from_utf8_lossy(&found.value)), found.version));
        caller.work.records.note(key, held.map_or(0, |(_, version)| version));
        Ok(Op::Record {
            key,
            call: if consistent { RecordCall::Get(held) } else { RecordCall::GetCached(held) },
        })
    };
    caller.read(Kind::Records, get).await
}

pub async fn read_all(caller: &Caller) {
    for (key, consistent) in (0..KEYS).flat_map(|key| [(key, true), (key, false)]) {
        retry_until_done("a record", async || get(caller, key, consistent).await).await;
    }
}
