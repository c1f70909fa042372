//! Late writes, edits, deletes and reads in a few series, whose one live bucket is split again and again.
//!
//! A series' cells are places in time, three to an instant. Most are spread over the years since 1970. The last
//! fifth are ahead of the clock at the start, so each generation packs a little more.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use unskew_base::{Env, micros};
use unskew_client::time::{self, timestamp};
use unskew_client::v1::{self, SplitState, split_fault};
use unskew_client::{Batch, Encoding, Error};

use super::{Caller, number, retry_until_done};
use crate::faults::history::{HistoryEntry, Kind, Op, Outcome};
use crate::support::{Content, Key, Seen, content, eventually};

pub const FLAGS: &str =
    "events --slice 36500d --bucket 36500d --lanes 2 --split-live-lag 1s --max-future-skew 0";
const NAMESPACE: &str = "events";
const SERIES: u32 = 3;
const CELLS: u32 = 1_500;
/// A change sends reads of its whole block to the rows. So the series take the changes in turn, and meanwhile the
/// others are packed again and read from their blocks. On a slow machine a turn goes on until the next series was.
const TURN: Duration = Duration::from_secs(7);

#[derive(Default)]
struct Turn {
    series: u32,
    began: Duration,
    is_next_packed: bool,
}

pub struct Series {
    began: i64,
    duration: i64,
    turn: Mutex<Turn>,
    pub reads_of_blocks: AtomicUsize,
}

impl Series {
    pub fn new(duration: Duration) -> Self {
        Self {
            began: Env::system().now(),
            duration: micros(duration),
            turn: Mutex::default(),
            reads_of_blocks: 0.into(),
        }
    }

    fn in_turn(&self, now: Duration) -> u32 {
        let mut turn = self.turn.lock().unwrap();
        if turn.is_next_packed && now >= turn.began + TURN {
            *turn = Turn { series: (turn.series + 1) % SERIES, began: now, is_next_packed: false };
        }
        turn.series
    }

    fn note_read_of_blocks(&self, series: u32) {
        self.reads_of_blocks.fetch_add(1, Ordering::Relaxed);
        let mut turn = self.turn.lock().unwrap();
        turn.is_next_packed |= series == (turn.series + 1) % SERIES;
    }

    fn time(&self, place: u32) -> i64 {
        let instant = i64::from(place / 3);
        let ahead = i64::from(CELLS / 3) / 5;
        match instant - 4 * ahead {
            ..0 => instant * (self.began / (4 * ahead)),
            later => self.began + later * (self.duration / ahead),
        }
    }

    fn key(&self, cell: u32) -> v1::EventKey {
        v1::EventKey { time: Some(timestamp(self.time(cell % CELLS))), id: format!("{cell:05}") }
    }

    /// The times of `cells`, which begin and end with an instant.
    fn times(&self, cells: &Range<u32>) -> v1::TimeRange {
        let [start, end] =
            [cells.start % CELLS, (cells.end - 1) % CELLS + 1].map(|place| Some(timestamp(self.time(place))));
        v1::TimeRange { start, end }
    }

    /// An event that differs in any byte from what was written reads as 0, which nobody writes.
    fn cell(&self, ((time, id), found): &(Key, Content)) -> (u32, u64) {
        let cell = number(id);
        let value = found.0.first().map_or(0, |(_, seed)| number(seed));
        (cell, if *time == self.time(cell % CELLS) && *found == content(value) { value } else { 0 })
    }
}

fn name(cell: u32) -> String {
    format!("series-{}", cell / CELLS)
}

fn whole(series: u32) -> Range<u32> {
    series * CELLS..(series + 1) * CELLS
}

