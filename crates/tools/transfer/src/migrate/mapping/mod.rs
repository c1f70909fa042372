//! Turns a row into an event, checked against the server's limits so that a fault can name its row and column.

mod key;
#[cfg(test)]
mod tests;
mod text;
mod time;

use std::hash::{DefaultHasher, Hash, Hasher};

use anyhow::{Result, bail};
use scylla::value::CqlValue;
use serde_json::json;
use unskew_cql::{Native, Type};
use unskew_events::limits;
use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::key::integer;
pub use self::text::{EPOCH_DAY, text};
pub use self::time::Numbers;
use self::time::{Clock, ParseTime};
use crate::migrate::source::{Role, Row, Schema};
use crate::migrate::values;

/// The mapping as the user gave it. `series`, `id` and `omit` are lists, separated by commas.
pub struct Columns<'a> {
    pub series: &'a str,
    pub time: &'a str,
    /// By default, what `series` leaves of the primary key.
    pub id: Option<&'a str>,
    pub payload: Option<&'a str>,
    pub omit: Option<&'a str>,
    pub numbers: Option<Numbers>,
    /// For a time column of text.
    pub parse_time: ParseTime,
}

/// Columns are named by their place in a row.
pub struct Mapping {
    schema: Schema,
    series: Vec<usize>,
    time: usize,
    clock: Clock,
    id: Vec<usize>,
    /// In the order of their names.
    items: Vec<usize>,
    payload: Option<usize>,
    /// Columns of the primary key that have no part in the identity.
    unused: Vec<usize>,
}

/// An event's identity.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Key {
    pub series: String,
    pub time: i64,
    pub id: String,
}

