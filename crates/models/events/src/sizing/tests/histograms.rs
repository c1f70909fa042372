//! What a sample finds, what it costs, and when it is taken and removed.

use std::sync::atomic::{AtomicUsize, Ordering};

use unskew_store::testing::{Intercepted, Kind, Verdict};

use super::*;
use crate::{Action, TunerMode};

fn untuned(slice: i64, bucket: i64) -> SettingsPatch {
    SettingsPatch { tuner_mode: Some(TunerMode::Off), ..settings(slice, bucket, 10 << 20) }
}

/// A second node, and the count of its reads of events.
async fn counted(fixture: &Fixture) -> (Events, Arc<AtomicUsize>) {
    let reads = Arc::new(AtomicUsize::new(0));
    let counter = reads.clone();
    let store = Intercepted::new(fixture.store.clone(), move |call| {
        let is_of_events = call.kind == Kind::Read && call.table_name().starts_with("events_");
        counter.fetch_add(is_of_events.into(), Ordering::Relaxed);
        async { Verdict::Pass }
    });
    (fixture.join(store).await, reads)
}

async fn stored_rows(fixture: &Fixture) -> Vec<Row> {
    let query = Query::new(&keys::sizing_table(), keys::histograms(NAME));
    Scan::new(fixture.store.clone(), query).collect().await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_bounded_sample_is_near_the_truth_and_finds_the_widest_series() {
    let fixture = Fixture::new(untuned(DAY, 6 * HOUR)).await;
    let (events, reads) = counted(&fixture).await;
    let mut all = zipf(12_000, 0.5, PAST, DAY, 50_000);
    all.extend((0..30_000).map(|index| (99_999, PAST + index * SECOND / 2)));
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    write(&events, 100, &all).await;
    fixture.wait(MINUTE).await;

    let histogram = fixture.report().await.slices.remove(0).histogram.unwrap();
    let truth = fixture.true_sizes().await;
    for (found, percent) in [(histogram.p50_bytes, 50), (histogram.p90_bytes, 90), (histogram.p99_bytes, 99)]
    {
        assert_within(2.0, found as f64, percentile(&truth, percent));
    }
    assert_eq!((&*histogram.widest[0].series, histogram.widest[0].bucket_start), ("s99999", PAST));
    assert_within(1.1, histogram.max_bytes as f64, 3e6);
    assert!(histogram.estimated_partitions > 0 && !histogram.extrapolated, "{histogram:?}");
    assert!(reads.load(Ordering::Relaxed) < 1_100);
    // The other node saw none of the writes.
    assert_eq!(fixture.sample(PAST).await.widest[0].series, "s99999");
}

#[tokio::test(start_paused = true)]
async fn the_split_registry_names_a_wide_series_that_no_writer_remembers() {
    let fixture = Fixture::new(untuned(DAY, DAY)).await;
    let writer = fixture.join(fixture.store.clone()).await;
    write(&writer, 100, &steady(11_000, PAST, DAY, 1)).await;
    write(&writer, 100, &Vec::from_iter((0..900).map(|index| (99_999, PAST + index)))).await;
    writer.shutdown().await;
    assert_eq!(fixture.sample(PAST).await.max_bytes, 100);
    fixture.events.control_splits(Action::Start, NAME, "s99999", None).await.unwrap();
    fixture.wait(MINUTE).await;
    assert_eq!(fixture.sample(PAST).await.max_bytes, 90_000);
}

#[tokio::test(start_paused = true)]
async fn an_unfinished_bucket_is_extrapolated_until_it_ends() {
    let fixture = Fixture::new(untuned(4 * MINUTE, 4 * MINUTE)).await;
    let start = fixture.align(4 * MINUTE).await;
    fixture.wait(MINUTE).await;
    fixture.write(&steady(3, start, MINUTE, 100)).await;
    let histogram = fixture.sample(start).await;
    assert!(histogram.extrapolated);
    assert_within(1.01, histogram.p50_bytes as f64, 40_000.0);
    fixture.wait(4 * MINUTE).await;
    let histogram = fixture.sample(start).await;
    assert_eq!(
        (histogram.extrapolated, histogram.p50_bytes, histogram.sampled_partitions),
        (false, 10_000, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn default_slices_are_left_alone_for_minutes_and_unchanged_ones_for_good() {
    let fixture = Fixture::new(SettingsPatch::default()).await;
    let (events, reads) = counted(&fixture).await;
    for slice in 0..2 {
        write(&events, 100, &steady(2, PAST + slice * 30 * DAY, DAY, 500)).await;
    }
    fixture.wait(9 * MINUTE).await;
    assert_eq!(reads.load(Ordering::Relaxed), 0);
    assert!(!fixture.store.tables().contains(&keys::sizing_table().name));
    fixture.wait(2 * MINUTE).await;
    assert_eq!(reads.load(Ordering::Relaxed), 4);
    fixture.wait(2 * HOUR).await;
    assert_eq!(reads.load(Ordering::Relaxed), 4);
}

#[tokio::test(start_paused = true)]
async fn stored_histograms_are_json_and_go_with_their_slices_and_their_namespace() {
    let fixture =
        Fixture::new(SettingsPatch { retention: Some(4 * MINUTE), ..untuned(MINUTE, MINUTE) }).await;
    for _ in 0..2 {
        let start = fixture.align(3 * MINUTE).await - MINUTE;
        fixture.write(&steady(1, start, MINUTE, 10)).await;
    }
    fixture.wait(10 * SECOND).await;
    let rows = stored_rows(&fixture).await;
    let json: serde_json::Value = serde_json::from_slice(&rows[1].value).unwrap();
    assert_eq!((rows.len(), json["version"].as_u64(), json["p99Bytes"].as_u64()), (2, Some(1), Some(1_000)));
    fixture.wait(2 * MINUTE).await;
    assert_eq!((stored_rows(&fixture).await, fixture.report().await.slices.len()), (rows[1..].to_vec(), 1));
    fixture.events.delete_namespace(NAME).await.unwrap();
    assert_eq!(stored_rows(&fixture).await, []);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_dies_while_sampling_holds_the_others_up_only_for_its_lease() {
    let fixture = Fixture::new(untuned(DAY, MINUTE)).await;
    let hanging = Intercepted::new(fixture.store.clone(), |call| async move {
        if call.kind == Kind::Partitions { std::future::pending().await } else { Verdict::Pass }
    });
    let dying = fixture.join(hanging).await;
    write(&dying, 100, &steady(1, PAST, DAY, 10)).await;
    fixture.wait(5 * SECOND).await;
    drop(dying);
    let began = fixture.env.now();
    assert!((50 * SECOND..MINUTE).contains(&(fixture.sample(PAST).await.sample_time - began)));
}

#[tokio::test(start_paused = true)]
async fn a_series_behind_deleted_rows_is_measured() {
    let fixture = Fixture::new(untuned(DAY, DAY)).await;
    fixture.write(&steady(2, PAST, DAY, 100)).await;
    let store = Intercepted::new(fixture.store.clone(), |call| {
        let is_of_series = call.partition.as_ref().is_some_and(|partition| &*partition.key == "s1");
        let is_wide =
            call.span.as_ref().is_some_and(|span| span.end.time.abs_diff(span.start.time) > HOUR as u64);
        let fails = call.table_name().starts_with("events_") && is_of_series && is_wide;
        async move { if fails { Verdict::tombstones() } else { Verdict::Pass } }
    });
    let report = fixture.join(store).await.sample(NAME, Some(PAST)).await.unwrap();
    let histogram = report.slices[0].histogram.as_ref().unwrap();
    assert_eq!(histogram.widest.iter().map(|wide| wide.bytes).collect::<Vec<_>>(), [10_000, 10_000]);
}
