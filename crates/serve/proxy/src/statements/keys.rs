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
        let found = match self.values.first()? {
            (Some(_), _) => {
                let wanted = name.as_deref().unwrap_or(default_name);
                self.values.iter().find(|(name, _)| *name == Some(wanted))
            }
            (None, _) => {
                self.values.get(*position).filter(|_| self.values.len() == self.parsed.statement.markers)
            }
        };
        found.map(|(_, value)| *value)
    }

    /// The encoded value of a marker or a literal. `None` for any other term, and for null.
    pub fn value(&self, term: &Term, name: &str, kind: &Type) -> Option<Cow<'a, [u8]>> {
        match term.kind {
            TermKind::Literal => kind.from_literal(&self.parsed.text[term.span.clone()]).map(Cow::Owned),
            _ => self.bound(term, name)?.bytes().map(Cow::Borrowed),
        }
    }

    /// Adds the partitions that the restrictions allow, unless they do not name each one.
    pub(super) fn restricted(
        &self,
        table: &Arc<Table>,
        restrictions: &[Restriction],
        found: &mut Vec<Partition>,
    ) -> Option<()> {
        let choices =
            table.key.iter().map(|column| self.choices(column, restrictions)).collect::<Option<Vec<_>>>()?;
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

    fn choices(&self, column: &Column, restrictions: &[Restriction]) -> Option<Vec<Cow<'a, [u8]>>> {
        let is_own = |restriction: &&Restriction| matches!(&restriction.subject, Subject::Column(name) if *name == column.name);
        let Restriction { operator, terms, .. } = restrictions.iter().find(is_own)?;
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
            let raw = members.iter().find(|(name, _)| is_own(name))?.1.get();
            column.kind.from_text(&serde_json::from_str(raw).unwrap_or_else(|_| raw.to_owned()))
        };
        let values = table.key.iter().map(value).collect::<Option<Vec<_>>>()?;
        found.push(Partition::new(table, values.iter().map(Vec::as_slice)));
        Some(())
    }
}