pub async fn step(caller: &mut Caller) {
    let choice = caller.rng.u8(..40);
    let in_turn = caller.work.series.in_turn(caller.work.journal.now());
    let all = whole(if choice < 15 { in_turn } else { caller.rng.u32(..SERIES) });
    let start = all.start + 3 * caller.rng.u32(..CELLS / 3);
    let mut instants = |most: u32| start..all.end.min(start + 3 * caller.rng.u32(1..=most));
    let few = instants(3);
    let many = instants(60);
    match choice {
        0..2 => change_through_each(caller, start..start + 3).await,
        2..10 => write(caller, few.step_by(2)).await,
        10..13 => delete(caller, few.start + 1..few.end, None).await,
        13..15 => delete(caller, few.clone(), Some(caller.work.series.times(&few))).await,
        15..39 => read(caller, many).await,
        _ => read(caller, all).await,
    };
}

/// A write, and through the next server an edit or a delete the moment it is acknowledged. Only their stamps order
/// them.
async fn change_through_each(caller: &mut Caller, cells: Range<u32>) -> bool {
    write(caller, cells.clone()).await;
    caller.move_on();
    if caller.rng.bool() {
        write(caller, cells.clone()).await
    } else {
        delete(caller, cells.clone(), None).await
    };
    caller.move_on();
    read(caller, cells).await
}

async fn write(caller: &Caller, cells: impl Iterator<Item = u32>) -> bool {
    let mut batch = Batch::new();
    let mut written = Vec::new();
    for cell in cells {
        let value = caller.value();
        let time = caller.work.series.time(cell % CELLS);
        let (items, payload) = content(value);
        batch.push(
            &name(cell),
            time,
            &format!("{cell:05}"),
            items.iter().map(|(key, value)| (&**key, &**value)),
            &payload,
        );
        written.push((cell, Some(value)));
    }
    let request =
        v1::WriteRequest { namespace: NAMESPACE.into(), events: batch.into_events(), ..Default::default() };
    caller.change(Kind::Events, "/unskew.v1.Events/Write", request, written).await
}

/// By `range`, or else by their keys.
async fn delete(caller: &Caller, cells: Range<u32>, range: Option<v1::TimeRange>) -> bool {
    let events = cells.clone().filter(|_| range.is_none()).map(|cell| caller.work.series.key(cell)).collect();
    let request = v1::DeleteRequest {
        namespace: NAMESPACE.into(),
        series: name(cells.start),
        events,
        range,
        all: None,
    };
    caller
        .change(Kind::Events, "/unskew.v1.Events/Delete", request, cells.map(|cell| (cell, None)).collect())
        .await
}

/// As a scan, or in pages that go round the servers.
async fn read(caller: &mut Caller, asked: Range<u32>) -> bool {
    let oldest_first = caller.rng.bool();
    let is_scan = caller.rng.bool();
    let encoding = if caller.rng.bool() { Encoding::Packed } else { Encoding::Plain };
    let cells = asked.len() as u32;
    let series = &caller.work.series;
    let page_size = caller.rng.u32(cells / 3..=cells + 1);
    let v1::TimeRange { start, end } = series.times(&asked);
    let namespace = NAMESPACE.into();
    let series_name = name(asked.start);
    let mut request = v1::ReadRequest {
        namespace,
        series: series_name,
        start,
        end,
        oldest_first,
        page_size,
        ..Default::default()
    };
    let read = async {
        let mut seen = Seen::default();
        if is_scan {
            seen = Seen::scan(caller.client(), request, encoding).await?;
        } else {
            for endpoints in caller.work.endpoints.iter().cycle().skip(caller.server) {
                let page = endpoints.client.read_as(request.clone(), encoding).await?;
                seen.add(&page);
                request.page_token = page.next_page_token().into();
                if request.page_token.is_empty() {
                    break;
                }
            }
        }
        if seen.blocks > 0 {
            series.note_read_of_blocks(asked.start / CELLS);
        }
        if !oldest_first {
            seen.events.reverse();
        }
        Ok(Op::Read { asked, found: seen.events.iter().map(|event| series.cell(event)).collect() })
    };
    caller.read(Kind::Events, read).await
}

