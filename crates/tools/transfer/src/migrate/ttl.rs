//! Rows that expire. Events have no TTL, so in a namespace without a retention they would outlive their rows.

use anyhow::{Result, bail};

use crate::migrate::mapping::Mapping;
use crate::migrate::source::{Page, Schema};

const UNITS: [(u64, &str); 4] = [(86_400, "d"), (3_600, "h"), (60, "m"), (1, "s")];

pub fn refuse_default(schema: &Schema, namespace: &str) -> Result<()> {
    match u64::try_from(schema.default_ttl_seconds) {
        Ok(seconds @ 1..) => {
            bail!("the table has a default TTL of {seconds} s, {}", advice(namespace, seconds))
        }
        _ => Ok(()),
    }
}

/// A retention counts from an event's time. The one that is named keeps each row of the page for as long as it lives.
pub fn refuse_rows(page: &Page, mapping: &Mapping, now: i64, namespace: &str) -> Result<()> {
    let lives = page.ttls.iter().filter_map(|&(at, left)| {
        let age = (now - mapping.time(&page.rows[at])?).max(0) / 1_000_000;
        Some((age as u64 + u64::from(left.unsigned_abs()), left, at))
    });
    let Some((life, left, at)) = lives.max() else { return Ok(()) };
    let row = mapping.name_of(&page.rows[at]);
    bail!("the row ({row}) has a TTL, which ends in {left} s, {}", advice(namespace, rounded(life)))
}

fn advice(namespace: &str, seconds: u64) -> String {
    let (size, unit) = UNITS.into_iter().find(|unit| seconds.is_multiple_of(unit.0)).unwrap_or((1, "s"));
    format!(
        "and the events would outlive their rows; create or update the namespace {namespace} with --retention {}{unit} to \
         match, or pass --ignore-ttl to keep them",
        seconds / size
    )
}

/// Up to a whole number of some unit. A row is written a little after its time, so a little is forgiven.
fn rounded(seconds: u64) -> u64 {
    let size = UNITS.into_iter().map(|unit| unit.0).find(|size| seconds >= 2 * size).unwrap_or(1);
    (seconds - size / 30).div_ceil(size).max(1) * size
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retention_is_a_round_one() {
        for (seconds, retention) in [(45, "45s"), (3_599, "1h"), (86_402, "1d"), (30 * 86_400 + 7_200, "31d")]
        {
            assert!(
                advice("n", rounded(seconds)).contains(&format!("--retention {retention} ")),
                "{seconds}"
            );
        }
    }
}
