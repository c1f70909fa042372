//! Series of the past, each imported straight into blocks, changed, and read until it is sealed again.
//!
//! Their cells follow those of [`events`](super::events), and are checked with them.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};
use std::time::Duration;

use unskew_client::time::timestamp;
use unskew_client::v1::begin_import_response::Way;
use unskew_client::v1::{self, SplitState};
use unskew_client::{Batch, Encoding, Error};

use super::{Caller, TIMEOUT, number, retry_until_done};
use crate::faults::history::{Kind, Op, Outcome};
use crate::support::{Content, Key, Seen, content};

pub const FLAGS: &str = "sealed --lanes 2 --split-purge-delay 0";
const NAMESPACE: &str = "sealed";
const FIRST_CELL: u32 = 1_000_000;
/// Each part is a block of its own.
const CELLS: u32 = 120;
const PART: u32 = 30;
const PAUSE: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Lives {
    series: AtomicU32,
    pub imports: AtomicUsize,
    /// Of buckets that a change had thawed.
    pub seals: AtomicUsize,
}

fn cells(series: u32) -> Range<u32> {
    FIRST_CELL + series * CELLS..FIRST_CELL + (series + 1) * CELLS
}

fn name(cell: u32) -> String {
    format!("sealed-{}", (cell - FIRST_CELL) / CELLS)
}

fn time(cell: u32) -> i64 {
    i64::from((cell - FIRST_CELL) % CELLS) * 1_000_000
}

fn key(cell: u32) -> v1::EventKey {
    v1::EventKey { time: Some(timestamp(time(cell))), id: cell.to_string() }
}

fn encoded(values: &[(u32, Option<u64>)]) -> Vec<prost::bytes::Bytes> {
    let mut batch = Batch::new();
    for (cell, value) in values {
        let (items, payload) = content(value.unwrap());
        batch.push(
            &name(*cell),
            time(*cell),
            &cell.to_string(),
            items.iter().map(|(key, value)| (&**key, &**value)),
            &payload,
        );
    }
    batch.into_events()
}

/// Turns sealing on, and has the tables made. Every server must be of the present release.
pub async fn prepare(caller: &Caller) {
    let lives = &caller.work.sealed;
    if lives.series.load(Ordering::Relaxed) > 0 {
        return;
    }
    let split = Some(v1::SplitSettings {
        seal_after: Some(unskew_client::time::duration(Duration::from_secs(1))),
        ..Default::default()
    });
    let kind =
        Some(v1::update_namespace_request::Kind::Events(v1::EventsSettings { split, ..Default::default() }));
    let request = v1::UpdateNamespaceRequest { name: NAMESPACE.into(), kind, expire_now: false };
    caller.client().namespaces().update(request).await.unwrap();
    retry_until_done("the first import", async || {
        import(caller, lives.series.fetch_add(1, Ordering::Relaxed)).await
    })
    .await;
}

/// Takes one series after another through its life, on one server after another.
pub async fn live_until(mut caller: Caller, has_ended: &Cell<bool>) {
    while !has_ended.get() {
        let series = caller.work.sealed.series.fetch_add(1, Ordering::Relaxed);
        let is_imported = import(&caller, series).await;
        caller.move_on();
        read(&mut caller, series).await;
        if !is_imported {
            tokio::time::sleep(PAUSE).await;
            continue;
        }
        change(&mut caller, series).await;
        let mut has_changed_a_closing = false;
        loop {
            if has_ended.get() {
                return;
            }
            tokio::time::sleep(PAUSE).await;
            caller.move_on();
            read(&mut caller, series).await;
            match state(&caller, series).await {
                Some((SplitState::Sealed, 3..)) => break,
                Some((SplitState::Sealing, _)) if series.is_multiple_of(2) && !has_changed_a_closing => {
                    has_changed_a_closing = true;
                    change(&mut caller, series).await;
                }
                _ => {}
            }
        }
        caller.work.sealed.seals.fetch_add(1, Ordering::Relaxed);
        change(&mut caller, series).await;
        read(&mut caller, series).await;
    }
}

