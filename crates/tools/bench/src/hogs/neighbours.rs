//! Ordinary requests, in namespaces that no hog uses. Each answer is checked.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Error, time, v1};

use super::sorts::write;
use super::{Node, Running};
use crate::arrivals::TIMEOUT;
use crate::data::START;
use crate::grpc::{Call, Connection, decode};

const RECORDS: &str = "neighbour-records";
const SETS: &str = "neighbour-sets";
const EVENTS: &str = "neighbour-events";
const FEEDS: &str = "neighbour-feeds";
const KEY: &str = "key";
const VALUE: &str = "value";
/// The series that is read, and its events. Writes go to the next.
const SERIES: usize = 0;
const LEN: usize = 20;
const BATCH: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Neighbour {
    /// A consistent `Records/Get`.
    Get,
    Contains,
    /// A `Read` of 20 events.
    Read,
    /// A `Write` of one event.
    Write,
    Scan,
    /// A `Write` of 200 events.
    Batch,
    Put,
    Add,
    Timeline,
}

impl Neighbour {
    pub const ALL: [Self; 9] = [
        Self::Get,
        Self::Contains,
        Self::Read,
        Self::Write,
        Self::Scan,
        Self::Batch,
        Self::Put,
        Self::Add,
        Self::Timeline,
    ];

    pub fn namespace(self) -> &'static str {
        match self {
            Self::Get | Self::Put => RECORDS,
            Self::Contains | Self::Add => SETS,
            Self::Read | Self::Write | Self::Scan | Self::Batch => EVENTS,
            Self::Timeline => FEEDS,
        }
    }

    fn call(self) -> Result<Call> {
        let namespace = self.namespace().into();
        let key = KEY.into();
        let members = vec![VALUE.into()];
        let read = v1::ReadRequest {
            namespace: EVENTS.into(),
            series: SERIES.to_string(),
            page_size: 50,
            ..Default::default()
        };
        match self {
            Self::Get => {
                let get = v1::GetRecordRequest { namespace, key, consistent: true, ..Default::default() };
                Call::new("Records/Get", &get)
            }
            Self::Put => {
                let put = v1::PutRecordRequest { namespace, key, value: VALUE.into(), ..Default::default() };
                Call::new("Records/Put", &put)
            }
            Self::Contains => Call::new("Sets/Contains", &v1::ContainsRequest { namespace, key, members }),
            Self::Add => Call::new("Sets/Add", &v1::ChangeSetRequest { namespace, key, members }),
            Self::Read => Call::new("Events/Read", &read),
            Self::Scan => Call::new("Events/Scan", &read),
            Self::Write => write(EVENTS, SERIES + 1, 0..1, 0),
            Self::Batch => write(EVENTS, SERIES + 1, 0..BATCH, 0),
            Self::Timeline => Call::new(
                "Feeds/Timeline",
                &v1::TimelineRequest { namespace, user: key, ..Default::default() },
            ),
        }
    }

    fn is_right(self, answer: &Bytes) -> Result<bool> {
        Ok(match self {
            Self::Get => decode::<v1::GetRecordResponse>(answer)?.value == VALUE,
            Self::Contains => decode::<v1::ContainsResponse>(answer)?.contains == [true],
            Self::Read | Self::Scan => decode::<v1::ReadResponse>(answer)?.events.len() == LEN,
            Self::Timeline => decode::<v1::TimelineResponse>(answer)?.posts.len() == 1,
            Self::Write | Self::Batch | Self::Put | Self::Add => true,
        })
    }
}

/// Another application, on one connection.
#[derive(Clone)]
pub struct Neighbours {
    connection: Connection,
    /// In the order of [`Neighbour::ALL`].
    calls: Arc<[Call]>,
}

impl Neighbours {
    /// Creates their namespaces and their data.
    pub async fn prepare(node: &Node) -> Result<Self> {
        node.create(RECORDS, Kind::Records(Default::default())).await?;
        node.create(SETS, Kind::Sets(Default::default())).await?;
        node.create(EVENTS, Kind::Events(Default::default())).await?;
        node.create(FEEDS, Kind::Feeds(Default::default())).await?;
        let follows = vec![v1::FeedFollow { follower: KEY.into(), followee: VALUE.into() }];
        node.send("Feeds/Follow", &v1::FollowRequest { namespace: FEEDS.into(), follows }).await?;
        let post = v1::PostRequest {
            namespace: FEEDS.into(),
            author: VALUE.into(),
            id: KEY.into(),
            time: Some(time::timestamp(START)),
            ..Default::default()
        };
        node.send("Feeds/Post", &post).await?;
        let neighbours = Self::connect(node).await?;
        neighbours.connection.call(&write(EVENTS, SERIES, 0..LEN, 0)?).await?;
        for writer in [Neighbour::Put, Neighbour::Add, Neighbour::Write] {
            neighbours.call(writer).await?;
        }
        let delivery = async {
            while neighbours.call(Neighbour::Timeline).await.is_err() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(TIMEOUT, delivery)
            .await
            .context("the neighbour's post is not in its timeline")?;
        Ok(neighbours)
    }

    /// Once they are prepared. The present runtime drives the connection.
    pub async fn connect(node: &Node) -> Result<Self> {
        let calls = Neighbour::ALL.into_iter().map(Neighbour::call).collect::<Result<_>>()?;
        Ok(Self { connection: node.connect().await?, calls })
    }

    /// They move to the hog's connection, if it has one that they share.
    pub fn beside(&self, hog: &Running) -> Self {
        Self { connection: hog.connection.as_ref().unwrap_or(&self.connection).clone(), ..self.clone() }
    }

    pub async fn call(&self, neighbour: Neighbour) -> Result<()> {
        let answer = self.connection.call(&self.calls[neighbour as usize]).await.map_err(Error::from)?;
        ensure!(neighbour.is_right(&answer)?, "the neighbour {neighbour:?} got a wrong answer");
        Ok(())
    }
}
