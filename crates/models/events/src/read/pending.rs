//! The events of a chunk that belong to the answer, while they wait for room in a page.

use std::collections::VecDeque;
use std::ops::Range;

use unskew_base::Result;
use unskew_block::{Block, Events};
use unskew_store::{Order, Position, Row, Span};

use super::chunk::{decoded, inside};
use super::filter::Filter;
use super::page::{Page, PageSink};
use crate::event::RowEvent;

/// At least one event.
pub(super) enum PendingEvents {
    Rows(VecDeque<Row>),
    WholeBlock(Block),
    /// Some neighbours in a block that is not decoded.
    Run(Block, Range<usize>),
    /// With the indexes of those to hand out.
    Decoded(Events, VecDeque<usize>),
}

impl PendingEvents {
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

    pub fn of_run(block: Block, clip: &Span) -> Result<Option<Self>> {
        let run = if clip.start.id.is_empty() && clip.end.id.is_empty() {
            let times = decoded(block.times())?;
            let first_from = |bound: &Position| times.partition_point(|time| *time < bound.time);
            first_from(&clip.start)..first_from(&clip.end)
        } else {
            inside(&decoded(block.decode_only(&[]))?, Some(clip))
        };
        Ok((!run.is_empty()).then_some(Self::Run(block, run)))
    }

    pub fn of_all(block: &Block, order: Order) -> Result<Option<Self>> {
        Self::of_indexes(block, (0..block.len()).collect(), order)
    }

    /// The columns that the filter does not name are decoded only if an event matches.
    pub fn of_matches(
        block: &Block,
        clip: Option<&Span>,
        filter: &Filter,
        order: Order,
    ) -> Result<Option<Self>> {
        let mut keys = Vec::new();
        filter.items(&mut keys);
        let some = decoded(block.decode_only(&keys))?;
        Self::of_indexes(
            block,
            inside(&some, clip).filter(|index| filter.matches(&some.get(*index))).collect(),
            order,
        )
    }

    fn of_indexes(block: &Block, mut indexes: Vec<usize>, order: Order) -> Result<Option<Self>> {
        if indexes.is_empty() {
            return Ok(None);
        }
        if order == Order::Descending {
            indexes.reverse();
        }
        Ok(Some(Self::Decoded(decoded(block.decode())?, indexes.into())))
    }

    /// The memory that it holds beyond that of its chunk.
    pub fn decoded_bytes(&self) -> usize {
        match self {
            Self::Decoded(events, indexes) => events.bytes() + indexes.capacity() * size_of::<usize>(),
            Self::Rows(_) | Self::WholeBlock(_) | Self::Run(..) => 0,
        }
    }

    /// Moves as many events into the page as it takes. Gives the position of the last, where that is known, and the
    /// rest.
    pub fn hand_out(
        self,
        page: &mut Page<'_, impl PageSink>,
        order: Order,
    ) -> Result<(Option<Position>, Option<Self>)> {
        Ok(match self {
            Self::WholeBlock(block) if block.len() as u64 > page.room => {
                let all = 0..block.len();
                (None, Some(Self::Run(block, all)))
            }
            Self::WholeBlock(block) if page.sink.takes_blocks() => {
                page.push_block(&block);
                (None, None)
            }
            Self::WholeBlock(block) => (None, Self::of_all(&block, order)?),
            Self::Run(block, run) => {
                let room = page.room;
                let wanted = split(run.clone(), usize::try_from(room).unwrap_or(usize::MAX), order).0;
                let last = push_part(page, &decoded(block.slice(wanted))?, order)?;
                let rest = split(run, (room - page.room) as usize, order).1;
                (last, (!rest.is_empty()).then_some(Self::Run(block, rest)))
            }
            Self::Rows(mut rows) => {
                let mut last = None;
                while let Some(row) = rows.pop_front_if(|_| !page.is_full()) {
                    page.push(&RowEvent::parse(&row)?);
                    last = Some(row.position);
                }
                (last, (!rows.is_empty()).then_some(Self::Rows(rows)))
            }
            Self::Decoded(events, mut indexes) => {
                let last = push_each(page, &events, &mut indexes).map(|index| position(&events, index));
                (last, (!indexes.is_empty()).then_some(Self::Decoded(events, indexes)))
            }
        })
    }
}

/// The first `count` of a run in this order, and the others.
fn split(Range { start, end }: Range<usize>, count: usize, order: Order) -> (Range<usize>, Range<usize>) {
    let count = count.min(end - start);
    match order {
        Order::Ascending => (start..start + count, start + count..end),
        Order::Descending => (end - count..end, start..end - count),
    }
}

/// Gives the position of the last of its events that the page took.
fn push_part(page: &mut Page<'_, impl PageSink>, part: &Block, order: Order) -> Result<Option<Position>> {
    if !page.sink.takes_blocks() {
        let all = PendingEvents::of_all(part, order)?;
        return all.map_or(Ok(None), |all| Ok(all.hand_out(page, order)?.0));
    }
    page.push_block(part);
    let keys = decoded(part.decode_only(&[]))?;
    let last = if order == Order::Ascending { (0..keys.len()).next_back() } else { (0..keys.len()).next() };
    Ok(last.map(|index| position(&keys, index)))
}

fn push_each(
    page: &mut Page<'_, impl PageSink>,
    events: &Events,
    indexes: &mut VecDeque<usize>,
) -> Option<usize> {
    let mut last = None;
    let is_much = page.room.min(indexes.len() as u64) > events.len() as u64 / 2;
    if is_much {
        page.sink.prepare(events);
    }
    while let Some(index) = indexes.pop_front_if(|_| !page.is_full()) {
        if is_much {
            page.push_prepared(events.get(index))
        } else {
            page.push(&events.get(index))
        }
        last = Some(index);
    }
    last
}

fn position(events: &Events, index: usize) -> Position {
    Position::new(events.get(index).time(), events.get(index).id().to_owned())
}
