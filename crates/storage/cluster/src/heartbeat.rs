//! The rows by which nodes know of each other, in the table `unskew_cluster`.
//!
//! | partition | position | value |
//! |---|---|---|
//! | "members", 0, 0 | start of the period, incarnation | a [`Heartbeat`] |
//! | "members", 0, 0 | after every period, address | a weight that an operator set |
//! | "members", 0, 0 | after every period, no address | the [bell](crate::watch) |
//! | "hot-keys", 0, 0 | 0, address | that node's hottest keys |
//!
//! A node overwrites its heartbeat once a second, and moves to a new row in each period. One query on the latest
//! periods then finds every live node and every weight, and never crosses the rows of nodes that are long gone.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use prost::{Enumeration, Message};
use unskew_base::format::Record;
use unskew_base::{Result, micros};
use unskew_catalog::{Backend, STORE_VERSION_1};
use unskew_store::{Order, Partition, Position, Query, Reach, Row, Shape, Span, StoreError, Table};

use crate::Holder;

pub(crate) const INTERVAL: Duration = Duration::from_secs(1);
/// A member whose heartbeat is older gets no requests.
pub(crate) const LATE: Duration = Duration::from_millis(2_500);
/// A node trusts its view, and its place in the views of others, for this long after it began a round.
pub(crate) const LEASE: Duration = Duration::from_secs(3);
/// A member whose heartbeat is older is gone. Its lease has ended by then, whatever error the two clocks are allowed.
pub(crate) const DEAD: Duration = Duration::from_secs(4);
/// After this long, every node that holds a lease has seen a change of members.
pub const SETTLING: Duration = Duration::from_millis(3_500);

