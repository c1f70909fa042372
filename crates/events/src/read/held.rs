//! The events of a chunk that belong to the answer, while they wait for room in a page.

use std::collections::VecDeque;

use unskew_base::Result;
use unskew_block::{Block, Events};
use unskew_store::{Order, Row, Span};

use super::Filter;
use super::chunk::{decoded, inside};
use crate::event::RowEvent;

/// At least one event.
pub(super) enum Held {
    Rows(VecDeque<Row>),
    WholeBlock(Block),
    /// With the indexes of those to hand out.
    Decoded(Events, VecDeque<usize>),
}

impl Held {
    pub fn of_rows(mut rows: Vec<Row>, filter: Option<&Filter>) -> Result<Option<Self>> {
        if let Some(filter) = filter {
            let matches = rows
                .iter()
                .map(|row| Ok(filter.matches(&RowEvent::parse(row)?)))
                .collect::<Result<Vec<_>>>()?;
            let mut matches = matches.into_iter();
            rows.retain(|_| matches.next() == Some(true));
        }
        Ok((!rows.is_empty()).then(|| Self::Rows(rows.into())))
    }

    /// With a filter, the other columns are decoded only if an event matches.
    pub fn of_block(
        block: &Block,
        clip: Option<&Span>,
        filter: Option<&Filter>,
        order: Order,
    ) -> Result<Option<Self>> {
        let (events, mut indexes) = match filter {
            None => {
                let events = decoded(block.decode())?;
                let indexes: Vec<_> = inside(&events, clip).collect();
                (Some(events), indexes)
            }
            Some(filter) => {
                let mut keys = Vec::new();
                filter.items(&mut keys);
                let some = decoded(block.decode_only(&keys))?;
                (None, inside(&some, clip).filter(|index| filter.matches(&some.get(*index))).collect())
            }
        };
        if indexes.is_empty() {
            return Ok(None);
        }
        if order == Order::Descending {
            indexes.reverse();
        }
        Ok(Some(Self::Decoded(events.map_or_else(|| decoded(block.decode()), Ok)?, indexes.into())))
    }
}