/// Leaves one cell in five for late writes.
pub async fn load(caller: &Caller) {
    for series in 0..SERIES {
        retry_until_done("the events to load", async || {
            write(caller, whole(series).filter(|cell| cell % 5 > 0)).await
        })
        .await;
    }
}

/// Packs every series once, so that there are blocks to read from the first fault on.
pub async fn split_once(caller: &Caller) {
    let published = Cell::new(0);
    let all = eventually("the first splits", async || (published.get() >= SERIES as usize).then_some(()));
    tokio::select! {
        () = all => {}
        () = split_forever(std::slice::from_ref(caller), || true, &published) => {}
    }
}

pub async fn read_all(caller: &mut Caller) {
    for series in 0..SERIES {
        retry_until_done("a whole series", async || read(caller, whole(series)).await).await;
    }
}

/// Keeps a split of every series under way, and counts the generations that it sees published while they `count`.
pub async fn split_forever(callers: &[Caller], count: impl Fn() -> bool, published: &Cell<usize>) {
    let mut generations = BTreeMap::new();
    for caller in callers.iter().cycle() {
        let round = async {
            let mut client = caller.client().splits();
            let namespace = NAMESPACE.to_owned();
            let list = v1::ListSplitsRequest { namespace: namespace.clone(), ..Default::default() };
            let splits = client.list(list).await?.into_inner().splits;
            for series in (0..SERIES).map(|series| name(series * CELLS)) {
                let split = splits.iter().find(|split| split.series == series);
                let generation = split.and_then(|split| split.published).map_or(0, |out| out.generation);
                let is_new =
                    generations.insert(series.clone(), generation).is_some_and(|old| old < generation);
                published.set(published.get() + usize::from(is_new && count()));
                let request = v1::SplitsRequest { namespace: namespace.clone(), series, time: None };
                match split.map(v1::Split::state) {
                    None | Some(SplitState::Published) => drop(client.start(request).await?),
                    Some(SplitState::Failed) => drop(client.retry(request).await?),
                    _ => {}
                }
            }
            Ok::<_, Error>(())
        };
        // The next round makes up for one that a fault spoils.
        let _ = tokio::time::timeout(Duration::from_secs(2), round).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

async fn verify(caller: &Caller, repair: bool) -> Result<(u64, Vec<v1::SplitFault>), Error> {
    let request = v1::VerifyRequest { namespace: NAMESPACE.into(), repair };
    let mut stream = caller.client().splits().verify(request).await?.into_inner();
    let mut checked = 0;
    let mut faults = Vec::new();
    while let Some(progress) = stream.message().await? {
        checked = progress.checked_ranges;
        faults.extend(progress.faults);
    }
    Ok((checked, faults))
}

/// Blocks may differ from their rows only where a change was not acknowledged, and a repair ends that.
pub async fn verify_splits(caller: &Caller) {
    let series = &caller.work.series;
    let history = caller.work.journal.history();
    let unsure = |entry: &HistoryEntry| match (&entry.outcome, &entry.op) {
        (Outcome::MayHaveHappened(_), Op::Change(cells)) if entry.kind == Kind::Events => cells.clone(),
        _ => Vec::new(),
    };
    let unsure: Vec<_> =
        history.iter().flat_map(unsure).map(|(cell, _)| (name(cell), series.time(cell % CELLS))).collect();
    let (checked, faults) = verify(caller, true).await.unwrap();
    for fault in &faults {
        let bound =
            |side: &Option<_>, open| side.as_ref().and_then(|at| time::micros(at).ok()).unwrap_or(open);
        let times = bound(&fault.start, i64::MIN)..=bound(&fault.end, i64::MAX);
        let is_expected = unsure.iter().any(|(series, time)| *series == fault.series && times.contains(time));
        assert!(is_expected && fault.kind() == split_fault::Kind::Different, "verify found {fault:?}");
    }
    assert!(checked > 0 && verify(caller, false).await.unwrap().1.is_empty(), "verify is not clean");
    caller.work.journal.note(format!("verify checked {checked} ranges, and repaired {}", faults.len()));
}