/// Its calls are repeated by the client, and count as one change.
async fn import(caller: &Caller, series: u32) -> bool {
    let values: Vec<_> = cells(series).map(|cell| (cell, Some(caller.value()))).collect();
    let upload = async {
        let outcome = match tokio::time::timeout(TIMEOUT, upload(caller, &values)).await {
            Ok(Ok(true)) => Outcome::Ok,
            Ok(Ok(false)) => Outcome::DidNotHappen("it would be rows".into()),
            Ok(Err(error)) if !super::is_expected(&error) => Outcome::Wrong(error.to_string()),
            _ => Outcome::MayHaveHappened("it broke off".into()),
        };
        (outcome, Op::Change(values.clone()))
    };
    let is_imported = caller.record(Kind::Events, upload).await;
    caller.work.sealed.imports.fetch_add(is_imported.into(), Ordering::Relaxed);
    is_imported
}

async fn upload(caller: &Caller, values: &[(u32, Option<u64>)]) -> Result<bool, Error> {
    let all = values[0].0..values[0].0 + CELLS;
    let namespace = String::from(NAMESPACE);
    let series = name(all.start);
    let time = Some(timestamp(0));
    let mut imports = caller.client().imports();
    let begin = v1::BeginImportRequest {
        namespace: namespace.clone(),
        series: series.clone(),
        time,
        ..Default::default()
    };
    let begun = imports.begin(begin).await?.into_inner();
    if begun.way() != Way::Blocks {
        return Ok(false);
    }
    for (values, part) in values.chunks(PART as usize).zip(0..) {
        let [start, end] = [part, part + 1].map(|part| all.start + part * PART).map(|cell| {
            (all.start < cell && cell < all.end).then(|| v1::EventKey { id: String::new(), ..key(cell) })
        });
        let events = encoded(values);
        let add = v1::AddImportRequest {
            namespace: namespace.clone(),
            series: series.clone(),
            time,
            upload: begun.upload,
            part,
            start,
            end,
            events,
        };
        caller.work.endpoints[part as usize % caller.work.callees()].client.imports().add(add).await?;
    }
    Ok(imports
        .finish(v1::FinishImportRequest { namespace, series, time, upload: begun.upload })
        .await?
        .into_inner()
        .stored)
}

/// An edit, which is sent until it is acknowledged, and through the next server a delete.
async fn change(caller: &mut Caller, series: u32) {
    let edited = caller.rng.u32(cells(series));
    retry_until_done("an edit of a sealed bucket", async || {
        caller.move_on();
        let values = vec![(edited, Some(caller.value()))];
        let request =
            v1::WriteRequest { namespace: NAMESPACE.into(), events: encoded(&values), ..Default::default() };
        let is_done = caller.change(Kind::Events, "/unskew.v1.Events/Write", request, values).await;
        tokio::time::sleep(if is_done { Duration::ZERO } else { PAUSE }).await;
        is_done
    })
    .await;
    caller.move_on();
    let deleted = caller.rng.u32(cells(series));
    let request = v1::DeleteRequest {
        namespace: NAMESPACE.into(),
        series: name(deleted),
        events: vec![key(deleted)],
        ..Default::default()
    };
    caller.change(Kind::Events, "/unskew.v1.Events/Delete", request, vec![(deleted, None)]).await;
}

async fn state(caller: &Caller, series: u32) -> Option<(SplitState, u32)> {
    let request = v1::ListSplitsRequest {
        namespace: NAMESPACE.into(),
        series: name(cells(series).start),
        ..Default::default()
    };
    let list = tokio::time::timeout(Duration::from_secs(2), caller.client().splits().list(request))
        .await
        .ok()?
        .ok()?;
    let split = list.into_inner().splits.pop()?;
    Some((split.state(), split.published?.generation))
}

async fn read(caller: &mut Caller, series: u32) -> bool {
    let asked = cells(series);
    let request = v1::ReadRequest {
        namespace: NAMESPACE.into(),
        series: name(asked.start),
        oldest_first: true,
        ..Default::default()
    };
    let encoding = if caller.rng.bool() { Encoding::Packed } else { Encoding::Plain };
    let read = async {
        let seen = Seen::scan(caller.client(), request, encoding).await?;
        // An event that differs in any byte from what was written reads as 0, which nobody writes.
        let cell = |((_, id), found): &(Key, Content)| {
            let value = found.0.first().map_or(0, |(_, seed)| number(seed));
            (number(id), if *found == content(value) { value } else { 0 })
        };
        Ok(Op::Read { asked, found: seen.events.iter().map(cell).collect() })
    };
    caller.read(Kind::Events, read).await
}

pub async fn read_all(caller: &mut Caller) {
    for series in 0..caller.work.sealed.series.load(Ordering::Relaxed) {
        retry_until_done("a sealed series", async || read(caller, series).await).await;
    }
}
