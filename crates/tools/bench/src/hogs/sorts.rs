//! The sorts of hog, with their data and their requests. The sizes are those at a scale of 1.

use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Batch, time, v1};

use super::{Habit, Hog, Node};
use crate::data::{Event, START};
use crate::grpc::{Call, PREFIX_BYTES};
use crate::redis;
use crate::timing::in_parallel;

const LOAD_CALLERS: usize = 4;
/// Of the events in one write of a load.
const LOAD_BYTES: usize = 256 << 10;
const FLIGHT_BYTES: usize = 330;
/// A scan's page, unless the request says otherwise.
const SCAN_PAGE: usize = 10_000;
const LARGEST_BODY: u32 = 16 << 20;
/// The sets namespace that is Redis's database 0.
const REDIS: &str = "redis";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// Scans that nobody reads, of one series of 100,000 events in 64 lanes.
    PausedScans,
    /// Scans that nobody reads, of 8 series of 15 MB.
    LargeScans,
    /// Counts of 20 series of 20,000 events.
    Aggregates,
    /// Batches of 5,000 events for one series.
    Batches,
    /// 15 MiB of a body of 16 MiB, in JSON and in gRPC, at any scale.
    SlowBodies,
    /// Calls with a deadline of 100 ms, while the server is paused for 1 s.
    Deadlines,
    /// Idle Redis connections.
    Connections,
    /// Puts of 1 MB to one record.
    RecordWrites,
    /// Consistent reads of 1,000 records at once.
    RecordReads,
    /// 20,000 members are added to one set, and removed again.
    SetChanges,
    /// Pages of timelines that merge in 1,000 authors.
    Timelines,
    /// `SET`s of 1 MB to one key.
    RedisWrites,
    /// Pipelines of 100 `GET`s of 1 MB, whose replies nobody reads.
    UnreadReplies,
}

impl Sort {
    /// It is also that of its namespace, unless it speaks the Redis protocol.
    pub fn name(self) -> &'static str {
        match self {
            Self::PausedScans => "paused-scans",
            Self::LargeScans => "large-scans",
            Self::Aggregates => "aggregates",
            Self::Batches => "batches",
            Self::SlowBodies => "slow-bodies",
            Self::Deadlines => "deadlines",
            Self::Connections => "connections",
            Self::RecordWrites => "record-writes",
            Self::RecordReads => "record-reads",
            Self::SetChanges => "set-changes",
            Self::Timelines => "timelines",
            Self::RedisWrites => "redis-writes",
            Self::UnreadReplies => "unread-replies",
        }
    }

    /// Creates its namespace and loads its data.
    pub async fn prepare(self, node: &Node, scale: f64) -> Result<Hog> {
        let is_redis = matches!(self, Self::Connections | Self::RedisWrites | Self::UnreadReplies);
        let namespace = if is_redis { REDIS } else { self.name() };
        let loader = Loader { node, namespace, scale };
        let habit = match self {
            Self::PausedScans => {
                loader.scans(Events { lanes: 64, series: 1, len: 100_000, payload: 0 }).await?
            }
            Self::LargeScans => {
                loader.scans(Events { lanes: 1, series: 8, len: 15_000, payload: 785 }).await?
            }
            Self::Aggregates => {
                loader.aggregates(Events { lanes: 1, series: 20, len: 20_000, payload: 0 }).await?
            }
            Self::Batches => loader.batches().await?,
            Self::SlowBodies => unfinished_body()?,
            Self::Deadlines => Habit::Impatient(Call::new("Namespaces/List", &v1::ListNamespacesRequest {})?),
            Self::Connections => Habit::RedisConnection,
            Self::RecordWrites => loader.record_writes().await?,
            Self::RecordReads => loader.record_reads().await?,
            Self::SetChanges => loader.set_changes().await?,
            Self::Timelines => loader.timelines().await?,
            Self::RedisWrites => {
                Habit::RedisCommands(redis::encode(["SET", "written", &loader.value()])?.into())
            }
            Self::UnreadReplies => loader.unread_replies().await?,
        };
        Ok(Hog { namespace, habit })
    }
}

struct Events {
    lanes: u32,
    series: usize,
    /// Of each series.
    len: usize,
    /// The bytes that an event has beside its items.
    payload: usize,
}

struct Loader<'a> {
    node: &'a Node,
    namespace: &'static str,
    scale: f64,
}

