//! The stamps that the rows of a batch are written with.

use std::sync::Arc;

use foldhash::HashMap;
use unskew_store::{Partition, Position, Row, RowStamps, Stamp, Store, Table};

use super::batch::Batch;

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
