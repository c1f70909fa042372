//! How much is left of a large partition.
//!
//! Counting its rows would cost the database as much as reading them. But the first clustering column is usually a time
//! or a counter, so its last value shows how far the reading has come.

use scylla::value::CqlValue;

use super::table::{Row, Source};
use crate::files::times::ids::ticks;
use crate::migrate::mapping::integer;
use crate::migrate::source::Role;

/// A partition with fewer rows does not hold up an import.
const LARGE_ROWS: u64 = 100;

/// The partition in which the last page ended.
pub struct Extent {
    key: Row,
    rows: u64,
    /// On the first clustering column: the first row that this run read, the latest, and the partition's last.
    first: Option<i128>,
    latest: Option<i128>,
    end: Option<i128>,
    has_asked: bool,
    fills_a_page: bool,
}

/// The rows that are left of the partition that is being read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Remainder {
    #[default]
    Few,
    About(u64),
    Unknown,
}

impl Extent {
    /// The extent after one more page.
    pub async fn after(known: Option<Self>, page: &[Row], source: &Source) -> Option<Self> {
        let Some(last) = page.last() else { return known };
        let width = source.schema.count(Role::Partition);
        let key = &last[..width];
        let place = |row: &Row| position(row[..source.schema.key().len()].get(width)?.as_ref()?);
        let run = &page[page.iter().rposition(|row| row[..width] != *key).map_or(0, |at| at + 1)..];
        let mut extent = known.filter(|known| known.key == key).unwrap_or_else(|| Self {
            key: key.into(),
            rows: 0,
            first: place(&run[0]),
            latest: None,
            end: None,
            has_asked: false,
            fills_a_page: false,
        });
        extent.rows += run.len() as u64;
        extent.latest = place(last);
        extent.fills_a_page = run.len() == page.len();
        if extent.is_large()
            && extent.first != extent.latest
            && !std::mem::replace(&mut extent.has_asked, true)
        {
            extent.end = source.end_of(key, extent.first < extent.latest).await.as_ref().and_then(position);
        }
        Some(extent)
    }

    fn is_large(&self) -> bool {
        self.rows >= LARGE_ROWS || (self.fills_a_page && self.rows > 1)
    }

    pub fn remainder(&self) -> Remainder {
        match (self.first, self.latest, self.end) {
            _ if !self.is_large() => Remainder::Few,
            (Some(first), Some(latest), Some(end)) => {
                let ratio = (end as f64 - latest as f64) / (latest as f64 - first as f64);
                if ratio.is_finite() {
                    Remainder::About((self.rows as f64 * ratio) as u64)
                } else {
                    Remainder::Unknown
                }
            }
            _ => Remainder::Unknown,
        }
    }
}

fn position(value: &CqlValue) -> Option<i128> {
    match value {
        CqlValue::Timestamp(time) => Some(time.0.into()),
        CqlValue::Date(date) => Some(date.0.into()),
        CqlValue::Time(time) => Some(time.0.into()),
        CqlValue::Timeuuid(id) => Some(ticks((*id).into()).into()),
        _ => integer(value),
    }
}
