//! The unit of a column of numbers, where no flag gives it.
//!
//! A number's length suggests a unit. That stands only if every number of the column suggests the same one, the times
//! are plausible, the column's name does not speak against it, and the numbers are not dates in disguise.

use std::ops::Range;

use jiff::civil::{Date, DateTime};

use super::{Unit, format};

const SECOND: i64 = 1_000_000;
/// Outside these years, another unit is at least as likely as the one that a number's length gives.
const YEARS_1900_TO_2099: Range<i64> = -2_208_988_800 * SECOND..4_102_444_800 * SECOND;
/// 2001-09-09. A number that reads as later than this would lie in the first weeks of 1970 in any finer unit.
const TEN_DIGITS: i64 = 1_000_000_000 * SECOND;
/// The years 1954 to 2064 as a spreadsheet counts them, in days. As Unix time they all lie on 1970-01-01.
const SPREADSHEET_DAYS: Range<i64> = 20_000..60_000;
const YEARS: Range<i16> = 1_900..2_100;
/// Dates that are written as one number, by its length, which a leading zero may have shortened.
const DISGUISES: [(Range<u32>, &[&str]); 5] = [
    (4..5, &["%Y"]),
    (5..7, &["%Y%m", "%y%m%d", "%d%m%y", "%m%d%y"]),
    (7..9, &["%d%m%Y", "%m%d%Y"]),
    (10..11, &["%Y%m%d%H"]),
    (12..13, &["%y%m%d%H%M%S"]),
];

#[derive(Default)]
pub(super) struct UnitGuess {
    /// Of the first number, and its line.
    first: Option<(Unit, u64)>,
    has_early_time: bool,
    /// The length of the first number that may be a date, and what to say about it.
    disguise: Option<(u32, String)>,
    /// The length of the shortest number that is no date.
    shortest_count: Option<u32>,
}

impl UnitGuess {
    /// Takes a number that gave `micros` in `unit`. `placed` puts its line and text before a problem.
    pub fn add(
        &mut self,
        column: &str,
        micros: i64,
        unit: Unit,
        line: u64,
        placed: impl Fn(&str) -> String,
    ) -> Result<(), String> {
        self.check(column, micros, unit, line).map_err(|problem| placed(&problem))?;
        self.has_early_time |= micros < TEN_DIGITS;
        let number = micros * 1_000 / unit.nanoseconds();
        let length = number.checked_ilog10().map(|power| power + 1);
        let Some(length) = length.filter(|length| self.shortest_count.is_none_or(|known| known > *length))
        else {
            return Ok(());
        };
        match disguise(number, length) {
            Some(problem) => drop(self.disguise.get_or_insert_with(|| (length, placed(problem)))),
            None => self.shortest_count = Some(length),
        }
        Ok(())
    }

    pub fn is_unsettled(&self) -> bool {
        self.has_early_time || self.doubt().is_some()
    }

    /// What remains in doubt if no more numbers come. A number that looks like a date does so by chance, if one that is
    /// no longer does not.
    pub fn doubt(&self) -> Option<&str> {
        let (length, problem) = self.disguise.as_ref()?;
        self.shortest_count.is_none_or(|shortest| shortest > *length).then_some(problem)
    }

    fn check(&mut self, column: &str, micros: i64, unit: Unit, line: u64) -> Result<(), String> {
        if self.first.is_none() {
            check_name(column, unit)?;
        }
        let (first, first_line) = *self.first.get_or_insert((unit, line));
        let name = unit.name();
        if first != unit {
            return Err(format!(
                "has the length of {name}, and line {first_line} that of {}; a file has one unit, so pass --time-unit",
                first.name()
            ));
        }
        // Numbers of 18 digits are more often snowflakes, or the ticks of .NET or Windows, than nanoseconds.
        if !YEARS_1900_TO_2099.contains(&micros) || unit == Unit::Ns && micros < TEN_DIGITS {
            return Err(format!(
                "would be {} in {name}, and may count something else; pass --time-unit, or --snowflake-epoch for ids",
                format(micros)
            ));
        }
        Ok(())
    }
}

/// The problem with a number that may be a date.
fn disguise(number: i64, length: u32) -> Option<&'static str> {
    if SPREADSHEET_DAYS.contains(&number) {
        return Some("may be a spreadsheet's date or Unix time; save it as a date, or pass --time-unit");
    }
    let (lengths, layouts) = DISGUISES.iter().find(|(lengths, _)| lengths.contains(&length))?;
    let digits = format!("{number:0width$}", width = lengths.end as usize - 1);
    let date = |layout: &str| match layout {
        "%Y" => Date::strptime("%Y%m%d", format!("{digits}0101")).ok(),
        "%Y%m" => Date::strptime("%Y%m%d", format!("{digits}01")).ok(),
        _ => DateTime::strptime(layout, &digits).ok().map(Date::from),
    };
    let is_date = layouts.iter().any(|layout| date(layout).is_some_and(|date| YEARS.contains(&date.year())));
    is_date.then_some("may be a date or Unix time; save it as a date such as 2024-01-31, or pass --time-unit")
}

/// Refuses a unit that the column's name speaks against.
fn check_name(column: &str, unit: Unit) -> Result<(), String> {
    let words = words(column);
    // Snowflakes have the length of nanoseconds. Then `messageid` is enough, and so is a column with no name.
    let is_long = unit == Unit::Ns;
    let is_id = |word: &String| matches!(&**word, "id" | "snowflake") || is_long && word.ends_with("id");
    if words.iter().any(is_id) || is_long && words.is_empty() {
        return Err("may be an id or Unix time; pass --snowflake-epoch discord, twitter or a time for snowflake ids, \
                    or --time-unit for Unix time"
            .into());
    }
    match words.iter().rev().find_map(|word| unit_named(word)) {
        Some(named) if named != unit => Err(format!(
            "has the length of {}, and the column's name says {}; pass --time-unit",
            unit.name(),
            named.name()
        )),
        _ => Ok(()),
    }
}

/// In lower case. `messageId` and `MESSAGE_ID` both have two.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in [' '].into_iter().chain(name.chars()).zip(name.chars()) {
        if before.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced
        .split(|letter: char| !letter.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

fn unit_named(word: &str) -> Option<Unit> {
    match word {
        "sec" | "secs" | "seconds" => Some(Unit::S),
        "ms" | "msec" | "millis" | "milliseconds" => Some(Unit::Ms),
        "us" | "usec" | "micros" | "microseconds" => Some(Unit::Us),
        "ns" | "nsec" | "nanos" | "nanoseconds" => Some(Unit::Ns),
        _ => None,
    }
}