const PERIOD: i64 = 600_000_000;
const WEIGHTS: i64 = i64::MAX - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Enumeration)]
pub enum State {
    /// It is loading hot keys, and gets no requests yet.
    Starting = 0,
    Serving = 1,
    /// It is finishing its requests, and gets no more.
    Draining = 2,
    Left = 3,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Heartbeat {
    #[prost(string, tag = "1")]
    pub address: String,
    /// Random, for each start of a process.
    #[prost(fixed64, tag = "2")]
    pub incarnation: u64,
    #[prost(int64, tag = "3")]
    pub started: i64,
    #[prost(int64, tag = "4")]
    pub time: i64,
    #[prost(enumeration = "State", tag = "5")]
    pub state: i32,
    #[prost(double, tag = "6")]
    pub weight: f64,
    /// The share of its weight that it has taken on so far.
    #[prost(double, tag = "7")]
    pub ramp: f64,
    /// The routes that it finds hot enough for more owners.
    #[prost(fixed64, repeated, tag = "8")]
    pub widened: Vec<u64>,
    #[prost(string, tag = "9")]
    pub data_centre: String,
    /// The latest that it knows. The first release publishes none.
    #[prost(uint32, optional, tag = "10")]
    pub store_version: Option<u32>,
    /// The nodes that it cannot reach.
    #[prost(message, repeated, tag = "11")]
    pub marks: Vec<Mark>,
    /// The ids of the marks for which it has stopped caching.
    #[prost(fixed64, repeated, tag = "12")]
    pub obeyed: Vec<u64>,
    /// Whether it has stopped caching for good, because it is about to close its port.
    #[prost(bool, tag = "13")]
    pub is_closing: bool,
    #[prost(bool, tag = "14")]
    pub is_decoy: bool,
    /// For operators alone.
    #[prost(message, repeated, tag = "15")]
    pub cannot_call: Vec<FailedCall>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FailedCall {
    #[prost(string, tag = "1")]
    pub address: String,
    #[prost(string, tag = "2")]
    pub cause: String,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Mark {
    /// The incarnation that must not cache.
    #[prost(fixed64, tag = "1")]
    pub target: u64,
    #[prost(fixed64, tag = "2")]
    pub id: u64,
}

impl Heartbeat {
    pub fn known_version(&self) -> u32 {
        self.store_version.unwrap_or(STORE_VERSION_1)
    }

    /// A mark for a node of the first release, which knows none. It does cache nothing while another process has its
    /// address, so this is the heartbeat of such a process. It started earlier, and so is in nobody's view.
    pub fn decoy(holder: &Holder, writer: u64) -> Self {
        Self {
            address: holder.address.to_string(),
            incarnation: holder.incarnation ^ writer,
            state: State::Draining.into(),
            is_decoy: true,
            ..Self::default()
        }
    }
}

impl Record for Heartbeat {
    const NAME: &'static str = "heartbeat";
}

#[derive(Clone, PartialEq, Message)]
struct Weight {
    #[prost(double, optional, tag = "1")]
    weight: Option<f64>,
}

impl Record for Weight {
    const NAME: &'static str = "weight";
}

#[derive(Clone, PartialEq, Message)]
struct Bell {
    #[prost(int64, tag = "1")]
    time: i64,
}

impl Record for Bell {
    const NAME: &'static str = "bell";
}

/// What one read of the members found.
#[derive(Default)]
pub(crate) struct MemberSnapshot {
    /// The wall clock when the read was sent. A slow read must not make its heartbeats look old.
    pub time: i64,
    /// The latest heartbeat of each incarnation.
    pub heartbeats: Vec<Heartbeat>,
    /// What an operator set for the node that read.
    pub weight: Option<f64>,
    /// When the bell was last rung.
    pub rung: i64,
}

impl MemberSnapshot {
    fn of(time: i64, rows: Vec<Row>, address: &str) -> Result<Self> {
        let mut snapshot = Self { time, ..Self::default() };
        for Row { position, value } in rows {
            if position.time != WEIGHTS {
                snapshot.heartbeats.push(Heartbeat::from_bytes(&value)?);
            } else if position.id.is_empty() {
                snapshot.rung = Bell::from_bytes(&value)?.time;
            } else if position.id == address {
                snapshot.weight = Weight::from_bytes(&value)?.weight;
            }
        }
        snapshot.heartbeats.retain(|beat| !beat.is_decoy);
        snapshot.heartbeats.sort_by_key(|beat| (beat.incarnation, -beat.time));
        snapshot.heartbeats.dedup_by_key(|beat| beat.incarnation);
        Ok(snapshot)
    }

    pub fn live(&self) -> impl Iterator<Item = &Heartbeat> + Clone {
        self.heartbeats
            .iter()
            .filter(|beat| beat.state() != State::Left && self.time - beat.time <= micros(DEAD))
    }

    /// The ids of the marks that live nodes have on an incarnation.
    pub fn marks_on(&self, incarnation: u64) -> Vec<u64> {
        let marks = self.live().flat_map(|beat| &beat.marks);
        marks.filter(|mark| mark.target == incarnation).map(|mark| mark.id).collect()
    }
}

pub(crate) fn table() -> Table {
    Table::new("unskew_cluster", Shape::Rows)
}

fn partition() -> Partition {
    Partition::new("members", 0, 0)
}

fn period(time: i64) -> i64 {
    time - time.rem_euclid(PERIOD)
}

fn position(period: i64, incarnation: u64) -> Position {
    Position::new(period, incarnation.to_be_bytes().to_vec())
}

pub(crate) async fn write(
    backend: &Backend,
    heartbeats: impl IntoIterator<Item = Heartbeat>,
    rings: bool,
) -> Result<()> {
    let stamp = backend.stamper.stamp()?;
    let time = backend.env.now();
    let row = |beat: Heartbeat| Row {
        position: position(period(time), beat.incarnation),
        value: Heartbeat { time, ..beat }.to_bytes(),
    };
    let bell = rings.then(|| Row { position: Position::at(WEIGHTS), value: Bell { time }.to_bytes() });
    let rows = heartbeats.into_iter().map(row).chain(bell).collect();
    Ok(backend.store.write(&table(), stamp, vec![(partition(), rows)]).await?)
}

pub(crate) async fn read(backend: &Backend, address: &str) -> Result<MemberSnapshot> {
    let time = backend.env.now();
    let span = Span::times(period(time - 4 * micros(DEAD)), i64::MAX);
    let query = Query { span, order: Order::Descending, ..Query::new(&table(), partition()) };
    MemberSnapshot::of(time, backend.scan(query).collect().await?, address)
}

/// As [`read`], with only the heartbeats of a few incarnations.
pub(crate) async fn read_some(
    backend: &Backend,
    address: &str,
    incarnations: &[u64],
) -> Result<MemberSnapshot> {
    let time = backend.env.now();
    let periods = BTreeSet::from([period(time - micros(DEAD)), period(time + micros(DEAD))]);
    let mut positions = vec![Position::at(WEIGHTS), Position::new(WEIGHTS, address.to_owned())];
    for period in periods {
        positions.extend(incarnations.iter().map(|incarnation| position(period, *incarnation)));
    }
    MemberSnapshot::of(time, backend.store.pick(&table(), &partition(), &positions).await?, address)
}

/// The addresses of the servers that run on a store, in any data centre, for a process that is not one of them.
pub async fn live_members(backend: &Backend) -> Result<Vec<String>> {
    let since = backend.env.now() - micros(DEAD + INTERVAL);
    let span = Span::times(period(since), WEIGHTS);
    let query = Query { span, reach: Reach::Everywhere, ..Query::new(&table(), partition()) };
    let rows = match backend.scan(query).collect().await {
        Err(StoreError::MissingTable(_)) => Vec::new(),
        rows => rows?,
    };
    let latest: BTreeMap<_, _> = rows.into_iter().map(|row| (row.position.id, row.value)).collect();
    let mut heartbeats =
        latest.values().map(|value| Heartbeat::from_bytes(value)).collect::<Result<Vec<_>>>()?;
    heartbeats.retain(|beat| !beat.is_decoy && beat.state() != State::Left && beat.time > since);
    Ok(heartbeats.into_iter().map(|beat| beat.address).collect())
}

pub(crate) async fn set_weight(backend: &Backend, address: &str, weight: Option<f64>) -> Result<()> {
    let position = Position::new(WEIGHTS, Bytes::copy_from_slice(address.as_bytes()));
    let row = Row { position, value: Weight { weight }.to_bytes() };
    Ok(backend.store.write(&table(), backend.stamper.stamp()?, vec![(partition(), vec![row])]).await?)
}

/// Deletes the heartbeats of periods that nobody reads any more.
pub(crate) async fn trim(backend: &Backend) -> Result<()> {
    let stamp = backend.stamper.stamp()?;
    let old = Span::times(i64::MIN, period(stamp.0) - 2 * PERIOD);
    Ok(backend.store.delete_span(&table(), stamp, &partition(), &old).await?)
}
