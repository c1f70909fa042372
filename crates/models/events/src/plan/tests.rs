use crate::plan::widths::{DAY, HOUR, SECOND};
use crate::plan::*;

const TARGET: f64 = (10 << 20) as f64;
const FREE: Constraints =
    Constraints { slice: None, bucket: None, lanes: None, target_bytes: 10 << 20, split_bytes: 10 << 20 };

fn known(series: f64, events_per_day: f64, skew: f64) -> Workload {
    Workload {
        series: Figure::exactly(series),
        events_per_day: Figure::exactly(events_per_day),
        event_bytes: Figure::exactly(200.0),
        skew: Some(Figure::exactly(skew)),
        ..Workload::default()
    }
}

fn planned(workload: &Workload) -> Plan {
    plan(workload, &FREE, 1).unwrap()
}

#[test]
fn the_p99_partition_lands_in_the_target_with_one_lane() {
    for (series, events_per_day, skew) in [(1e3, 1e7, 0.0), (1e4, 1e8, 0.9), (50.0, 1e8, 0.3)] {
        let Plan { layout, outlook, .. } = planned(&known(series, events_per_day, skew));
        assert!((TARGET / 5.0..=TARGET).contains(&outlook.p99_bytes.likely), "{layout:?} {outlook:?}");
        assert_eq!((layout.lanes, layout.slice % layout.bucket), (1, 0));
    }
}

#[test]
fn lanes_are_for_series_too_fast_for_the_narrowest_bucket() {
    let Plan { layout, outlook, .. } = planned(&known(2.0, 1e9, 0.0));
    assert!(layout.lanes >= 8 && outlook.p99_bytes.likely <= TARGET, "{layout:?}");
}

#[test]
fn doubt_costs_regret_and_a_seed_replays() {
    let sure = known(1e3, 1e8, 0.0);
    let unsure = Workload { events_per_day: Figure { low: 1e7, likely: 1e8, high: 1e10 }, ..sure.clone() };
    let for_sure = planned(&sure);
    let for_unsure = planned(&unsure);
    assert!(for_unsure.layout.bucket < for_sure.layout.bucket && for_unsure.regret > for_sure.regret);
    assert!(for_unsure.outlook.oversize_chance < 0.3);
    assert_eq!(planned(&unsure), for_unsure);
    assert_ne!(plan(&unsure, &FREE, 2).unwrap().outlook, for_unsure.outlook);
}

#[test]
fn a_short_retention_gets_short_slices_and_a_small_disk() {
    let kept = |days: f64| {
        planned(&Workload {
            retention_seconds: Some(Figure::exactly(days * 86_400.0)),
            ..known(1e3, 1e8, 0.0)
        })
    };
    let week = kept(7.0);
    let years = kept(800.0);
    assert!(week.layout.slice <= DAY && week.layout.slice < years.layout.slice);
    assert_eq!(years.outlook.disk_bytes.likely, 1e8 * 216.0 * 900.0 * 0.5 * 3.0);
    assert_eq!((week.outlook.nodes.likely, years.outlook.nodes.likely), (3.0, 30.0));
}

#[test]
fn what_is_given_is_kept_and_the_rest_fits_it() {
    let workload = known(1e4, 1e6, 1.5);
    let layout = plan(&workload, &Constraints { slice: Some(7 * HOUR), ..FREE }, 1).unwrap().layout;
    assert!(layout.slice == 7 * HOUR && layout.bucket <= 7 * HOUR);
    let wide = plan(&workload, &Constraints { bucket: Some(400 * DAY), lanes: Some(3), ..FREE }, 1).unwrap();
    assert_eq!(wide.layout, Layout { slice: 400 * DAY, bucket: 400 * DAY, lanes: 3 });
    assert!((0.01..0.05).contains(&wide.outlook.split_share.likely), "{wide:?}");
}

#[test]
fn bad_figures_are_named() {
    let error =
        |figure| plan(&Workload { series: figure, ..known(1.0, 1.0, 0.0) }, &FREE, 1).unwrap_err().message;
    assert_eq!(
        error(Figure { low: 9.0, likely: 5.0, high: 2.0 }),
        "workload.series: low, 9, is above high, 2"
    );
    assert_eq!(
        error(Figure { low: 1.0, likely: 5.0, high: 2.0 }),
        "workload.series: likely, 5, is above high, 2"
    );
    for (value, shown) in [(f64::NAN, "NaN"), (f64::INFINITY, "inf"), (-1.0, "-1"), (1e300, "1e300")] {
        let expected = format!("workload.series: {shown} is outside the limits of 1 to 1e12");
        assert_eq!(error(Figure::exactly(value)), expected);
    }
}

#[test]
fn the_extremes_give_finite_plans() {
    for (series, events_per_day, skew) in [(1.0, 1.0, 0.0), (1e12, 1.0, 4.0), (1.0, 1e13, 4.0)] {
        let constraints = Constraints { slice: Some(SECOND), target_bytes: 1_024, ..FREE };
        let text = format!("{:?}", plan(&known(series, events_per_day, skew), &constraints, 1).unwrap());
        assert!(!text.contains("NaN") && !text.contains("inf"), "{text}");
    }
}

#[test]
fn one_partition_in_a_hundred_lies_above_the_p99() {
    let sizes: Sizes = [(5.0, 99.0), (900.0, 1.0)].into_iter().collect();
    assert_eq!([0.0, 0.99, 0.995, 1.0].map(|share| sizes.quantile(share)), [5.0, 5.0, 900.0, 900.0]);
}
