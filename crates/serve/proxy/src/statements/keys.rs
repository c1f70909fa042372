//! The values of a statement's terms, and the partition keys that they make.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde_json::value::RawValue;
use unskew_cql::{Native, Operator, Restriction, Subject, Term, TermKind, Type};

use super::{Column, Parsed, Partition, Table};
use crate::wire::{Value, Values};

/// Lists after `IN` multiply. Past either bound, a request counts as one that is not understood.
const MAX_PARTITIONS: usize = 65_536;
const MAX_KEY_BYTES: usize = 16 << 20;

/// A statement with the values of one request.
pub struct Bindings<'a> {
    parsed: &'a Parsed,
    values: Vec<(Option<&'a str>, Value<'a>)>,
}

impl<'a> Bindings<'a> {
    pub fn new(parsed: &'a Parsed, values: Values<'a>) -> Self {
        Self { parsed, values: values.iter().collect() }
    }

    /// What a marker is bound to. Where values have names, a `?` goes by `default_name`, which is its column's.
    pub fn bound(&self, term: &Term, default_name: &str) -> Option<Value<'a>> {
        let TermKind::Marker { position, name } = &term.kind else { return None };
        self.at(*position, name.as_deref().unwrap_or(default_name))
    }

    fn at(&self, position: usize, name: &str) -> Option<Value<'a>> {
        let found = match self.values.first()? {
            (Some(_), _) => self.values.iter().find(|(own, _)| *own == Some(name)),
            (None, _) => {
                self.values.get(position).filter(|_| self.values.len() == self.parsed.statement.markers)
            }
        };
        found.map(|(_, value)| *value)
    }

    /// The encoded value of a term. `None` for one that is computed, and for null.
    pub fn value(&self, term: &Term, name: &str, kind: &Type) -> Option<Cow<'a, [u8]>> {
        if let TermKind::Marker { .. } = term.kind {
            return self.bound(term, name)?.bytes().map(Cow::Borrowed);
        }
        let bound = |before, own: Option<&str>| {
            self.at(term.markers.start + before, own.unwrap_or(name))?.bytes().map(Vec::from)
        };
        kind.from_term(&self.parsed.text[term.span.clone()], &bound).map(Cow::Owned)
    }

    /// The values that `=` or `IN` allow.
    pub fn choices(&self, column: &Column, restriction: &Restriction) -> Option<Vec<Cow<'a, [u8]>>> {
        let Restriction { operator, terms, .. } = restriction;
        match operator {
            Operator::Equal | Operator::In => {
                terms.iter().map(|term| self.value(term, &column.name, &column.kind)).collect()
            }
            Operator::InList => {
                let list = self.bound(terms.first()?, &format!("in({})", column.name))?.bytes()?;
                Some(unskew_cql::elements(list)?.into_iter().map(Cow::Borrowed).collect())
            }
            _ => None,
        }
    }

    /// Adds the partitions that the restrictions allow, unless they do not name each one.
    pub(super) fn restricted(
        &self,
        table: &Arc<Table>,
        restrictions: &[Restriction],
        found: &mut Vec<Partition>,
    ) -> Option<()> {
        let choices = |column: &Column| {
            let is_own = |found: &&Restriction| matches!(&found.subject, Subject::Column(name) if *name == column.name);
            self.choices(column, restrictions.iter().find(is_own)?)
        };
        let choices = table.key.iter().map(choices).collect::<Option<Vec<_>>>()?;
        let count = choices.iter().try_fold(1usize, |count, values| count.checked_mul(values.len()))?;
        let longest: usize =
            choices.iter().filter_map(|values| values.iter().map(|value| value.len()).max()).sum();
        let total = found.len().checked_add(count)?;
        if total > MAX_PARTITIONS || count > 1 && total * longest > MAX_KEY_BYTES {
            return None;
        }
        for number in 0..count {
            let values = choices.iter().scan(number, |rest, values| {
                let value = &*values[*rest % values.len()];
                *rest /= values.len();
                Some(value)
            });
            found.push(Partition::new(table, values));
        }
        Some(())
    }

    /// Adds the partition of an `INSERT JSON`.
    pub(super) fn in_json(
        &self,
        table: &Arc<Table>,
        object: &Term,
        found: &mut Vec<Partition>,
    ) -> Option<()> {
        let object = self.value(object, "[json]", &Type::Native(Native::Text))?;
        let members: HashMap<String, &RawValue> = serde_json::from_slice(&object).ok()?;
        let value = |column: &Column| {
            let is_own = |name: &str| match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
                Some(exact) => exact == column.name,
                None => name.to_lowercase() == column.name,
            };
            let mut own = members.iter().filter(|(name, _)| is_own(name));
            from_json(&column.kind, own.next().filter(|_| own.next().is_none())?.1.get())
        };
        let values = table.key.iter().map(value).collect::<Option<Vec<_>>>()?;
        found.push(Partition::new(table, values.iter().map(Vec::as_slice)));
        Some(())
    }
}

fn from_json(kind: &Type, json: &str) -> Option<Vec<u8>> {
    match serde_json::from_str::<String>(json) {
        Ok(text) => kind.from_text(&text),
        // The database reads such a number as a `double` first, which changes its digits.
        Err(_) if *kind == Type::Native(Native::Decimal) && json.contains(['.', 'e', 'E']) => None,
        Err(_) => kind.from_literal(json),
    }
}
