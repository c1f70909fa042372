//! One series as a plain map, to compare the server's answers with.

use std::collections::BTreeMap;
use std::ops::Range;

use unskew_client::time::timestamp;
use unskew_client::v1::{DeleteRequest, EventKey, ReadRequest};
use unskew_client::{Batch, Client, Encoding, Result};

use super::eventually;

/// Time and id.
pub type Key = (i64, String);
/// Items and payload.
pub type Content = (Vec<(String, String)>, Vec<u8>);

/// About 200 bytes that differ for each `seed`.
pub fn content(seed: u64) -> Content {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut items = vec![("seed".into(), seed.to_string()), ("text".into(), "é ".repeat(rng.usize(..100)))];
    items.extend(rng.bool().then(|| ("ünusual".into(), String::new())));
    (items, (0..rng.usize(..40)).map(|_| rng.u8(..)).collect())
}

#[derive(Clone)]
pub struct Model {
    pub namespace: String,
    pub events: BTreeMap<Key, Content>,
}

/// The answer to a read.
#[derive(Default)]
pub struct Seen {
    pub events: Vec<(Key, Content)>,
    pub rows: u32,
    pub blocks: u32,
}

impl Model {
    pub const SERIES: &str = "wide";

    pub fn new(namespace: &str) -> Self {
        Self { namespace: namespace.into(), events: BTreeMap::new() }
    }

    /// Stores `count` events spread over `times`, three at each instant.
    pub async fn load(client: &Client, namespace: &str, count: i64, times: Range<i64>) -> Self {
        let step = (times.end - times.start) / count;
        let event =
            |number: i64| ((times.start + number / 3 * 3 * step, number.to_string()), content(number as u64));
        let mut model = Self::new(namespace);
        let all = (0..count).map(event).collect::<Vec<_>>();
        for events in all.chunks(2_000) {
            model.write(client, events).await.unwrap();
        }
        model
    }

    /// The model takes a change only when it is acknowledged.
    pub async fn write(&mut self, client: &Client, events: &[(Key, Content)]) -> Result<()> {
        let mut batch = Batch::new();
        for ((time, id), (items, payload)) in events {
            batch.push(Self::SERIES, *time, id, items.iter().map(|(key, value)| (&**key, &**value)), payload);
        }
        client.write(&self.namespace, batch).await?;
        self.events.extend(events.iter().cloned());
        Ok(())
    }

    pub async fn delete(&mut self, client: &Client, key: &Key) -> Result<()> {
        let events = vec![EventKey { time: Some(timestamp(key.0)), id: key.1.clone() }];
        let namespace = self.namespace.clone();
        let series = Self::SERIES.into();
        client.events().delete(DeleteRequest { namespace, series, events, ..Default::default() }).await?;
        self.events.remove(key);
        Ok(())
    }

    /// The key of the `index`th oldest event.
    pub fn key(&self, index: usize) -> Key {
        self.events.keys().nth(index).unwrap().clone()
    }

    /// The whole series, oldest first.
    pub fn request(&self) -> ReadRequest {
        let namespace = self.namespace.clone();
        let series = Self::SERIES.into();
        ReadRequest { namespace, series, oldest_first: true, ..Default::default() }
    }

    /// Checks the whole series in both orders and both encodings. Returns the fewest blocks that a read used.
    pub async fn check(&self, client: &Client) -> u32 {
        let mut fewest = u32::MAX;
        for (oldest_first, encoding) in
            [true, false].into_iter().flat_map(|order| [(order, Encoding::Packed), (order, Encoding::Plain)])
        {
            let mut seen =
                Seen::scan(client, ReadRequest { oldest_first, ..self.request() }, encoding).await.unwrap();
            if !oldest_first {
                seen.events.reverse();
            }
            seen.assert_is(self.events.iter(), &format!("oldest first: {oldest_first}, {encoding:?}"));
            fewest = fewest.min(seen.blocks);
        }
        fewest
    }

    /// Checks until the server has noticed the split, and so has checked the blocks.
    pub async fn check_blocks(&self, client: &Client) {
        eventually("reads to use blocks", async || (self.check(client).await > 0).then_some(())).await;
    }
}

impl Seen {
    pub async fn scan(client: &Client, request: ReadRequest, encoding: Encoding) -> Result<Self> {
        let mut scan = client.scan_as(request, encoding).await?;
        let mut seen = Self::default();
        while let Some(page) = scan.next().await? {
            seen.add(&page);
        }
        Ok(seen)
    }

    pub fn add(&mut self, page: &unskew_client::Page) {
        let mut events = page.events();
        while let Some(event) = events.next().unwrap() {
            let items = event.items().map(|(key, value)| (key.into(), value.into())).collect();
            self.events.push(((event.time(), event.id().into()), (items, event.payload().into())));
        }
        self.rows += page.stats().rows;
        self.blocks += page.stats().blocks;
    }

    /// Fails at the first difference, so that the message stays short.
    #[track_caller]
    pub fn assert_is<'a>(&self, mut expected: impl Iterator<Item = (&'a Key, &'a Content)>, read: &str) {
        for (key, content) in &self.events {
            assert_eq!(
                Some((key, content)),
                expected.next(),
                "{read}: read on the left, written on the right"
            );
        }
        assert_eq!(expected.next(), None, "{read}: this event is missing");
    }
}
