//! The stamps that the rows of a batch are written with.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use unskew_base::{Error, Result, micros};
use unskew_catalog::Backend;
use unskew_store::{Partition, Position, Row, RowStamps, Stamp, Store, Table};

use super::batch::Batch;

/// Well within the time for which Cassandra keeps the tombstones that such a write must lose to.
const OLDEST_AS_OF: Duration = Duration::from_secs(7 * 86_400);

/// Checks a stamp that the caller has chosen.
pub(crate) fn check_as_of(backend: &Backend, as_of: Stamp) -> Result<()> {
    let now = backend.stamper.stamp()?;
    if as_of > now || as_of.0 < now.0 - micros(OLDEST_AS_OF) {
        return Err(Error::invalid("asOf", "must lie in the last 7 days"));
    }
    Ok(())
}

pub(super) enum Stamps {
    /// The batch is one request.
    One(Stamp),
    /// It was gathered from several. By series and position.
    Each(HashMap<(Arc<str>, Position), Stamp>),
}

impl Stamps {
    /// Of two events with one identity the last counts, as it does in the batch.
    pub fn of_events(batch: &Batch, stamps: Vec<Stamp>) -> Self {
        let identities = batch.events.iter().map(|(series, row)| (series.clone(), row.position.clone()));
        Self::Each(identities.zip(stamps).collect())
    }

    /// Takes the rows out of `rows` that were queued before `time`.
    pub fn take_queued_before(&self, time: i64, series: &Arc<str>, rows: &mut Vec<Row>) -> Vec<Row> {
        let Self::Each(stamps) = self else { return Vec::new() };
        let is_before =
            |row: &mut Row| stamps.get(&(series.clone(), row.position.clone())) < Some(&Stamp(time));
        rows.extract_if(.., is_before).collect()
    }

    pub async fn write(
        &self,
        store: &dyn Store,
        table: &Table,
        rows: Vec<(Partition, Vec<Row>)>,
        backfill: bool,
    ) -> unskew_store::Result<()> {
        let lowered = |stamp: &Stamp| if backfill { stamp.backfill() } else { *stamp };
        match self {
            Self::One(stamp) => store.write(table, lowered(stamp), rows).await,
            Self::Each(stamps) => {
                let identities = rows
                    .iter()
                    .flat_map(|(at, rows)| rows.iter().map(|row| (at.key.clone(), row.position.clone())));
                let stamps = identities.filter_map(|identity| stamps.get(&identity)).map(lowered).collect();
                store.write_stamped(table, RowStamps::Each(stamps), rows).await
            }
        }
    }
}
