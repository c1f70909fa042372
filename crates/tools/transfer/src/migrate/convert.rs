//! What becomes of rows, from a table or from its dump: events, or a count of why not.

use std::cell::RefCell;

use anyhow::{Result, bail};

use crate::batch::fitting;
use crate::migrate::collisions::{CollisionDetector, Earlier};
use crate::migrate::mapping::{Event, Mapping};
use crate::migrate::source::Row;
use crate::migrate::target::{Target, invalid_event};
use crate::migrate::{Observer, Tally};

/// Of the events in one write. A page of the table can be larger, when its rows suddenly grow.
const WRITE_BYTES: usize = 2 << 20;

/// A row, and the event that it becomes.
pub type Mapped = (Row, Event);

pub struct Converter<'a> {
    pub mapping: Mapping,
    pub observer: &'a dyn Observer,
    pub skip_bad_rows: bool,
    /// `None` where no two rows can give one event.
    collisions: Option<RefCell<CollisionDetector>>,
}

impl<'a> Converter<'a> {
    pub fn of_table(mapping: Mapping, skip_bad_rows: bool, observer: &'a dyn Observer) -> Self {
        let collisions = (!mapping.unused_key_columns().is_empty()).then(RefCell::default);
        Self { mapping, observer, skip_bad_rows, collisions }
    }

    /// Unlike a table, a file can hold one primary key twice.
    pub fn of_dump(mapping: Mapping, skip_bad_rows: bool, observer: &'a dyn Observer) -> Self {
        Self { mapping, observer, skip_bad_rows, collisions: Some(RefCell::default()) }
    }

    /// The events from the time `oldest` on, and a count of the rows that make none.
    pub fn map(&self, rows: Vec<Row>, oldest: i64) -> Result<(Vec<Mapped>, Tally)> {
        let mut mapped = Vec::with_capacity(rows.len());
        let mut tally = Tally::default();
        for row in rows {
            if self.mapping.is_static_only(&row) {
                tally.static_only += 1;
                continue;
            }
            match self.mapping.event(&row) {
                Ok(event) if event.key.time < oldest => tally.expired += 1,
                Ok(event) if self.is_duplicate(&row, &event)? => tally.duplicates += 1,
                Ok(event) => mapped.push((row, event)),
                Err(problem) => {
                    self.bad_row(&row, &problem)?;
                    tally.bad += 1;
                }
            }
        }
        Ok((mapped, tally))
    }

    pub async fn write(&self, target: &Target<'_>, mut page: Vec<Mapped>) -> Result<Tally> {
        let mut tally = Tally::default();
        while !page.is_empty() {
            let count = fitting(page.iter().map(|(_, event)| size(event)), WRITE_BYTES);
            let error = match target.backfill(page[..count].iter().map(|(_, event)| event)).await {
                Ok(deleted) => {
                    page.drain(..count);
                    tally.rows += (count as u64).saturating_sub(deleted);
                    tally.deleted += deleted;
                    continue;
                }
                Err(error) => error,
            };
            let Some(invalid) = invalid_event(&error).filter(|invalid| invalid.index < count) else {
                return Err(error);
            };
            self.bad_row(&page.remove(invalid.index).0, invalid.problem())?;
            tally.bad += 1;
        }
        Ok(tally)
    }

    /// Whether an earlier row gave an event of this identity. Unless the two rows are equal, this one is bad.
    fn is_duplicate(&self, row: &Row, event: &Event) -> Result<bool> {
        let Some(collisions) = &self.collisions else { return Ok(false) };
        let fingerprint = self.mapping.fingerprint(row, &event.content);
        let earlier = collisions.borrow_mut().earlier(event.key.hash(), fingerprint);
        if earlier == Some(Earlier::Different) {
            let advice = match &self.mapping.unused_key_columns()[..] {
                [] => "the dump holds this row twice, with different values".into(),
                unused => format!("add {} to --id or --series", unused.join(",")),
            };
            self.bad_row(row, &format!("another row has the same series, time and id; {advice}"))?;
        }
        Ok(earlier.is_some())
    }

    fn bad_row(&self, row: &Row, problem: &str) -> Result<()> {
        self.skip(&format!("the row ({}): {problem}", self.mapping.name_of(row)))
    }

    /// Reports a bad row where they may be skipped, and otherwise fails with it.
    pub fn skip(&self, fault: &str) -> Result<()> {
        if !self.skip_bad_rows {
            bail!("{fault} (--skip-bad-rows goes on without such rows)");
        }
        self.observer.note(&format!("skipped {fault}"));
        Ok(())
    }
}

fn size(event: &Event) -> usize {
    let items: usize = event.content.items.iter().map(|(name, value)| name.len() + value.len()).sum();
    event.key.series.len() + event.key.id.len() + items + event.content.payload.len()
}
