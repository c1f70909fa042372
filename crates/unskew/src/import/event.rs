//! Turns a row into an event, checked against the server's limits so that a fault can name its line and column.

use std::borrow::Cow;
use std::cell::Cell;
use std::ops::Range;

use jiff::tz::TimeZone;
use unskew_events::limits;
use unskew_transfer::files::times::{self, DateOrder, Dst, Reading, Unit};
use unskew_transfer::files::{BadRow, Field, excerpt, find, key_part};
use xxhash_rust::xxh3::xxh3_64;

/// The years 1982 to 2064 as a spreadsheet counts them, in days. As Unix time they all lie on 1970-01-01.
const SPREADSHEET_DAYS: Range<i64> = 30_000..60_000;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Events")]
#[group(id = "events", requires_all = ["series", "time"])]
pub struct Columns {
    /// The column that names each event's series
    #[arg(long, value_name = "COLUMN", required = false)]
    pub series: String,
    /// The column of times: RFC 3339, a date, or Unix time
    #[arg(long, value_name = "COLUMN", required = false)]
    pub time: String,
    /// The column of ids. Of rows with the same series, time and id, the last stays [default: a hash of the row
    /// and its number, so that every row stays]
    #[arg(long, value_name = "COLUMN")]
    pub id: Option<String>,
    /// What Unix times count [default: by the size of each]
    #[arg(long, value_name = "UNIT")]
    pub time_unit: Option<Unit>,
    /// The zone of times that name none, such as Europe/Paris or -05:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true, value_parser = times::parse_zone)]
    time_zone: Option<TimeZone>,
    /// Which instant a time is that a change of the clocks repeats or skips [default: such a row is bad]
    #[arg(long, requires = "time_zone")]
    dst: Option<Dst>,
    /// The order of day, month and year in dates such as 03/04/2024
    #[arg(long, value_name = "ORDER")]
    date_order: Option<DateOrder>,
    /// An earlier time was too small for a spreadsheet's date, so the file does count seconds from 1970.
    #[arg(skip)]
    counts_from_zero: Cell<bool>,
}

/// Where the chosen columns are in a row.
pub struct ColumnIndexes {
    series: usize,
    time: usize,
    id: Option<usize>,
}

pub struct Event<'a> {
    pub series: &'a str,
    pub time: i64,
    pub id: Cow<'a, str>,
    /// In the order of their keys.
    pub items: Vec<Item<'a>>,
    /// Whether a key was put in lower case.
    pub is_lowered: bool,
}

type Item<'a> = (Cow<'a, str>, &'a str);

impl Columns {
    pub fn names(&self) -> Vec<&str> {
        [&self.series, &self.time].into_iter().chain(&self.id).map(String::as_str).collect()
    }

    pub fn has_calendar_flags(&self) -> bool {
        self.time_zone.is_some() || self.date_order.is_some()
    }

    /// Whether the flags say no more than an export does by itself.
    pub fn match_an_export(&self) -> bool {
        matches!(self.names()[..], ["series", "time"] | ["series", "time", "id"])
    }

    /// Flags in lower case, for columns that are not, show how the user thinks of the other columns too.
    fn wants_lower_case(&self, fields: &[Field<'_>], places: &ColumnIndexes) -> bool {
        let id = self.id.iter().zip(places.id);
        let mut chosen = [(&self.series, places.series), (&self.time, places.time)].into_iter().chain(id);
        chosen.clone().any(|(flag, place)| flag.trim() != fields[place].0)
            && chosen.all(|(flag, _)| !flag.contains(char::is_uppercase))
    }

    fn locate<'a>(&self, names: impl Iterator<Item = &'a str> + Clone) -> Result<ColumnIndexes, BadRow> {
        let find = |wanted: &str| find(wanted, names.clone());
        Ok(ColumnIndexes {
            series: find(&self.series)?,
            time: find(&self.time)?,
            id: self.id.as_deref().map(find).transpose()?,
        })
    }

