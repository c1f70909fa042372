//! Decides whether a read can be cut into slices, and writes its statement for one.
//!
//! The statement keeps the caller's own text, but for the bounds of the sliced column. The outermost slices keep even
//! those, so what is inclusive, and what a time with no zone means, stays the database's business.

use std::ops::Range;

use unskew_cql::{Native, Operator, Restriction, Select, Statement, Subject, Term, Type, quoted};

use super::axis::{Axis, Span};
use crate::statements::{Bindings, Column, Parsed, Table};
use crate::wire::{Envelope, Parameters, Put, Request, Value, Values, Version, consistency, flags};

const AGGREGATES: [&str; 5] = ["count", "min", "max", "sum", "avg"];

pub struct Plan<'a> {
    parsed: &'a Parsed,
    select: &'a Select,
    table: &'a Table,
    pub version: Version,
    pub parameters: Parameters<'a>,
    /// The first clustering column that is not fixed to one value.
    column: &'a Column,
    pub axis: Axis,
    pub is_descending: bool,
    /// The caller's lower and upper bound on that column.
    pub bounds: [Option<&'a Restriction>; 2],
    /// `usize::MAX` if there is none.
    pub limit: usize,
}

impl<'a> Plan<'a> {
    pub fn new(request: &'a Envelope, parsed: &'a Parsed, table: &'a Table) -> Option<Self> {
        let (Request::Query { parameters, .. } | Request::Execute { parameters, .. }) =
            Request::parse(request).ok()?
        else {
            return None;
        };
        let select = parsed.select().filter(|select| returns_plain_rows(select))?;
        if request.has(flags::TRACING | flags::CUSTOM_PAYLOAD)
            || matches!(parameters.consistency, consistency::SERIAL | consistency::LOCAL_SERIAL)
        {
            return None;
        }
        let is_fixed = |column| restrictions(select, column).any(|found| found.operator == Operator::Equal);
        let column = table.clustering.iter().find(|column| !is_fixed(column))?;
        Some(Self {
            parsed,
            select,
            table,
            version: request.version,
            parameters,
            column,
            axis: Axis::of(&column.kind)?,
            is_descending: column.is_descending != is_reversed(select, table)?,
            bounds: bounds(select, column)?,
            limit: limit(select, &Bindings::new(parsed, parameters.values))?,
        })
    }

    pub fn has_limit(&self) -> bool {
        self.select.limit.is_some() || self.select.per_partition_limit.is_some()
    }

    /// Whether a partition with no live row may answer with its static columns. No slice does.
    pub fn may_return_static_row(&self) -> bool {
        let is_restricted = |column| restrictions(self.select, column).next().is_some();
        !self.table.statics.is_empty() && !self.table.clustering.iter().any(is_restricted)
    }

    /// A query for the value of one of [`Self::bounds`], which may be any expression.
    pub fn value_of(&self, bound: &Restriction) -> Option<Envelope> {
        let term = &self.parsed.text[bound.terms.first()?.span.clone()];
        let text = format!("SELECT ({}) {term} AS bound FROM system.local", self.axis.type_name);
        let markers = self.markers(bound);
        let parameters = Parameters { consistency: consistency::ONE, ..Parameters::default() };
        Some(self.query(&text, parameters, |position| markers.contains(&position)))
    }

    /// A query for the rows of `slice`, which is a part of the caller's `whole` range.
    pub fn slice(
        &self,
        whole: &Span,
        slice: &Span,
        page_size: usize,
        paging_state: Option<&[u8]>,
    ) -> Envelope {
        let cuts = [
            (slice.start() > whole.start()).then(|| (">=", *slice.start())),
            (slice.end() < whole.end()).then(|| ("<", slice.end() + 1)),
        ];
        let replaced: Vec<_> =
            cuts.iter().zip(self.bounds).filter_map(|(cut, bound)| cut.and(bound)).collect();
        let kept = self.select.restrictions.iter().filter(|restriction| !replaced.contains(restriction));
        let kept = kept.map(|restriction| self.parsed.text[restriction.span.clone()].to_owned());
        let name = quoted(&self.column.name);
        let cuts = cuts
            .into_iter()
            .flatten()
            .map(|(operator, at)| format!("{name} {operator} {}", self.axis.literal(at)));
        let text = self.statement(&kept.chain(cuts).collect::<Vec<_>>().join(" AND "));
        let dropped: Vec<_> = replaced.iter().flat_map(|bound| self.markers(bound)).collect();
        let parameters = Parameters {
            page_size: Some(page_size.try_into().unwrap_or(i32::MAX)),
            paging_state,
            skip_metadata: false,
            ..self.parameters
        };
        self.query(&text, parameters, |position| !dropped.contains(&position))
    }

