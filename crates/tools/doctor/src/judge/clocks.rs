//! The clocks. Servers go by the median of the database's, so each clock is judged by its distance from that.

use std::ops::RangeInclusive;

use unskew_base::micros;
use unskew_store::MAX_CLOCK_ERROR;

use super::or_ok;
use crate::Finding;
use crate::facts::Facts;

const SYNCHRONISE: &str = "Run NTP or chrony on the database's nodes and on unskew's.";

pub fn clocks(facts: &Facts) -> Vec<Finding> {
    let mut problems = Vec::new();
    let mut clocks = Vec::new();
    for (node, report) in facts.reports() {
        match &report.clock {
            Ok(ahead) => clocks.push((node, ahead.clone())),
            Err(cause) => {
                problems.push(Finding::unchecked("clocks", format!("{node}: {cause}"), SYNCHRONISE))
            }
        }
    }
    let mut middles: Vec<_> = clocks.iter().map(|(_, ahead)| ahead.start().midpoint(*ahead.end())).collect();
    middles.sort_unstable();
    let Some(&median) = middles.get(middles.len() / 2) else { return problems };
    let from_median = |ahead: RangeInclusive<i64>| ahead.start() - median..=ahead.end() - median;
    let mut furthest = median.abs();
    for (node, ahead) in clocks {
        let ahead = from_median(ahead);
        furthest = furthest.max(most(&ahead));
        problems.extend(judge(node, &ahead, true));
    }
    problems.extend(judge("this machine", &from_median(0..=0), false));
    or_ok(
        problems,
        Finding::ok("clocks", format!("within {} ms of the database's time", furthest / 1_000 + 1)),
    )
}

/// It takes the end of the range that is nearer to agreement.
fn judge(clock: &str, ahead: &RangeInclusive<i64>, is_of_database: bool) -> Option<Finding> {
    let limit = micros(MAX_CLOCK_ERROR);
    let least = *ahead.start().max(&-ahead.end());
    let side = if *ahead.start() > 0 { "ahead of" } else { "behind" };
    let message = format!("{clock} is {} ms {side} the database's time", least / 1_000);
    if least > limit && is_of_database {
        let message = format!("{message}; with one more node off or down, servers may refuse changes");
        Some(Finding::fault("clocks", message, SYNCHRONISE))
    } else if least > limit * 2 / 5 {
        Some(Finding::warning("clocks", message, SYNCHRONISE))
    } else if most(ahead) > limit {
        let cause = format!("{clock} answers too slowly to time its clock");
        Some(Finding::unchecked("clocks", cause, "Run this again, from a machine near that node."))
    } else {
        None
    }
}

fn most(ahead: &RangeInclusive<i64>) -> i64 {
    ahead.start().abs().max(ahead.end().abs())
}
