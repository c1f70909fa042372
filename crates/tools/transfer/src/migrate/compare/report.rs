//! What a comparison found.

use crate::migrate::Tally;
use crate::migrate::mapping::{Content, Key};

const EXAMPLES: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    pub tally: Tally,
    /// Events in the namespace.
    pub events: u64,
    /// Rows without an event.
    pub missing: Differences,
    pub different: Differences,
    /// Events without a row.
    pub extra: Differences,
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
pub(super) fn difference(table: &Content, namespace: &Content) -> String {
    const SHOWN: usize = 60;
    fn item<'a>(content: &'a Content, name: &str) -> Option<&'a str> {
        content.items.iter().find(|item| item.0 == name).map(|item| &*item.1)
    }
    let shown = |value: Option<&str>| match value {
        Some(value) if value.chars().count() > SHOWN => format!("\"{value:.SHOWN$}...\""),
        Some(value) => format!("\"{value}\""),
        None => "absent".into(),
    };
    let mut names = table.items.iter().chain(&namespace.items).map(|item| &item.0);
    match names.find(|name| item(table, name) != item(namespace, name)) {
        Some(name) => {
            let there = shown(item(table, name));
            let here = shown(item(namespace, name));
            format!("{name} is {there} in the table and {here} in the namespace")
        }
        None => "the payloads differ".into(),
    }
}
