//! Decides whether a read can be answered from slices, and writes its statement for one.
//!
//! The statement keeps the caller's own text and values, but for the restrictions that the slice replaces.

use std::borrow::Cow;
use std::ops::Range;

use unskew_cql::{Native, Operator, Restriction, Select, Subject, Term, Type, quoted};

use super::slice::Slice;
use crate::statements::{Bindings, Column, Parsed, Table};
use crate::wire::{Envelope, Parameters, Put, Request, Value, Values, Version, consistency, flags};

const AGGREGATES: [&str; 5] = ["count", "min", "max", "sum", "avg"];

pub struct Plan<'a> {
    parsed: &'a Parsed,
    select: &'a Select,
    bindings: Bindings<'a>,
    pub table: &'a Table,
    pub version: Version,
    pub parameters: Parameters<'a>,
    /// Whether it reads against the table's order.
    pub is_reversed: bool,
    /// `usize::MAX` if there is none.
    pub limit: usize,
}

/// The value of a term.
pub enum Operand {
    Known(Vec<u8>),
    /// A query for it, since only the database knows its functions and its time zone.
    Ask(Envelope),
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
        let bindings = Bindings::new(parsed, parameters.values);
        Some(Self {
            parsed,
            select,
            table,
            version: request.version,
            parameters,
            is_reversed: is_reversed(select, table)?,
            limit: limit(select, &bindings)?,
            bindings,
        })
    }

    pub fn has_limit(&self) -> bool {
        self.select.limit.is_some() || self.select.per_partition_limit.is_some()
    }

    /// Whether a partition with no live row may answer with its static columns. No slice does.
    pub fn may_return_static_row(&self) -> bool {
        let Table { key, statics, .. } = self.table;
        let is_of_rows =
            |name: &String| !statics.contains(name) && key.iter().all(|column| column.name != *name);
        !statics.is_empty() && !self.select.restrictions.iter().flat_map(names).any(is_of_rows)
    }

    pub fn is_fixed(&self, column: &Column) -> bool {
        let fixes =
            |found: &Restriction| found.operator == Operator::Equal && names(found).contains(&column.name);
        self.select.restrictions.iter().any(fixes)
    }

    /// Those of the column alone, and of tuples that begin with it.
    pub fn restrictions(&self, column: &Column) -> Vec<&'a Restriction> {
        self.select.restrictions.iter().filter(|found| names(found).first() == Some(&column.name)).collect()
    }

    /// The values after an `IN`, or the one that a column or a tuple of columns is compared with.
    pub fn operands(&self, column: &Column, restriction: &Restriction) -> Option<Vec<Operand>> {
        let (kind, type_name, name) = match (&restriction.subject, restriction.operator) {
            (Subject::Column(_), Operator::InList) => {
                let values = self.bindings.choices(column, restriction)?;
                return Some(values.into_iter().map(Cow::into_owned).map(Operand::Known).collect());
            }
            (Subject::Column(name), _) => (column.kind.clone(), native(column)?.name().into(), name.clone()),
            (_, Operator::In | Operator::InList) | (Subject::Other, _) => return None,
            (Subject::Columns(names), _) => {
                let natives = names.iter().map(|name| native(clustering(self.table, name)?));
                let natives = natives.collect::<Option<Vec<_>>>()?;
                let type_names: Vec<_> = natives.iter().map(|native| native.name()).collect();
                let kind = Type::Tuple(natives.into_iter().map(Type::Native).collect());
                (kind, format!("tuple<{}>", type_names.join(", ")), format!("({})", names.join(",")))
            }
        };
        Some(restriction.terms.iter().map(|term| self.operand(term, &name, &kind, &type_name)).collect())
    }

    fn operand(&self, term: &Term, name: &str, kind: &Type, type_name: &str) -> Operand {
        let text = &self.parsed.text[term.span.clone()];
        let may_lack_zone = type_name.contains("timestamp") && text.contains(['\'', '$']);
        if let Some(value) = self.bindings.value(term, name, kind).filter(|_| !may_lack_zone) {
            return Operand::Known(value.into_owned());
        }
        let text = match kind {
            Type::Tuple(_) => format!("SELECT ({type_name}) {text} AS operand FROM system.local"),
            _ => format!("SELECT ({type_name}) ({text}) AS operand FROM system.local"),
        };
        let parameters = Parameters { consistency: consistency::ONE, ..Parameters::default() };
        Operand::Ask(self.query(&text, parameters, |position| term.markers.contains(&position)))
    }

    /// A query for the rows of `slice`.
    pub fn slice(&self, slice: &Slice, page_size: usize, paging_state: Option<&[u8]>) -> Option<Envelope> {
        let columns = &self.table.clustering;
        let is_replaced = |found: &&Restriction| {
            let is_first = |column: &Column| names(found).first() == Some(&column.name);
            found.operator != Operator::Equal && columns[..slice.replaced_columns()].iter().any(is_first)
        };
        let (replaced, kept): (Vec<_>, Vec<_>) = self.select.restrictions.iter().partition(is_replaced);
        let kept = kept.iter().map(|restriction| self.parsed.text[restriction.span.clone()].to_owned());
        let text = self.statement(&kept.chain(slice.conditions(columns)?).collect::<Vec<_>>().join(" AND "));
        let dropped: Vec<_> = replaced.into_iter().filter_map(markers).collect();
        let parameters = Parameters {
            page_size: Some(page_size.try_into().unwrap_or(i32::MAX)),
            paging_state,
            skip_metadata: false,
            ..self.parameters
        };
        Some(self.query(&text, parameters, |position| !dropped.iter().any(|range| range.contains(&position))))
    }

    fn statement(&self, condition: &str) -> String {
        let head = &self.parsed.text[..self.select.selectors_span.end];
        let end = self.select.restrictions.last().map_or(self.parsed.text.len(), |last| last.span.end);
        let table = format!("{}.{}", quoted(&self.table.id.keyspace), quoted(&self.table.id.table));
        format!("{head} FROM {table} WHERE {condition} {}", &self.parsed.text[end..])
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
    let is_grouped = select.is_distinct || select.has_group_by || select.functions.iter().any(is_aggregate);
    select.is_deterministic() && !is_grouped && !select.has_other_clause
}

/// Of the columns that it restricts.
fn names(restriction: &Restriction) -> &[String] {
    match &restriction.subject {
        Subject::Column(name) => std::slice::from_ref(name),
        Subject::Columns(names) => names,
        Subject::Other => &[],
    }
}

fn markers(Restriction { terms, .. }: &Restriction) -> Option<Range<usize>> {
    Some(terms.first()?.markers.start..terms.last()?.markers.end)
}

fn clustering<'a>(table: &'a Table, name: &str) -> Option<&'a Column> {
    table.clustering.iter().find(|column| column.name == name)
}

fn native(column: &Column) -> Option<Native> {
    if let Type::Native(native) = column.kind { Some(native) } else { None }
}

fn is_reversed(select: &Select, table: &Table) -> Option<bool> {
    let Some((name, descends)) = select.order_by.first() else { return Some(false) };
    Some(clustering(table, name)?.is_descending != *descends)
}

fn limit(select: &Select, bindings: &Bindings) -> Option<usize> {
    const NAME: &str = "[limit]";
    let is_set = |term: &&Term| bindings.bound(term, NAME) != Some(Value::Unset);
    let Some(term) = select.limit.as_ref().filter(is_set) else { return Some(usize::MAX) };
    let value = bindings.value(term, NAME, &Type::Native(Native::Int))?;
    i32::from_be_bytes((*value).try_into().ok()?).try_into().ok().filter(|limit| *limit > 0)
}
