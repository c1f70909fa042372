//! Plans against what the product then stores.

use crate::plan::{Figure, Workload};

use super::*;

fn workload(series: usize, events_per_day: f64, event_bytes: usize, skew: f64) -> Workload {
    let around = |likely: f64| Figure { low: likely / 1.5, likely, high: likely * 1.5 };
    Workload {
        series: around(series as f64),
        events_per_day: around(events_per_day),
        event_bytes: around(event_bytes as f64),
        skew: Some(Figure::exactly(skew)),
        ..Workload::default()
    }
}

#[tokio::test(start_paused = true)]
async fn the_predicted_p99_partition_is_within_2x_of_the_stored_one() {
    let cases = [
        ("sensors", 40, 200_000.0, 60, 0.0, 64 << 10),
        ("chat", 3_000, 30_000.0, 300, 1.1, 64 << 10),
        ("sparse", 40_000, 4_000.0, 150, 0.6, 2 << 10),
    ];
    for (name, series, events_per_day, event_bytes, skew, target) in cases {
        let fixture = Fixture::empty().await;
        let workload = workload(series, events_per_day, event_bytes, skew);
        let settings = SettingsPatch { target_partition_bytes: Some(target), ..Default::default() };
        let plan = fixture.events.plan(workload.clone(), settings.clone(), 0).await.unwrap();
        fixture.events.create_planned_namespace(NAME, settings, workload).await.unwrap();
        assert_eq!(fixture.grid().await, (plan.layout.bucket, plan.layout.lanes));

        let length = 2 * plan.layout.bucket;
        let from = PAST - PAST % plan.layout.slice;
        let count = (events_per_day * length as f64 / DAY as f64) as usize;
        write(&fixture.events, event_bytes + ROW, &zipf(series, skew, from, length, count)).await;
        let predicted = plan.outlook.p99_bytes.likely;
        let stored = percentile(&fixture.true_sizes().await, 99);
        println!("{name}: {:?}, {count} events; p99 predicted {predicted:.0}, stored {stored}", plan.layout);
        assert_within(2.0, predicted, stored);
        assert!(stored <= target as f64);
    }
}

#[tokio::test(start_paused = true)]
async fn settings_win_over_the_plan_and_its_retention_deletes_nothing() {
    let fixture = Fixture::empty().await;
    let workload =
        Workload { retention_seconds: Some(Figure::exactly(86_400.0)), ..workload(100, 1e8, 200, 0.0) };
    let given = SettingsPatch { slice: Some(7 * DAY), lanes: Some(3), ..Default::default() };
    let namespace = fixture.events.create_planned_namespace(NAME, given, workload).await.unwrap();
    let settings = &namespace.settings;
    assert_eq!(
        (settings.slice, settings.bucket, settings.lanes, settings.retention),
        (7 * DAY, 2 * HOUR, 3, 0)
    );
}
