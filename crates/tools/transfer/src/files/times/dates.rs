//! Dates as spreadsheets and people write them, spelt again as ISO 8601.

use std::sync::LazyLock;

use jiff::civil::Date;

use super::Basis;
use super::problem::{FORMS, Problem};

/// Their English names. jiff's own parser takes three letters or all, and people also write `Sept`.
static MONTHS: LazyLock<Vec<String>> = LazyLock::new(|| {
    (1..=12).map(|month| Date::constant(2000, month, 1).strftime("%B").to_string()).collect()
});

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum DateOrder {
    /// 31/01/2024
    Dmy,
    /// 01/31/2024
    Mdy,
    /// 24/01/31 or 20240131
    Ymd,
}

/// Of such as `3/4/2024 9:05 PM`, `2024/04/03`, `3-Apr-2024` or `April 3, 2024 21:05:00+02:00`.
pub(super) fn respell(text: &str, order: Option<DateOrder>) -> Result<(String, Basis), Problem> {
    let mut parts = [""; 3];
    let mut rest = text;
    for part in &mut parts {
        rest = rest.trim_start_matches(['/', '.', '-', ',', ' ']);
        (*part, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len()));
    }
    if text.starts_with(['/', '.', '-', ',']) {
        return Err(FORMS);
    }
    // In `2024-01-31-05:00`, what follows the date is an offset and no time of day.
    let after = rest.trim_start_matches(['/', '.', ',', ' ']);
    let is_offset = after.len() <= "-05:00".len() && !after.starts_with("- ");
    let rest = if is_offset { after } else { after.trim_start_matches(['-', ' ']) };
    let ([year, month, day], basis) = date(parts, order)?;
    let clock = if rest.is_empty() { String::new() } else { clock(rest).ok_or(FORMS)? };
    Ok((format!("{year:04}-{month:02}-{day:02}{clock}"), basis))
}

fn date(parts: [&str; 3], order: Option<DateOrder>) -> Result<([u16; 3], Basis), Problem> {
    let named = parts.map(month_named);
    let [Some(a), Some(b), Some(c)] = [0, 1, 2].map(|at| named[at].or(number(parts[at]))) else {
        return Err(FORMS);
    };
    let has_four_digits = |at: usize| parts[at].len() == 4 && named[at].is_none();
    let (order, basis) = match order {
        _ if has_four_digits(0) => (DateOrder::Ymd, Basis::Stated),
        _ if named[0].is_some() => (DateOrder::Mdy, Basis::Stated),
        _ if named[1].is_some() && has_four_digits(2) => (DateOrder::Dmy, Basis::Stated),
        Some(order) => (order, Basis::Stated),
        None if !has_four_digits(2) => {
            return Err("has no year of four digits; import it with --date-order dmy, mdy or ymd");
        }
        None if a == b => (DateOrder::Dmy, Basis::Stated),
        None if a > 12 => (DateOrder::Dmy, Basis::OnlyOrder),
        None if b > 12 => (DateOrder::Mdy, Basis::OnlyOrder),
        None => (DateOrder::Dmy, Basis::EitherOrder),
    };
    let [year, month, day] = order.places();
    let numbers = [a, b, c];
    if named[year].or(named[day]).is_some() || !(1..=12).contains(&numbers[month]) || numbers[day] > 31 {
        return Err("is no date; check it, and --date-order");
    }
    let century = match (parts[year].len(), numbers[year]) {
        (4, _) => 0,
        (2, ..69) => 2000,
        (2, _) => 1900,
        _ => return Err(FORMS),
    };
    Ok((
        [century + numbers[year], numbers[month], numbers[day]],
        if century == 0 { basis } else { Basis::Century },
    ))
}

impl DateOrder {
    /// Of the year, the month and the day.
    fn places(self) -> [usize; 3] {
        match self {
            Self::Dmy => [2, 1, 0],
            Self::Mdy => [2, 0, 1],
            Self::Ymd => [0, 1, 2],
        }
    }
}

/// Of `19` or `19th`.
fn number(word: &str) -> Option<u16> {
    ["st", "nd", "rd", "th"].iter().find_map(|ending| word.strip_suffix(ending)).unwrap_or(word).parse().ok()
}

fn month_named(word: &str) -> Option<u16> {
    let is_start = |name: &str| name.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
    (1..).zip(&*MONTHS).find(|(_, name)| word.len() >= 3 && is_start(name)).map(|(number, _)| number)
}

/// A time of day, with its `T`, on a clock of 24 hours.
fn clock(text: &str) -> Option<String> {
    let text = text.to_ascii_uppercase().replace(". M.", "M").replace(".M.", "M");
    // Oracle and Db2 write 22.39.38.543.
    let is_dotted = !text.split(['+', '-']).next()?.contains(':') && text.matches('.').count() >= 2;
    let text = if is_dotted { text.replacen('.', ":", 2) } else { text };
    let (hour, rest) = text.split_once(':').filter(|(hour, _)| !hour.starts_with('+'))?;
    let hour: u8 = hour.parse().ok()?;
    let half =
        [("AM", 0), ("PM", 12)].into_iter().find_map(|(mark, from)| Some((rest.split_once(mark)?, from)));
    match half {
        None => Some(format!("T{hour:02}:{rest}")),
        Some(((rest, zone), from)) => {
            (1..=12).contains(&hour).then(|| format!("T{:02}:{}{zone}", hour % 12 + from, rest.trim_end()))
        }
    }
}
