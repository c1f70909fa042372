//! Protobuf's times and durations, at and past their ends, in settings, writes, reads and deletes.

use unskew_client::time::{self, Duration, Timestamp};
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::v1::{self, EventKey};
use unskew_client::{Batch, Client, Code};
use unskew_fuzz::{Rng, number, pick, seeds};

use super::Watched;

fn micros(rng: &mut Rng) -> i64 {
    let any = rng.i64(time::MIN_MICROS..time::MAX_MICROS);
    pick(rng, &[time::MIN_MICROS, time::MAX_MICROS, 0, any]) + rng.i64(-1..=1)
}

fn instant(rng: &mut Rng) -> Option<Timestamp> {
    let wild = Timestamp { seconds: number(rng) as i64, nanos: number(rng) as i32 };
    let tame = time::timestamp(micros(rng));
    pick(rng, &[None, None, Some(tame), Some(tame), Some(tame), Some(wild)])
}

fn duration(rng: &mut Rng) -> Option<Duration> {
    let large = number(rng) as i64;
    let wild = number(rng) as i32;
    let seconds = pick(rng, &[0, 1, 86_400, 315_576_000_000, i64::MAX, large]);
    let nanos = pick(rng, &[0, 0, 0, 1, 999_999_999, wild]);
    (rng.u8(..4) == 0).then_some(Duration { seconds, nanos })
}

#[track_caller]
fn is_taken<T>(outcome: Result<T, impl Into<unskew_client::Error>>) -> bool {
    let error = outcome.err().map(Into::into);
    assert!(error.as_ref().is_none_or(|error| error.code() == Code::InvalidArgument), "{error:?}");
    error.is_none()
}

async fn create(client: &Client, name: &str, rng: &mut Rng) -> bool {
    let [slice, bucket, retention, max_event_age, max_future_skew, time_budget, live_lag, purge_delay] =
        [(); 8].map(|()| duration(rng));
    let split = Some(v1::SplitSettings { live_lag, purge_delay, ..Default::default() });
    let settings = v1::EventsSettings {
        slice,
        bucket,
        retention,
        max_event_age,
        max_future_skew,
        time_budget,
        split,
        ..Default::default()
    };
    let request =
        v1::CreateNamespaceRequest { name: name.into(), kind: Some(Kind::Events(settings)), workload: None };
    is_taken(client.namespaces().create(request).await)
}

async fn exercise(client: &Client, namespace: &str, rng: &mut Rng) {
    let mut batch = Batch::new();
    batch.push("s", micros(rng), "a", [("k", "v")], b"");
    is_taken(client.write(namespace, batch).await);

    let key = |rng: &mut Rng| instant(rng).map(|time| EventKey { time: Some(time), id: "a".into() });
    let namespace = namespace.to_owned();
    let series = "s".to_owned();
    let start = instant(rng);
    let end = instant(rng);
    let read = v1::ReadRequest {
        namespace: namespace.clone(),
        series: series.clone(),
        start,
        end,
        ..Default::default()
    };
    let after = key(rng);
    let time_budget = duration(rng);
    let oldest_first = rng.bool();
    is_taken(client.events().read(v1::ReadRequest { after, time_budget, oldest_first, ..read }).await);

    let count = v1::AggregateRequest {
        namespace: namespace.clone(),
        series: series.clone(),
        end,
        ..Default::default()
    };
    is_taken(client.events().aggregate(v1::AggregateRequest { interval: duration(rng), ..count }).await);

    let range = Some(v1::TimeRange { start: instant(rng), end: instant(rng) });
    is_taken(
        client.events().delete(v1::DeleteRequest { namespace, series, range, ..Default::default() }).await,
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn any_time_or_duration_is_taken_or_refused_as_invalid() {
    let watched = Watched::start().await;
    let client = &watched.server.client;
    let before = watched.peak_kib();
    // On CQL each namespace is several new tables, which take seconds.
    for (index, seed) in seeds(if watched.is_embedded() { 20 } else { 2 }).enumerate() {
        let rng = &mut seed.rng();
        let name = format!("n{index}");
        while !create(client, &name, rng).await {}
        for _ in 0..8 {
            exercise(client, &name, rng).await;
        }
    }
    watched.check_unharmed(before);
}
