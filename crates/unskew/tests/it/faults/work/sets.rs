//! Adds, removals and reads on one large set and several small ones, and races to intern the same new strings.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use unskew_client::v1;

use super::{Caller, number, retry_until_done};
use crate::faults::history::{Kind, Op};

pub const FLAGS: &str = "sets --kind sets --dictionary-partitions 8";
const NAMESPACE: &str = "sets";
/// The cells of each set. Cell `n` is the member `seed n`.
const SETS: [Range<u32>; 4] = [0..1_200, 1_200..1_260, 1_260..1_320, 1_320..1_380];

#[derive(Default)]
pub struct Strings {
    calls: AtomicU32,
    interned: Mutex<Vec<(String, u64)>>,
}

fn name(set: usize) -> String {
    format!("set-{set}")
}

fn members(cells: impl Iterator<Item = u32>) -> Vec<String> {
    cells.map(|cell| format!("seed {cell}")).collect()
}

pub async fn step(caller: &mut Caller) {
    let set = caller.rng.usize(..SETS.len());
    let start = caller.rng.u32(SETS[set].clone());
    let up_to = |length: u32| start..SETS[set].end.min(start + length);
    match caller.rng.u8(..20) {
        0..5 => change(caller, set, up_to(3), true).await,
        5..8 => change(caller, set, up_to(3), false).await,
        8..12 => contains(caller, set, up_to(30)).await,
        12..14 => count(caller, set).await,
        14..16 => list(caller, set).await,
        _ => intern(caller).await,
    };
}

async fn change(caller: &Caller, set: usize, cells: Range<u32>, adds: bool) -> bool {
    let request =
        v1::ChangeSetRequest { namespace: NAMESPACE.into(), key: name(set), members: members(cells.clone()) };
    let path = if adds { "/unskew.v1.Sets/Add" } else { "/unskew.v1.Sets/Remove" };
    caller.change(Kind::Members, path, request, cells.map(|cell| (cell, adds.then_some(1))).collect()).await
}

async fn contains(caller: &Caller, set: usize, asked: Range<u32>) -> bool {
    let request =
        v1::ContainsRequest { namespace: NAMESPACE.into(), key: name(set), members: members(asked.clone()) };
    let read = async {
        let answers = caller.client().sets().contains(request).await?.into_inner().contains;
        let found =
            asked.clone().zip(answers).filter(|(_, is_in)| *is_in).map(|(cell, _)| (cell, 1)).collect();
        Ok(Op::Read { asked, found })
    };
    caller.read(Kind::Members, read).await
}

async fn count(caller: &Caller, set: usize) -> bool {
    let request = v1::SetRequest { namespace: NAMESPACE.into(), key: name(set) };
    let read = async {
        let count = caller.client().sets().count(request).await?.into_inner().count;
        Ok(Op::Count { asked: SETS[set].clone(), count })
    };
    caller.read(Kind::Members, read).await
}

async fn list(caller: &Caller, set: usize) -> bool {
    let mut request = v1::MembersRequest {
        namespace: NAMESPACE.into(),
        key: name(set),
        page_size: 500,
        ..Default::default()
    };
    let read = async {
        let mut found = Vec::new();
        loop {
            let page = caller.client().sets().members(request.clone()).await?.into_inner();
            found.extend(page.members.iter().map(|member| (number(member), 1)));
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                found.sort_unstable();
                return Ok(Op::Read { asked: SETS[set].clone(), found });
            }
        }
    };
    caller.read(Kind::Members, read).await
}

/// Each call shares all but one of its strings with the call before.
async fn intern(caller: &Caller) -> bool {
    let Strings { calls, interned } = &caller.work.strings;
    let first = calls.fetch_add(1, Ordering::Relaxed);
    let strings = (first..first + 4).map(|number| format!("seed of a string {number}")).collect();
    let request = v1::InternRequest { namespace: NAMESPACE.into(), strings };
    let intern = async {
        let ids = caller.client().sets().intern(request.clone()).await?.into_inner().ids;
        let pairs: Vec<_> = request.strings.iter().cloned().zip(ids).collect();
        interned.lock().unwrap().extend(pairs.clone());
        Ok(Op::Ids(pairs))
    };
    caller.read(Kind::Strings, intern).await
}

/// Looks up every string that was given an id, and resolves every such id.
async fn translate(caller: &Caller) -> bool {
    let (strings, ids): (Vec<_>, Vec<_>) =
        caller.work.strings.interned.lock().unwrap().iter().cloned().unzip();
    let read = async {
        let mut sets = caller.client().sets();
        let found =
            sets.lookup(v1::InternRequest { namespace: NAMESPACE.into(), strings: strings.clone() }).await?;
        let resolved =
            sets.resolve(v1::ResolveRequest { namespace: NAMESPACE.into(), ids: ids.clone() }).await?;
        let resolved = resolved.into_inner().strings.into_iter().zip(ids);
        Ok(Op::Ids(strings.into_iter().zip(found.into_inner().ids).chain(resolved).collect()))
    };
    caller.read(Kind::Strings, read).await
}

pub async fn load(caller: &Caller) {
    retry_until_done("the large set to load", async || change(caller, 0, 0..800, true).await).await;
}

pub async fn read_all(caller: &Caller) {
    for set in 0..SETS.len() {
        retry_until_done("a whole set", async || list(caller, set).await && count(caller, set).await).await;
    }
    retry_until_done("the strings", async || translate(caller).await).await;
}
