//! The time column of one file.
//!
//! Each value is read by itself and the flags alone, so any part of a file gives the times that the whole does. The
//! other values can only cast doubt on that reading, and doubt stops the import. It can arise in the last row, so while
//! a column [is unsettled](TimeColumn::is_unsettled), its times must not be stored before [`TimeColumn::finish`].

use std::fmt;

use super::guess::UnitGuess;
use super::ids::TimedId;
use super::problem::DAY_OR_MONTH;
use super::{Basis, Reading, in_range};
use crate::files::{BadRow, Field, excerpt};

/// How far ahead a year of two digits may lie before it may as well be of the century before.
const TEN_YEARS: i64 = 3_653 * 86_400 * 1_000_000;

/// Why a file's times cannot be trusted. Skipping the row would not help.
#[derive(Debug)]
pub struct Doubt(String);

#[derive(Debug, PartialEq)]
pub struct Moment {
    pub micros: i64,
    /// The id that the time was taken from.
    pub id: Option<TimedId>,
}

pub struct TimeColumn {
    reading: Reading,
    snowflake_epoch: Option<i64>,
    now: i64,
    unit: UnitGuess,
    /// Whether a date was read that fits only one order of day and month.
    has_shown_order: bool,
    /// About the first date that fits either order.
    either_order: Option<String>,
}

impl TimeColumn {
    /// `snowflake_epoch` and `now` are in microseconds since 1970.
    pub fn new(reading: Reading, snowflake_epoch: Option<i64>, now: i64) -> Self {
        let unit = UnitGuess::default();
        Self { reading, snowflake_epoch, now, unit, has_shown_order: false, either_order: None }
    }

    /// Whether a later row could show that a time so far is wrong.
    pub fn is_unsettled(&self) -> bool {
        self.unit.is_unsettled()
    }

    pub fn read(&mut self, (column, text): &Field<'_>, line: u64) -> Result<Result<Moment, BadRow>, Doubt> {
        let bad = |problem: &str| BadRow::in_column(column, format_args!("{} {problem}", excerpt(text)));
        let placed = |problem: &str| bad(problem).at(line);
        if let Some(found) = TimedId::parse(text.trim(), self.snowflake_epoch).transpose() {
            let moment =
                found.and_then(|(id, micros)| Ok(Moment { micros: in_range(micros)?, id: Some(id) }));
            return Ok(moment.map_err(bad));
        }
        let (micros, basis) = match self.reading.read(text) {
            Ok(read) => read,
            Err(problem) => return Ok(Err(bad(problem))),
        };
        match basis {
            Basis::Length(unit) => self.unit.add(column, micros, unit, line, placed).map_err(Doubt)?,
            Basis::OnlyOrder => self.has_shown_order = true,
            Basis::EitherOrder => drop(self.either_order.get_or_insert_with(|| placed(DAY_OR_MONTH))),
            Basis::Century if micros > self.now + TEN_YEARS => {
                return Ok(Err(bad("may be of this century or the last; save the year with four digits")));
            }
            Basis::Century | Basis::Stated => {}
        }
        match &self.either_order {
            // A stray date is a bad row. In a file of such dates, skipping would drop twelve days of every month.
            Some(problem) if self.has_shown_order => Err(Doubt(problem.clone())),
            _ if basis == Basis::EitherOrder => Ok(Err(bad(DAY_OR_MONTH))),
            _ => Ok(Ok(Moment { micros, id: None })),
        }
    }

    /// To be called after the last row.
    pub fn finish(&self) -> Result<(), Doubt> {
        self.unit.doubt().map_or(Ok(()), |problem| Err(Doubt(problem.into())))
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Doubt {}