    fn statement(&self, condition: &str) -> String {
        let head = &self.parsed.text[..self.select.selectors_span.end];
        let end = self.select.restrictions.last().map_or(self.parsed.text.len(), |last| last.span.end);
        let table = format!("{}.{}", quoted(&self.table.id.keyspace), quoted(&self.table.id.table));
        format!("{head} FROM {table} WHERE {condition} {}", &self.parsed.text[end..])
    }

    /// The positions of a bound's markers.
    fn markers(&self, bound: &Restriction) -> Range<usize> {
        let own = format!("SELECT * FROM t WHERE {}", &self.parsed.text[bound.span.clone()]);
        let end = Statement::parse(&self.parsed.text[..bound.span.end]).markers;
        end.saturating_sub(Statement::parse(&own).markers)..end
    }

    /// With the caller's values at the positions that are `wanted`. The database picks named values by itself.
    fn query(&self, text: &str, parameters: Parameters, wanted: impl Fn(usize) -> bool) -> Envelope {
        let mut values = self.parameters.values;
        let mut encoded = Vec::new();
        if !values.named {
            let kept = values.iter().enumerate().filter(|(position, _)| wanted(*position));
            let count = kept.map(|(_, (_, value))| encoded.put_value(value)).count() as u16;
            values = Values { count, named: false, encoded: &encoded };
        }
        Request::Query { text, parameters: Parameters { values, ..parameters } }.encode(self.version)
    }
}

/// Whether each row of the answer follows from one row of the table. A user's function may be an aggregate.
fn returns_plain_rows(select: &Select) -> bool {
    let is_aggregate = |name: &String| AGGREGATES.contains(&name.strip_prefix("system.").unwrap_or(name));
    let is_tuple = |restriction: &Restriction| matches!(restriction.subject, Subject::Columns(_));
    let is_grouped = select.is_distinct || select.has_group_by || select.functions.iter().any(is_aggregate);
    let has_unknown_order = select.has_other_clause || select.restrictions.iter().any(is_tuple);
    select.is_deterministic() && !is_grouped && !has_unknown_order
}

fn restrictions<'a>(select: &'a Select, column: &'a Column) -> impl Iterator<Item = &'a Restriction> {
    let is_own =
        |found: &&Restriction| matches!(&found.subject, Subject::Column(name) if *name == column.name);
    select.restrictions.iter().filter(is_own)
}

fn is_reversed(select: &Select, table: &Table) -> Option<bool> {
    let Some((name, descends)) = select.order_by.first() else { return Some(false) };
    table
        .clustering
        .iter()
        .find(|column| column.name == *name)
        .map(|column| column.is_descending != *descends)
}

fn bounds<'a>(select: &'a Select, column: &'a Column) -> Option<[Option<&'a Restriction>; 2]> {
    let mut bounds = [None; 2];
    for restriction in restrictions(select, column) {
        let side = match restriction.operator {
            Operator::Greater | Operator::GreaterOrEqual => 0,
            Operator::Less | Operator::LessOrEqual => 1,
            _ => return None,
        };
        if bounds[side].replace(restriction).is_some() {
            return None;
        }
    }
    Some(bounds)
}

fn limit(select: &Select, bindings: &Bindings) -> Option<usize> {
    const NAME: &str = "[limit]";
    let is_set = |term: &&Term| bindings.bound(term, NAME) != Some(Value::Unset);
    let Some(term) = select.limit.as_ref().filter(is_set) else { return Some(usize::MAX) };
    let value = bindings.value(term, NAME, &Type::Native(Native::Int))?;
    i32::from_be_bytes((*value).try_into().ok()?).try_into().ok().filter(|limit| *limit > 0)
}