    /// The event of a file's data row `number`, counted from 1.
    pub fn event<'a>(&self, fields: &'a [Field<'_>], number: u64) -> Result<Event<'a>, BadRow> {
        let places = self.locate(fields.iter().map(|field| &*field.0))?;
        let series = key_part(&fields[places.series], limits::SERIES_BYTES)?;
        let time = self.time(&fields[places.time])?;
        let mut items = items(fields, &places)?;
        let is_lowered = self.wants_lower_case(fields, &places) && lower_keys(&mut items);
        let id = match places.id {
            Some(place) => key_part(&fields[place], limits::ID_BYTES)?.into(),
            None => derived_id(number, series, time, &items).into(),
        };
        let event = Event { series, time, id, items, is_lowered };
        event.check_size()?;
        Ok(event)
    }

    fn time(&self, (column, text): &Field<'_>) -> Result<i64, BadRow> {
        let bad = |problem: &str| BadRow::in_column(column, format_args!("{} {problem}", excerpt(text)));
        let unit = self.time_unit;
        let order = self.date_order;
        let zone = self.time_zone.clone();
        let time = Reading { unit, order, zone, dst: self.dst }.parse(text).map_err(bad)?;
        let seconds = time / 1_000_000;
        self.counts_from_zero.update(|known| known || (0..SPREADSHEET_DAYS.start).contains(&seconds));
        let is_settled = self.time_unit.is_some() || self.counts_from_zero.get();
        if SPREADSHEET_DAYS.contains(&seconds) && !is_settled && !text.contains(['-', ':']) {
            return Err(bad(
                "may be a spreadsheet's date or Unix time; save it as a date, or pass --time-unit",
            ));
        }
        Ok(time)
    }

    #[cfg(test)]
    pub fn named(series: &str, time: &str, id: Option<&str>) -> Self {
        Self { series: series.into(), time: time.into(), id: id.map(Into::into), ..Self::default() }
    }
}

fn items<'a>(fields: &'a [Field<'_>], places: &ColumnIndexes) -> Result<Vec<Item<'a>>, BadRow> {
    let mut all: Vec<_> = fields.iter().map(|(name, value)| (&**name, &**value)).enumerate().collect();
    all.sort_unstable_by_key(|(_, (name, _))| *name);
    if let Some([(_, (name, _)), _]) = all.array_windows().find(|[(_, a), (_, b)]| a.0 == b.0) {
        return Err(BadRow::in_column(name, "occurs twice"));
    }
    let is_item = |place: usize| place != places.series && place != places.time && Some(place) != places.id;
    Ok(all
        .into_iter()
        .filter(|(place, _)| is_item(*place))
        .map(|(_, (key, value))| (key.into(), value))
        .collect())
}

/// Tells whether it changed any. Keys that differ in case alone stay as they are.
fn lower_keys(items: &mut Vec<Item<'_>>) -> bool {
    let mut lowered: Vec<Item> =
        items.iter().map(|(key, value)| (key.to_lowercase().into(), *value)).collect();
    lowered.sort_unstable();
    let changes = lowered != *items && lowered.array_windows().all(|[a, b]| a.0 != b.0);
    if changes {
        *items = lowered;
    }
    changes
}

impl Event<'_> {
    fn check_size(&self) -> Result<(), BadRow> {
        let count = self.items.len();
        let most = limits::ITEMS;
        if count > most {
            return Err(BadRow::new(format_args!("{count} items is past the limit of {most}")));
        }
        let bytes =
            self.id.len() + self.items.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        if bytes > limits::EVENT_BYTES {
            let largest = self.items.iter().max_by_key(|item| item.1.len()).map_or("", |item| &item.0);
            let problem =
                format_args!("the event's {bytes} bytes are past the limit of {}", limits::EVENT_BYTES);
            return Err(BadRow::in_column(largest, problem));
        }
        Ok(())
    }
}

/// The id of a row that has none. It is permanent: any change would make a repeated import store every row twice.
/// `docs/guides/files.md` states it.
fn derived_id(number: u64, series: &str, time: i64, items: &[Item<'_>]) -> String {
    let mut items: Vec<_> = items.iter().map(|(key, value)| (key.to_ascii_lowercase(), *value)).collect();
    items.sort_unstable();
    let mut bytes = Vec::with_capacity(256);
    bytes.extend(number.to_le_bytes());
    bytes.extend(time.to_le_bytes());
    for text in [series].into_iter().chain(items.iter().flat_map(|(key, value)| [key.as_str(), *value])) {
        let text: Cow<str> =
            if text.contains('\r') { text.replace("\r\n", "\n").into() } else { text.into() };
        bytes.extend((text.len() as u64).to_le_bytes());
        bytes.extend(text.as_bytes());
    }
    format!("{:016x}", xxh3_64(&bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(columns: &Columns, fields: &[(&str, &str)], number: u64) -> Result<String, String> {
        let fields: Vec<Field> = fields.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        columns.event(&fields, number).map(|event| event.id.into_owned()).map_err(|bad| bad.at(7))
    }

    #[test]
    fn the_derived_id_is_fixed_and_follows_the_content_and_the_number() {
        let columns = Columns::named("s", "t", None);
        let row = [("s", "a"), ("t", "1"), ("k", "x\ny"), ("b", "")];
        let respelt = [("b", ""), ("K", "x\r\ny"), ("T", "1970-01-01 00:00:01"), ("S", "a")];
        assert_eq!(id(&columns, &row, 1).unwrap(), "6eb62b22e8ed0906");
        assert_eq!(id(&columns, &respelt, 1), id(&columns, &row, 1));
        assert_ne!(id(&columns, &row, 2), id(&columns, &row, 1));
        assert_ne!(id(&columns, &row[..3], 1), id(&columns, &row, 1));
    }

    #[test]
    fn item_keys_follow_flags_in_lower_case_and_the_id_does_not_care() {
        let read = |series, time, names: [&str; 4]| {
            let fields = names.map(|name| (name.into(), "1".into()));
            let event = Columns::named(series, time, None).event(&fields, 1).unwrap();
            (Vec::from_iter(event.items.iter().map(|item| &*item.0)).join(" "), event.id.into_owned())
        };
        let (_, id) = read("s", "t", ["s", "t", "a", "userid"]);
        assert_eq!(read("s", "t", ["S", "T", "a", "USERID"]), ("a userid".into(), id.clone()));
        assert_eq!(read("s", "t", ["s", "t", "a", "userId"]), ("a userId".into(), id.clone()));
        assert_eq!(read("S", "T", ["S", "T", "a", "USERID"]), ("USERID a".into(), id));
        assert_eq!(read("s", "t", ["S", "T", "a", "A"]).0, "A a");
    }

    #[test]
    fn a_spreadsheets_date_is_refused_unless_the_file_counts_from_zero() {
        let columns = Columns::named("s", "t", None);
        let read = |time| id(&columns, &[("s", "a"), ("t", time)], 1);
        assert!(read("41395.416667").unwrap_err().contains("--time-unit"));
        assert!(read("1970-01-01 11:29:55").is_ok());
        assert!(read("5").is_ok() && read("41395").is_ok());
    }

    #[test]
    fn a_fault_names_its_column() {
        let columns = Columns::named("s", "t", Some("id"));
        let long = "x".repeat(513);
        let huge = "x".repeat(1_000_000);
        for (fields, fault) in [
            (&[("s", ""), ("t", "1"), ("id", "a")][..], "line 7, column \"s\": is empty"),
            (&[("s", "a"), ("t", "soon"), ("id", "a")], "line 7, column \"t\": \"soon\" is not a time"),
            (
                &[("s", "a"), ("t", "1"), ("id", &long)],
                "line 7, column \"id\": 513 bytes is past the limit of 512",
            ),
            (
                &[("s", "a"), ("t", "1"), ("id", "a"), ("k", &huge)],
                "line 7, column \"k\": the event's 1000002 bytes",
            ),
            (&[("s", "a"), ("t", "1"), ("id", "a"), ("t", "2")], "line 7, column \"t\": occurs twice"),
            (&[("s", "a"), ("t", "1"), ("ID", "a"), ("Id", "b")], "line 7: there is no column \"id\""),
        ] {
            let found = id(&columns, fields, 1).unwrap_err();
            assert!(found.starts_with(fault), "{found}");
        }
    }
}
