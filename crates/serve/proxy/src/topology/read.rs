//! A `SELECT` from one of the three tables.

use std::net::IpAddr;

use unskew_cql::{Operator, Restriction, Select, Statement, Subject, Term, TermKind, Verb};

use super::snapshot;
use crate::wire::{Cursor, Rows, Values};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Local,
    Peers,
    PeersV2,
}

impl Table {
    fn named(keyspace: &str, table: &str) -> Option<Self> {
        match (keyspace, table) {
            ("system", "local") => Some(Self::Local),
            ("system", "peers") => Some(Self::Peers),
            ("system", "peers_v2") => Some(Self::PeersV2),
            _ => None,
        }
    }
}

pub struct TopologyRead {
    pub table: Table,
    text: Box<str>,
    select: Box<Select>,
}

/// The rows that a read of the peers asks for.
#[derive(Default)]
pub struct Filter {
    pub ip: Option<IpAddr>,
    pub port: Option<i32>,
    pub limit: Option<i32>,
}

pub fn is_read_of_it(rows: &Rows) -> bool {
    rows.metadata
        .columns()
        .first()
        .is_some_and(|column| Table::named(column.keyspace, column.table).is_some())
}

impl TopologyRead {
    pub fn parse(text: &str, keyspace: Option<&str>) -> Option<Self> {
        let is_name =
            |word: &[u8]| word.eq_ignore_ascii_case(b"local") || word.eq_ignore_ascii_case(b"peers");
        if !text.as_bytes().windows(5).any(is_name) {
            return None;
        }
        let Verb::Select(select) = Statement::parse(text).verb else { return None };
        let table = Table::named(select.table.keyspace.as_deref().or(keyspace)?, &select.table.table)?;
        Some(Self { table, text: text.into(), select })
    }

    /// At least the bytes that it holds.
    pub fn size(&self) -> usize {
        size_of::<Select>() + 32 * self.text.len()
    }

    /// The table's column behind each of the answer's, where it is nothing more.
    pub fn sources<'a>(&'a self, rows: &Rows<'a>) -> Vec<Option<&'a str>> {
        match &self.select.selectors[..] {
            _ if self.select.is_json => vec![None],
            [] => rows.metadata.columns().iter().map(|column| Some(column.name)).collect(),
            selectors => selectors.iter().map(|selector| selector.column.as_deref()).collect(),
        }
    }

    /// Whether its answer may differ from the database's.
    pub fn needs_view(&self) -> bool {
        self.table != Table::Local
            || self.select.selectors.is_empty()
            || self.names(super::rewrite::is_replaced)
    }

    pub fn checks_agreement(&self) -> bool {
        self.names(|column| column == "schema_version")
    }

    fn names(&self, wanted: impl Fn(&str) -> bool) -> bool {
        self.select.selectors.iter().any(|selector| selector.column.as_deref().is_some_and(&wanted))
    }

    /// `None` if it asks for more than a peer's address and port.
    pub fn filter(&self, values: Values) -> Option<Filter> {
        let mut filter = Filter::default();
        for Restriction { subject, operator, terms, .. } in &self.select.restrictions {
            let (Subject::Column(column), Operator::Equal, [term]) = (subject, operator, &terms[..]) else {
                return None;
            };
            match column.as_str() {
                "peer" => filter.ip = Some(self.value(term, column, values, snapshot::ip)?),
                "peer_port" => filter.port = Some(self.value(term, column, values, int)?),
                _ => return None,
            }
        }
        filter.limit = self.select.limit.as_ref().and_then(|term| self.value(term, "[limit]", values, int));
        Some(filter)
    }

    /// A marker without a name has that of its column.
    fn value<T: std::str::FromStr>(
        &self,
        term: &Term,
        column: &str,
        values: Values,
        decode: fn(&[u8]) -> Option<T>,
    ) -> Option<T> {
        let TermKind::Marker { position, name } = &term.kind else {
            return self.text[term.span.clone()].trim_matches('\'').parse().ok();
        };
        let name = name.as_deref().unwrap_or(column);
        let named = || values.iter().find(|(own, _)| *own == Some(name)).map(|(_, value)| value);
        decode(values.get(*position).or_else(named)?.bytes()?)
    }
}

fn int(bytes: &[u8]) -> Option<i32> {
    Cursor(bytes).int().ok()
}
