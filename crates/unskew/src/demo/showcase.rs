//! What `--keep` adds, so that each view of the dashboard has something to show: sensors whose traffic outgrows their
//! buckets, records, sets, and light, skewed requests to all of them.

use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use futures::future::join_all;
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Batch, Condition, RecordKey, time, v1};

use super::Demo;
use super::workload::ORDINARY_SERIES;
use crate::output;
use crate::remote::answer;

const DAY: i64 = 86_400_000_000;
/// The readings of the busiest sensor on each of the last days. The leap makes the tuner narrow the buckets.
const DAILY_READINGS: [u32; 7] = [90, 110, 130, 480, 520, 500, 560];
const TARGET_PARTITION_BYTES: u64 = 16 << 10;
const SENSORS: u32 = 24;
const USERS: u32 = 40;
const POSTS: u32 = 12;
const CALLERS: u64 = 4;
const PAUSE: Duration = Duration::from_millis(25);

pub struct Showcase<'a> {
    demo: &'a Demo,
    sensors: String,
    profiles: String,
    likes: String,
}

impl<'a> Showcase<'a> {
    pub async fn load(demo: &'a Demo) -> Result<Self> {
        let day = Some(time::duration(Duration::from_secs(86_400)));
        let target_partition_bytes = Some(TARGET_PARTITION_BYTES);
        let daily =
            v1::EventsSettings { slice: day, bucket: day, target_partition_bytes, ..Default::default() };
        let showcase = Self {
            demo,
            sensors: demo.create("sensors", Kind::Events(daily)).await?,
            profiles: demo.create("profiles", Kind::Records(Default::default())).await?,
            likes: demo.create("likes", Kind::Sets(Default::default())).await?,
        };
        showcase.load_sensors().await?;
        showcase.load_users().await?;
        showcase.sample(&demo.namespace, None).await?;
        Ok(showcase)
    }

    /// Each day is sampled before the next is written, as it would be had the days really passed.
    async fn load_sensors(&self) -> Result<()> {
        let mut rng = Rng::with_seed(2);
        let today = self.demo.env.now() / DAY;
        for (day, busiest) in (today - DAILY_READINGS.len() as i64..).zip(DAILY_READINGS) {
            let mut batch = Batch::new();
            for sensor in 1..=SENSORS {
                for _ in 0..(f64::from(busiest) / f64::from(sensor).powf(0.6)) as u32 {
                    let time = day * DAY + rng.i64(0..DAY);
                    push_reading(&mut batch, &mut rng, sensor, time);
                }
            }
            self.demo.client.write(&self.sensors, batch).await?;
            self.sample(&self.sensors, Some(day * DAY)).await?;
        }
        Ok(())
    }

    async fn load_users(&self) -> Result<()> {
        let client = &self.demo.client;
        let user = |number| format!("user-{number}");
        for name in (1..=USERS).map(user) {
            client
                .put_record(self.profile(&name), format!(r#"{{"name": "{name}"}}"#), Condition::None)
                .await?;
        }
        for post in 1..=POSTS {
            let key = format!("post-{post}");
            let members = (1..=USERS / post).map(user).collect();
            answer(
                client.sets().add(v1::ChangeSetRequest { namespace: self.likes.clone(), key, members }).await,
            )?;
        }
        Ok(())
    }

    async fn sample(&self, namespace: &str, at: Option<i64>) -> Result<()> {
        let request = v1::SampleRequest { namespace: namespace.into(), time: at.map(time::timestamp) };
        answer(self.demo.client.sizing().sample(request).await)?;
        Ok(())
    }

    fn profile<'k>(&'k self, key: &'k str) -> RecordKey<'k> {
        RecordKey { namespace: &self.profiles, group: "", key }
    }

    /// Sends requests until it is dropped.
    pub async fn traffic(&self) {
        join_all((0..CALLERS).map(|seed| self.caller(Rng::with_seed(seed)))).await;
    }

    /// A visitor may block a series or delete a namespace, so a failure does not end the demo.
    async fn caller(&self, mut rng: Rng) {
        let mut warned = false;
        loop {
            if let Err(error) = self.request(&mut rng).await
                && !std::mem::replace(&mut warned, true)
            {
                output::note(format_args!("warning: a request failed: {}", output::describe(&error)));
            }
            self.demo.env.sleep(PAUSE.mul_f64(2.0 * rng.f64())).await;
        }
    }

    async fn request(&self, rng: &mut Rng) -> Result<()> {
        let client = &self.demo.client;
        // The tenth key is asked for about a tenth as often as the first.
        let position = rng.f64();
        let among = |keys: u32| f64::from(keys).powf(position) as u32;
        match rng.u32(..20) {
            0 => {
                let mut batch = Batch::new();
                push_reading(&mut batch, rng, among(SENSORS), self.demo.env.now());
                client.write(&self.sensors, batch).await?;
            }
            1..=2 => self.read(&self.sensors, format!("sensor-{}", among(SENSORS))).await?,
            3..=10 => {
                self.read(&self.demo.namespace, format!("customer-{}", among(ORDINARY_SERIES as u32))).await?
            }
            11..=16 => drop(client.get_record(self.profile(&format!("user-{}", among(USERS)))).await?),
            _ => {
                let request =
                    v1::SetRequest { namespace: self.likes.clone(), key: format!("post-{}", among(POSTS)) };
                answer(client.sets().count(request).await)?;
            }
        }
        Ok(())
    }

    async fn read(&self, namespace: &str, series: String) -> Result<()> {
        let request =
            v1::ReadRequest { namespace: namespace.into(), series, limit: 20, ..Default::default() };
        self.demo.client.read(request).await?;
        Ok(())
    }
}

fn push_reading(batch: &mut Batch, rng: &mut Rng, sensor: u32, time: i64) {
    let celsius = format!("{:.1}", 18.0 + 6.0 * rng.f64());
    let humidity = rng.u32(35..60).to_string();
    let items = [("celsius", celsius.as_str()), ("humidity", &humidity), ("site", "north-warehouse")];
    batch.push(&format!("sensor-{sensor}"), time, &format!("{:08x}", rng.u32(..)), items, &[]);
}
