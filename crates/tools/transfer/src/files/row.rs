//! What the readers of all formats share: bytes go in, and rows of named text fields come out, or what is wrong with
//! each.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::io::Read;
use std::sync::Arc;

use anyhow::Result;

/// Far more than the largest event takes in any format. It bounds memory when a row never ends.
pub(super) const ROW_BYTES: usize = 8 << 20;
pub(super) const LISTED_COLUMNS: usize = 50;

pub(super) type ByteStream = Box<dyn Read + Send>;

/// Takes what the user should know about how a file was understood.
pub type Notes = Arc<dyn Fn(String) + Send + Sync>;

/// A column's name, and its value in one row.
pub type Field<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A column that a flag names.
#[derive(Clone)]
pub struct Wanted {
    pub name: String,
    pub role: Role,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A series, an id, a key, a member or an account. It is never an object or a list.
    Name,
    /// It may be an object, as document databases write times.
    Time,
    /// Of a table's primary key. It may hold anything, and is null in the row of a partition that has only static columns.
    Key,
    Payload,
    /// If it lies inside another value, it is taken out of that.
    Omitted,
}

impl Wanted {
    pub fn new(name: &str, role: Role) -> Self {
        Self { name: name.into(), role }
    }

    /// Whether every row needs it.
    pub(super) fn is_required(&self) -> bool {
        matches!(self.role, Role::Name | Role::Time)
    }
}

pub struct Row<'a> {
    /// Where the row begins, from 1.
    pub line: u64,
    pub fields: Result<Vec<Field<'a>>, BadRow>,
}

pub trait Rows: Send {
    /// The next row that is not empty. After an error no later row can be trusted.
    fn next(&mut self) -> Result<Option<Row<'_>>>;

    /// Fails if the last row, which was bad, shows that those after it would be misread.
    fn check_skip(&self) -> Result<()> {
        Ok(())
    }
}

/// What is wrong with one row. It reads on from `line 7`.
#[derive(Debug, PartialEq)]
pub struct BadRow(String);

impl BadRow {
    pub fn new(problem: impl Display) -> Self {
        Self(format!(": {problem}"))
    }

    pub fn in_column(column: impl fmt::Debug, problem: impl Display) -> Self {
        Self(format!(", column {column:?}: {problem}"))
    }

    pub fn at(&self, line: u64) -> String {
        format!("line {line}{}", self.0)
    }
}

/// The start of a user's text, quoted, for a message.
pub fn excerpt(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(60)];
    format!("{start:?}{}", if start.len() < text.len() { "..." } else { "" })
}

/// The column of exactly this name, or else the only one that differs from it in case alone.
pub fn find<'a>(wanted: &str, names: impl Iterator<Item = &'a str> + Clone) -> Result<usize, BadRow> {
    if let Some(place) = names.clone().position(|name| name == wanted) {
        return Ok(place);
    }
    let folded = wanted.trim().to_lowercase();
    let mut alike = names.clone().enumerate().filter(|(_, name)| name.to_lowercase() == folded);
    if let (Some((place, _)), None) = (alike.next(), alike.next()) {
        return Ok(place);
    }
    let listed: Vec<_> = names.clone().take(LISTED_COLUMNS).map(excerpt).collect();
    let more = if names.count() > listed.len() { ", ..." } else { "" };
    let listed = if listed.is_empty() { "none".into() } else { listed.join(", ") };
    Err(BadRow::new(format_args!("there is no column {wanted:?}; the columns are {listed}{more}")))
}

/// A name, such as a series or an id. An empty id is refused too: rows that lack one would replace each other.
pub fn key_part<'a>((column, value): &'a Field<'_>, limit: usize) -> Result<&'a str, BadRow> {
    match value.len() {
        0 => Err(BadRow::in_column(column, "is empty")),
        bytes if bytes > limit => {
            Err(BadRow::in_column(column, format_args!("{bytes} bytes is past the limit of {limit}")))
        }
        _ => Ok(value),
    }
}
