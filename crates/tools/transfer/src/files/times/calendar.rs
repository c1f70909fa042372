//! A date and a time of day, as standards, logs and chat services write them.
//!
//! ISO 8601 and RFC 2822 go straight to jiff. Any other text first loses its zone, which comes in many spellings and
//! places. What is left is a date for `dates`, or one of [`LAYOUTS`].

use jiff::civil::{DateTime, Time, Weekday};
use jiff::fmt::temporal::{DateTimeParser, Pieces};
use jiff::fmt::{rfc2822, strtime};
use jiff::tz::{Offset, TimeZone};

use super::problem::{FORMS, Problem};
use super::{Basis, DateOrder, dates};

const LAYOUTS: [&str; 4] = [
    // The access logs of Apache and nginx.
    "%d/%b/%Y:%H:%M:%S%.f",
    // C's asctime, which Twitter, git, date and Apache's error log follow.
    "%a %b %d %H:%M:%S%.f %Y",
    "%a %b %d %I:%M:%S %p %Y",
    // HTTP's older dates. The weekday confirms the century.
    "%A, %d-%b-%y %H:%M:%S",
];
/// RFC 2822 defines these. Anywhere else they are only abbreviations.
const MAIL_ZONES: [&str; 8] = ["EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"];
const ABBREVIATION: Problem =
    "names its zone by an abbreviation, which can mean several; save it with an offset, such as -05:00";
const NO_YEAR: Problem = "has no year; save it with one, as syslog does in the form of RFC 5424";

pub(super) struct Written {
    pub clock: DateTime,
    pub zone: Option<TimeZone>,
    pub basis: Basis,
}

/// What the words after the time of day say of the zone.
#[derive(Default)]
struct ZoneWords {
    offset: Option<Offset>,
    named: Option<TimeZone>,
    has_abbreviation: bool,
}

pub(super) fn read(text: &str, order: Option<DateOrder>) -> Result<Written, Problem> {
    if let Some(written) = iso(text).or_else(|| mail(text)) {
        return Ok(written);
    }
    let (rest, words) = without_zone(bare(text))?;
    let mut written = iso(&rest).map_or_else(|| spelt_out(&rest, order), Ok).or_else(|problem| {
        let has_no_year = || strtime::parse("%b %d %H:%M:%S%.f", &rest).is_ok();
        laid_out(&rest).ok_or_else(|| if has_no_year() { NO_YEAR } else { problem })
    })?;
    written.zone = match (written.zone, words.offset) {
        (Some(_), Some(_)) => return Err("names two zones"),
        (zone, offset) => zone.or(offset.map(TimeZone::fixed)).or(words.named),
    };
    if written.zone.is_none() && words.has_abbreviation {
        return Err(ABBREVIATION);
    }
    Ok(written)
}

fn iso(text: &str) -> Option<Written> {
    let pieces = Pieces::parse(text).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or(Time::midnight()));
    let zone = match pieces.to_numeric_offset() {
        Some(offset) => Some(TimeZone::fixed(offset)),
        None => pieces.to_time_zone().ok()?,
    };
    Some(Written { clock, zone, basis: Basis::Stated })
}

/// jiff takes a zone that it does not know for UTC, as the RFC says. That would be a guess.
fn mail(text: &str) -> Option<Written> {
    let zone = text.split_whitespace().nth(5)?;
    let is_known = zone.starts_with(['+', '-']) || zone == "GMT" || MAIL_ZONES.contains(&zone);
    let time = (is_known && text.get(3..4) == Some(",")).then(|| rfc2822::parse(text))?.ok()?;
    Some(Written { clock: time.datetime(), zone: Some(TimeZone::fixed(time.offset())), basis: Basis::Stated })
}

fn laid_out(text: &str) -> Option<Written> {
    let clock = LAYOUTS.iter().find_map(|layout| DateTime::strptime(layout, text).ok())?;
    // jiff would take a year of two digits as it stands.
    (clock.year() >= 1_000).then_some(Written { clock, zone: None, basis: Basis::Stated })
}