impl Loader<'_> {
    fn scaled(&self, full: usize) -> usize {
        (full as f64 * self.scale).ceil() as usize
    }

    fn value(&self) -> String {
        "v".repeat(self.scaled(1_000_000))
    }

    /// Splitting is off, so that the hog costs the same from first to last.
    async fn create_events(&self, lanes: u32) -> Result<()> {
        let split = Some(v1::SplitSettings { mode: v1::SplitMode::Off.into(), ..Default::default() });
        let settings = v1::EventsSettings { lanes: Some(lanes), split, ..Default::default() };
        self.node.create(self.namespace, Kind::Events(settings)).await
    }

    async fn load(&self, events: &Events) -> Result<()> {
        self.create_events(events.lanes).await?;
        let connection = self.node.connect().await?;
        let namespace = self.namespace;
        let payload = events.payload;
        let len = self.scaled(events.len);
        let step = LOAD_BYTES / (FLIGHT_BYTES + payload);
        let writes = len.div_ceil(step);
        let load = in_parallel(LOAD_CALLERS, events.series * writes, move |job| {
            let connection = connection.clone();
            let first = job % writes * step;
            async move {
                let call = write(namespace, job / writes, first..len.min(first + step), payload)?;
                Ok(connection.call(&call).await?)
            }
        });
        load.await.map(drop)
    }

    async fn scans(&self, events: Events) -> Result<Habit> {
        self.load(&events).await?;
        let page_size = self.scaled(SCAN_PAGE).try_into()?;
        let scan = |series: usize| v1::ReadRequest {
            namespace: self.namespace.into(),
            series: series.to_string(),
            page_size,
            ..Default::default()
        };
        Ok(Habit::PausedStream(calls("Events/Scan", (0..events.series).map(scan))?))
    }

    /// Identical reads would share their queries, so each begins at another time before the first event.
    async fn aggregates(&self, events: Events) -> Result<Habit> {
        self.load(&events).await?;
        let aggregate = |number: usize| v1::AggregateRequest {
            namespace: self.namespace.into(),
            series: (number % events.series).to_string(),
            start: Some(time::timestamp(START - number as i64)),
            ..Default::default()
        };
        Ok(Habit::Calls(calls("Events/Aggregate", (0..1_000).map(aggregate))?))
    }

    async fn batches(&self) -> Result<Habit> {
        self.create_events(1).await?;
        let len = self.scaled(5_000);
        let batch = |number: usize| write(self.namespace, 0, number * len..(number + 1) * len, 0);
        Ok(Habit::Calls((0..8).map(batch).collect::<Result<_>>()?))
    }

    async fn record_writes(&self) -> Result<Habit> {
        self.node.create(self.namespace, Kind::Records(Default::default())).await?;
        let put = v1::PutRecordRequest {
            namespace: self.namespace.into(),
            key: "contended".into(),
            value: self.value().into(),
            ..Default::default()
        };
        Ok(Habit::Calls(calls("Records/Put", [put])?))
    }

    /// The records are absent, which costs the store as many queries.
    async fn record_reads(&self) -> Result<Habit> {
        self.node.create(self.namespace, Kind::Records(Default::default())).await?;
        let get_many = |number: usize| v1::GetManyRecordsRequest {
            namespace: self.namespace.into(),
            keys: (0..self.scaled(1_000)).map(|key| format!("{number}-{key}")).collect(),
            consistent: true,
            ..Default::default()
        };
        Ok(Habit::Calls(calls("Records/GetMany", (0..100).map(get_many))?))
    }

    async fn set_changes(&self) -> Result<Habit> {
        self.node.create(self.namespace, Kind::Sets(Default::default())).await?;
        let change = v1::ChangeSetRequest {
            namespace: self.namespace.into(),
            key: "contended".into(),
            members: (0..self.scaled(20_000)).map(crate::data::uri).collect(),
        };
        Ok(Habit::Calls([Call::new("Sets/Add", &change)?, Call::new("Sets/Remove", &change)?].into()))
    }

    async fn timelines(&self) -> Result<Habit> {
        const READERS: usize = 2;
        let settings = v1::FeedsSettings { merge_after_followers: Some(1), ..Default::default() };
        self.node.create(self.namespace, Kind::Feeds(settings)).await?;
        let follow = |number: usize| v1::FeedFollow {
            follower: format!("reader-{}", number % READERS),
            followee: format!("author-{}", number / READERS),
        };
        let authors = self.scaled(1_000);
        let follows = (0..READERS * authors).map(follow).collect();
        self.node
            .send("Feeds/Follow", &v1::FollowRequest { namespace: self.namespace.into(), follows })
            .await?;
        for author in 0..authors {
            let post = v1::PostRequest {
                namespace: self.namespace.into(),
                author: format!("author-{author}"),
                id: "first".into(),
                time: Some(time::timestamp(START)),
                ..Default::default()
            };
            self.node.send("Feeds/Post", &post).await?;
        }
        let page = |number: u32| v1::TimelineRequest {
            namespace: self.namespace.into(),
            user: format!("reader-{}", number as usize % READERS),
            page_size: 1_000 - number,
            ..Default::default()
        };
        Ok(Habit::Calls(calls("Feeds/Timeline", (0..500).map(page))?))
    }

    async fn unread_replies(&self) -> Result<Habit> {
        let mut connection = redis::Connection::open(self.node.redis_port).await?;
        connection.expect(["SET", "read", &self.value()], "OK").await?;
        Ok(Habit::UnreadReplies(redis::encode(["GET", "read"])?.repeat(100).into()))
    }
}

fn calls(method: &str, requests: impl IntoIterator<Item = impl prost::Message>) -> Result<Arc<[Call]>> {
    requests.into_iter().map(|request| Call::new(method, &request)).collect()
}

/// The events are a second apart.
pub(super) fn write(namespace: &str, series: usize, numbers: Range<usize>, payload: usize) -> Result<Call> {
    let name = series.to_string();
    let mut rng = fastrand::Rng::with_seed(numbers.start as u64);
    let mut payload = vec![0; payload];
    let mut batch = Batch::new();
    for number in numbers {
        let flight = Event::flight(series as u64, number, START + number as i64 * 1_000_000);
        rng.fill(&mut payload);
        batch.push(&name, flight.time, flight.id(), flight.items(), &payload);
    }
    let request =
        v1::WriteRequest { namespace: namespace.into(), events: batch.into_events(), ..Default::default() };
    Call::new("Events/Write", &request)
}

/// Blanks are the start of a valid body in JSON.
fn unfinished_body() -> Result<Habit> {
    let mut body = vec![b' '; PREFIX_BYTES + (15 << 20)];
    body[0] = 0;
    body[1..PREFIX_BYTES].copy_from_slice(&(LARGEST_BODY - PREFIX_BYTES as u32).to_be_bytes());
    let mut call = Call::new("Events/Write", &v1::WriteRequest::default())?;
    call.body = Bytes::from(body);
    Ok(Habit::UnfinishedBody(call))
}
