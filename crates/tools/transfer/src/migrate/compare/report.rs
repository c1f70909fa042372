//! What a comparison found.

use crate::migrate::Tally;
use crate::migrate::mapping::{Content, Difference, Key, Mapping};

const EXAMPLES: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub tally: Tally,
    /// The partitions that could not be read to their ends. If there are any, extra events were not looked for.
    pub unread: Vec<String>,
    /// Events in the namespace, before the table was read.
    pub events: u64,
    /// Those of them that had no row, and were gone by the end.
    pub vanished: u64,
    /// Rows without an event.
    pub missing: Differences,
    pub different: Differences,
    /// Events without a row.
    pub extra: Differences,
}

impl Comparison {
    /// Rows that were written after the events were listed.
    pub fn newer_rows(&self) -> u64 {
        let with_a_row = self.events.saturating_sub(self.vanished + self.extra.count);
        self.tally.rows.saturating_sub(with_a_row + self.missing.count)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Differences {
    pub count: u64,
    /// The first few.
    pub examples: Vec<Example>,
}

#[derive(Clone, Debug)]
pub struct Example {
    pub series: String,
    pub time: i64,
    pub id: String,
    /// The row, and how the event differs from it.
    pub detail: String,
}

impl Differences {
    pub(super) fn add(&mut self, key: Key, detail: impl FnOnce() -> String) {
        self.count += 1;
        if self.examples.len() < EXAMPLES {
            self.examples.push(Example { series: key.series, time: key.time, id: key.id, detail: detail() });
        }
    }
}

/// The first way in which two contents differ.
pub(super) fn difference(mapping: &Mapping, table: &Content, namespace: &Content) -> String {
    const SHOWN: usize = 60;
    let shown = |value: Option<&str>| match value {
        Some(value) if value.chars().count() > SHOWN => format!("\"{value:.SHOWN$}...\""),
        Some(value) => format!("\"{value}\""),
        None => "absent".into(),
    };
    match mapping.difference(table, namespace) {
        Some(Difference::Item(name)) => {
            let there = shown(table.item(name));
            let here = shown(namespace.item(name));
            format!("{name} is {there} in the table and {here} in the namespace")
        }
        _ => "the payloads differ".into(),
    }
}
