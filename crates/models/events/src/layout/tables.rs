//! Which table a new slice goes to.
//!
//! A table is the unit that retention drops, so it should span little time; and tables are costly, so there must be
//! few. A table spans an eighth of the retention, or a year where there is none, in whole slices. With no retention
//! all earlier history shares one table. So do all slices in the far future. At the limit, the nearest table grows.

use crate::limits;
use crate::namespace::{Body, DAY, TableGroup};

/// Returns the id of the table group for the slice at `start`, and records the slice in it.
pub(super) fn assign(body: &mut Body, start: i64, now: i64, new_id: i64) -> i64 {
    let end = start + body.settings.slice;
    let (from, until) = span_for(body, start, now);
    // The table of the far future must not go on to take the slices of the present.
    let fits = |group: &TableGroup| {
        (group.from..group.until).contains(&start) && (group.until <= until || until == i64::MAX)
            || (group.from..group.last_end).contains(&start) && group.until < i64::MAX
    };
    let distance = |group: &TableGroup| (!fits(group), group.last_end < end, group.last_end.abs_diff(end));
    let full = body.groups.len() >= limits::TABLES;
    // An older table may still hold rows of this span, from before it was dropped.
    let least_epoch = body.epoch_at(start);
    let epoch = body.latest_epoch();
    let open =
        body.groups.iter_mut().filter(|group| group.drop_after.is_none() && group.epoch >= least_epoch);
    match open.min_by_key(|group| distance(group)).filter(|group| full || fits(group)) {
        Some(group) => {
            group.last_end = group.last_end.max(end);
            group.id
        }
        None => {
            body.groups.push(TableGroup {
                id: new_id,
                from,
                until,
                last_end: end,
                epoch,
                ..Default::default()
            });
            new_id
        }
    }
}

fn span_for(body: &Body, start: i64, now: i64) -> (i64, i64) {
    let slice = body.settings.slice;
    let retention = body.settings.retention;
    let wanted = if retention == 0 { 360 * DAY } else { retention / 8 };
    let width = (wanted + slice - 1).div_euclid(slice).max(1) * slice;
    let aligned = |time: i64| time - time.rem_euclid(width);
    let present = aligned(now);
    if start >= present + 2 * width {
        (present + 2 * width, i64::MAX)
    } else if start < present && retention == 0 {
        (i64::MIN, present)
    } else {
        (aligned(start), aligned(start) + width)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Settings, SettingsPatch};

    const NOW: i64 = 20_800 * DAY;

    fn body(retention_days: i64) -> Body {
        let patch =
            SettingsPatch { slice: Some(DAY), retention: Some(retention_days * DAY), ..Default::default() };
        Body { settings: Settings::new(&patch).unwrap(), ..Body::default() }
    }

    fn assign_days(body: &mut Body, days: impl IntoIterator<Item = i64>) {
        for day in days {
            assign(body, day * DAY, NOW, day);
        }
    }

    #[test]
    fn twenty_years_and_stray_times_take_three_tables() {
        let mut body = body(0);
        assign_days(&mut body, (20_800 - 7_305..=20_800).chain([0, -700_000, 30_000, 2_900_000, 25_000]));
        assert_eq!(body.groups.len(), 3);
    }

    #[test]
    fn a_retention_of_twenty_years_takes_nine_tables() {
        let mut body = body(7_305);
        assign_days(&mut body, (20_800 - 7_305..=20_800).rev());
        assert_eq!(body.groups.len(), 9);
    }

    #[test]
    fn the_present_never_joins_the_table_of_the_far_future() {
        let mut body = body(8);
        let future = assign(&mut body, NOW + 1_000 * DAY, NOW, 1);
        assert_ne!(assign(&mut body, NOW + 5 * DAY, NOW + 5 * DAY, 2), future);
    }

    #[test]
    fn the_limit_holds_when_nothing_is_dropped() {
        let mut body = body(8);
        for day in 0..100 {
            let id = assign(&mut body, NOW + day * DAY, NOW + day * DAY, day);
            assert!(body.groups.iter().any(|group| group.id == id && group.last_end > NOW + day * DAY));
        }
        assert_eq!(body.groups.len(), limits::TABLES);
    }
}