impl Key {
    pub fn hash(&self) -> u64 {
        xxh3_64_with_seed(self.id.as_bytes(), xxh3_64_with_seed(self.series.as_bytes(), self.time as u64))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Content {
    /// In the order of their names.
    pub items: Vec<(String, String)>,
    pub payload: Vec<u8>,
}

impl Content {
    pub fn item(&self, name: &str) -> Option<&str> {
        self.items.iter().find(|item| item.0 == name).map(|item| &*item.1)
    }
}

pub enum Difference<'a> {
    Item(&'a str),
    Payload,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub key: Key,
    pub content: Content,
}

impl Mapping {
    pub fn new(schema: &Schema, columns: &Columns) -> Result<Self> {
        let one = |flag: &str, name: &str| match schema.resolve(flag, name)?[..] {
            [place] => Ok(place),
            _ => bail!("{flag} takes one column"),
        };
        let series = schema.resolve("--series", columns.series)?;
        let time = one("--time", columns.time)?;
        let clock = Clock::new(&schema.columns[time], columns.numbers, columns.parse_time)?;
        let payload = columns.payload.map(|name| one("--payload", name)).transpose()?;
        let omitted = columns.omit.map_or(Ok(Vec::new()), |list| schema.resolve("--omit", list))?;
        let id = match columns.id {
            Some(list) => schema.resolve("--id", list)?,
            None => rest_of_key(schema, &series),
        };

        let identifies =
            |at: &usize| series.contains(at) || id.contains(at) || (*at == time && clock.is_exact);
        let unused: Vec<_> = (0..schema.key().len()).filter(|at| !identifies(at)).collect();
        let mut items: Vec<_> = (0..schema.columns.len())
            .filter(|at| !identifies(at) && !omitted.contains(at) && Some(*at) != payload)
            .collect();
        items.sort_by_key(|at| &schema.columns[*at].name);
        // A partition key often holds a bucket that follows from the time. A clustering column seldom does.
        let tells_rows_apart =
            |at: &&usize| schema.columns[**at].role == Role::Clustering && !omitted.contains(at);
        if let Some(at) = unused.iter().find(tells_rows_apart) {
            bail!(
                "rows that differ only in {} would become one event; add it to --id, or to --omit if the other columns decide it",
                schema.columns[*at].name
            );
        }
        let schema = schema.clone();
        Ok(Self { schema, series, time, clock, id, items, payload, unused })
    }

    pub fn unused_key_columns(&self) -> Vec<&str> {
        self.names(&self.unused)
    }

    /// Everything that decides what a row becomes.
    pub fn describe(&self) -> serde_json::Value {
        json!({
            "series": self.names(&self.series),
            "time": self.names(&[self.time]),
            "numbers": self.clock.numbers,
            "id": self.names(&self.id),
            "items": self.names(&self.items),
            "payload": self.names(self.payload.as_slice()),
        })
    }

    /// Whether this is how the database shows a partition with static columns and no row.
    pub fn is_static_only(&self, row: &Row) -> bool {
        row[..self.schema.key().len()].iter().any(Option::is_none)
    }

    /// The error says what is wrong with the row.
    pub fn event(&self, row: &Row) -> Result<Event, String> {
        let key = self.key(row)?;
        let item =
            |at: &usize| Some((self.schema.columns[*at].name.clone(), text(row[*at].as_ref()?).into()));
        let payload = match self.payload.and_then(|at| row[at].as_ref()) {
            Some(CqlValue::Blob(bytes)) => bytes.clone(),
            Some(value) => text(value).into_owned().into_bytes(),
            None => Vec::new(),
        };
        let event =
            Event { key, content: Content { items: self.items.iter().filter_map(item).collect(), payload } };
        check_limits(&event)?;
        Ok(event)
    }

    pub fn time(&self, row: &Row) -> Option<i64> {
        self.clock.time(row[self.time].as_ref()?).ok()
    }

    /// Whether the column at this place has a part in an event, or in a row's name.
    pub fn uses(&self, at: usize) -> bool {
        let places = [&self.series[..], &[self.time], &self.id, &self.items, self.payload.as_slice()];
        at < self.schema.key().len() || places.iter().any(|places| places.contains(&at))
    }

    /// The first way in which an event's content differs from a row's. Values count, and not how they are spelt.
    pub fn difference<'a>(&self, row: &'a Content, event: &'a Content) -> Option<Difference<'a>> {
        if row == event {
            return None;
        }
        let are_equal = |name: &str| match (row.item(name), event.item(name)) {
            (Some(a), Some(b)) => {
                let at = self.schema.columns.iter().position(|column| column.name == name);
                a == b || at.is_some_and(|at| values::are_equal(&self.schema.type_of(at), a, b))
            }
            _ => false,
        };
        if let Some((name, _)) = row.items.iter().chain(&event.items).find(|item| !are_equal(&item.0)) {
            return Some(Difference::Item(name));
        }
        let of =
            self.payload.map(|at| self.schema.type_of(at)).filter(|of| *of != Type::Native(Native::Blob));
        let are_equal = match (of, str::from_utf8(&row.payload), str::from_utf8(&event.payload)) {
            (Some(of), Ok(a), Ok(b)) => values::are_equal(&of, a, b),
            _ => row.payload == event.payload,
        };
        (!are_equal).then_some(Difference::Payload)
    }

    fn key(&self, row: &Row) -> Result<Key, String> {
        let fault = |at: usize, problem: &str| format!("{} {problem}", self.schema.columns[at].name);
        let value = |at: usize| row[at].as_ref().ok_or_else(|| fault(at, "is null"));
        let series = self.series.iter().map(|at| value(*at).map(text));
        let id = self.id.iter().map(|at| key::id_part(value(*at)?).map_err(|problem| fault(*at, problem)));
        Ok(Key {
            series: key::join(series.collect::<Result<_, _>>()?),
            time: self.clock.time(value(self.time)?).map_err(|problem| fault(self.time, &problem))?,
            id: key::join(id.collect::<Result<_, _>>()?),
        })
    }

    /// A hash of what a row holds beside its event's identity.
    pub fn fingerprint(&self, row: &Row, content: &Content) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.unused.iter().for_each(|at| row[*at].as_ref().map(text).hash(&mut hasher));
        content.hash(&mut hasher);
        hasher.finish()
    }

    /// The row's primary key, for a message.
    pub fn name_of(&self, row: &Row) -> String {
        self.schema.name_of_row(row)
    }

    fn names(&self, places: &[usize]) -> Vec<&str> {
        places.iter().map(|at| &*self.schema.columns[*at].name).collect()
    }
}

/// Clustering columns come first, so that the events of one instant keep the order that they had in a partition.
fn rest_of_key(schema: &Schema, series: &[usize]) -> Vec<usize> {
    let partition = schema.count(Role::Partition);
    (partition..schema.key().len()).chain(0..partition).filter(|at| !series.contains(at)).collect()
}

fn check_limits(Event { key, content }: &Event) -> Result<(), String> {
    let items: usize = content.items.iter().map(|(name, value)| name.len() + value.len()).sum();
    let sizes = [
        ("the series", key.series.len(), limits::SERIES_BYTES),
        ("the id", key.id.len(), limits::ID_BYTES),
        ("the event", key.id.len() + items + content.payload.len(), limits::EVENT_BYTES),
    ];
    match sizes.into_iter().find(|(_, bytes, limit)| bytes > limit) {
        Some((what, bytes, limit)) => Err(format!("{what} has {bytes} bytes, and the limit is {limit}")),
        None if key.series.is_empty() => Err("the series is empty".into()),
        None => Ok(()),
    }
}