fn spelt_out(text: &str, order: Option<DateOrder>) -> Result<Written, Problem> {
    let named = text.split_once(' ').and_then(|(word, rest)| Some((weekday(word)?, rest)));
    let (respelt, basis) = dates::respell(named.map_or(text, |(_, rest)| rest), order)?;
    let written = Written { basis, ..iso(&respelt).ok_or(FORMS)? };
    match named {
        Some((day, _)) if day != written.clock.weekday() && basis != Basis::EitherOrder => {
            Err("names a weekday on which its date does not fall")
        }
        _ => Ok(written),
    }
}

fn weekday(word: &str) -> Option<Weekday> {
    ["%a", "%A"].iter().find_map(|layout| strtime::parse(layout, word.trim_end_matches(',')).ok()?.weekday())
}

/// Without the brackets of a log, and WhatsApp's marks of direction.
fn bare(text: &str) -> &str {
    let text = text.trim_matches(['\u{200e}', '\u{200f}']);
    text.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(text)
}

fn without_zone(text: &str) -> Result<(String, ZoneWords), Problem> {
    let comment = text.strip_suffix(')').and_then(|open| open.rsplit_once(" ("));
    let mut zone = ZoneWords { has_abbreviation: comment.is_some(), ..ZoneWords::default() };
    let mut kept = Vec::new();
    let mut is_past_clock = false;
    let text = comment.map_or(text, |(before, _)| before);
    // A last `UTC` or `GMT` needs no space before it.
    let end = text.strip_suffix("UTC").or(text.strip_suffix("GMT")).map_or(text.len(), str::len);
    for word in text[..end].split_whitespace().chain(text[end..].split_whitespace()) {
        let is_zone = (is_past_clock || is_utc(word)) && zone.take(word)?;
        if !is_zone && !matches!(word, "at" | "@") {
            kept.push(word);
        }
        is_past_clock |= has_clock(word, kept.len() == 1);
    }
    Ok((kept.join(" "), zone))
}

/// Of `22:39`, `20231119T223938` or `10.39.38`. A first word with dots is a date.
fn has_clock(word: &str, is_first: bool) -> bool {
    let after_t =
        word.split_once('T').is_some_and(|(_, rest)| rest.starts_with(|c: char| c.is_ascii_digit()));
    word.contains(':') || after_t || !is_first && word.matches('.').count() > 1
}

impl ZoneWords {
    /// Whether the word is about the zone.
    fn take(&mut self, word: &str) -> Result<bool, Problem> {
        if let Some(offset) = offset(word) {
            return if *self.offset.get_or_insert(offset) == offset {
                Ok(true)
            } else {
                Err("names two zones")
            };
        }
        match word {
            "BC" | "BCE" => return Err("lies outside the years 1 to 9999"),
            // Go adds its monotonic clock.
            _ if word.starts_with("m=") => {}
            _ if word.contains('/') => {
                self.named =
                    Some(TimeZone::get(word).map_err(|_| "names a zone that this system does not know")?);
            }
            // A shorter word, or one in lower case, may be PM in another language.
            _ if word.len() >= 3 && word.bytes().all(|byte| byte.is_ascii_uppercase()) => {
                self.has_abbreviation = true
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn is_utc(word: &str) -> bool {
    ["UTC", "GMT", "UT", "Z"].iter().any(|name| name.eq_ignore_ascii_case(word))
}

/// Of `UTC`, `+0100`, `GMT+01:00` or `UTC+1`.
fn offset(word: &str) -> Option<Offset> {
    if is_utc(word) {
        return Some(Offset::UTC);
    }
    let signed = word.strip_prefix("UTC").or(word.strip_prefix("GMT")).unwrap_or(word);
    let digits = signed.strip_prefix(['+', '-'])?;
    let zero = if digits.split(':').next()?.len() == 1 { "0" } else { "" };
    let padded = [&signed[..1], zero, digits].concat();
    DateTimeParser::new().parse_time_zone(padded).ok()?.to_fixed_offset().ok()
}
