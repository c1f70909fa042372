//! The demo's events: requests to the customers of a web service, one of whom is far larger than the rest.

use anyhow::Result;
use fastrand::Rng;
use futures::{StreamExt, TryStreamExt, stream};
use unskew_client::{Batch, Client};

use crate::output;

pub const WIDE_SERIES: &str = "customer-1";
pub const ORDINARY_SERIES: u64 = 200;
/// 2023-11-19, where a bucket of the default width begins.
const START: i64 = 1_700_352_000_000_000;
/// Nine days, which stay inside that bucket.
const SPAN: u64 = 9 * 86_400_000_000;
const BATCH_EVENTS: u64 = 2_000;
const IN_FLIGHT: usize = 4;

const COUNTRIES: &[&str] = &["US", "IN", "BR", "DE", "JP", "GB", "NG", "FR", "MX", "KR"];
const DEVICES: &[&str] = &["android", "iphone", "desktop", "tablet", "television"];
const METHODS: &[&str] = &["GET", "GET", "GET", "POST", "PUT", "DELETE"];
const SECTIONS: &[&str] = &["products", "search", "cart", "orders", "reviews", "account"];
const STATUSES: &[&str] = &["200", "200", "200", "200", "304", "201", "404", "500"];

pub struct Workload {
    /// Each series and its number of events, the largest first.
    pub series: Vec<(String, u64)>,
}

impl Workload {
    pub fn new(wide_events: u64) -> Self {
        let ordinary = (1..=ORDINARY_SERIES)
            .map(|rank| (format!("customer-{}", rank + 1), wide_events.div_ceil(100 * rank)));
        Self { series: [(WIDE_SERIES.to_owned(), wide_events)].into_iter().chain(ordinary).collect() }
    }

    pub fn events(&self) -> u64 {
        self.series.iter().map(|series| series.1).sum()
    }

    pub async fn load(&self, client: &Client, namespace: &str) -> Result<()> {
        let bar = &output::progress_bar(Some(self.events()), "{wide_bar} {human_pos}/{human_len} events")?;
        let mut rng = Rng::with_seed(1);
        let parts = self.series.iter().flat_map(|(name, events)| {
            (0..*events).step_by(BATCH_EVENTS as usize).map(move |first| (name, *events, first))
        });
        let writes = parts.map(|(name, events, first)| {
            let mut batch = Batch::new();
            for number in first..events.min(first + BATCH_EVENTS) {
                let time = START + (SPAN / events * number + rng.u64(..SPAN / events)).cast_signed();
                push_request(&mut batch, &mut rng, name, time, number);
            }
            let length = batch.len() as u64;
            async move { client.write(namespace, batch).await.map(|()| bar.inc(length)) }
        });
        Ok(stream::iter(writes).buffer_unordered(IN_FLIGHT).try_collect().await?)
    }
}

fn push_request(batch: &mut Batch, rng: &mut Rng, series: &str, time: i64, number: u64) {
    let mut skewed = |below: usize| (rng.f64().powi(3) * below as f64) as usize;
    let user = skewed(50_000);
    let page = skewed(5_000);
    let bytes = 200 + skewed(90_000);
    let millis = 2 + skewed(900);
    let items = [
        ("country", COUNTRIES[user % COUNTRIES.len()]),
        ("device", DEVICES[user / 10 % DEVICES.len()]),
        ("duration_ms", &millis.to_string()),
        ("method", METHODS[skewed(METHODS.len())]),
        ("path", &format!("/{}/{page}", SECTIONS[page % SECTIONS.len()])),
        ("response_bytes", &bytes.to_string()),
        ("status", STATUSES[skewed(STATUSES.len())]),
        ("user", &format!("user-{user}")),
    ];
    batch.push(series, time, &number.to_string(), items, &[]);
}
