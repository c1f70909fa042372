//! Text as CQL values, by their types: the fields of a dump, and the items of an event.
//!
//! `literal` reads collections as cqlsh writes them, and `json` as DSBulk and items do. Both leave what holds no other
//! value to `scalar`. Sets and maps are put in the database's `order`, so a value is the one that the table would give.

mod json;
mod literal;
mod order;
mod scalar;
#[cfg(test)]
mod tests;

use scylla::value::CqlValue;
use unskew_cql::Type;

/// Who wrote the text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// Unless `may_round`, a value that it has visibly rounded is refused.
    Cqlsh {
        may_round: bool,
    },
    Dsbulk,
    Item,
}

impl Notation {
    fn is_cqlsh(self) -> bool {
        matches!(self, Self::Cqlsh { .. })
    }

    /// Whether this is how a null collection is written. DSBulk writes it as an empty one.
    pub fn is_null_collection(self, of: &Type, text: &str) -> bool {
        self == Self::Dsbulk
            && matches!((of, text), (Type::List(_) | Type::Set(_), "[]") | (Type::Map(..), "{}"))
    }
}

/// Why a text gives no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Malformed,
    /// cqlsh left out digits of a float.
    RoundedNumber,
    /// cqlsh left out the milliseconds of a timestamp, or may have got them wrong.
    RoundedTime,
}

pub fn parse(of: &Type, text: &str, notation: Notation) -> Result<CqlValue, Unreadable> {
    match (of, notation) {
        (Type::Native(native), _) => scalar::parse(*native, text, notation),
        (_, Notation::Cqlsh { .. }) => literal::parse(of, text, notation),
        _ => json::parse(of, text, notation),
    }
}

/// Whether two texts of items spell one value of this type.
pub fn are_equal(of: &Type, a: &str, b: &str) -> bool {
    let value = |text| parse(of, text, Notation::Item).ok();
    a == b || value(a).zip(value(b)).is_some_and(|(a, b)| order::compare(&a, &b).is_eq())
}

fn set(mut elements: Vec<CqlValue>) -> CqlValue {
    elements.sort_by(order::compare);
    CqlValue::Set(elements)
}

fn map(mut pairs: Vec<(CqlValue, CqlValue)>) -> CqlValue {
    pairs.sort_by(|a, b| order::compare(&a.0, &b.0));
    CqlValue::Map(pairs)
}

/// Fields that are left out at the end are null.
fn tuple(types: &[Type], mut values: Vec<Option<CqlValue>>) -> CqlValue {
    values.resize(types.len(), None);
    CqlValue::Tuple(values)
}

fn user(types: &[(String, Type)], mut values: Vec<Option<CqlValue>>) -> CqlValue {
    values.resize(types.len(), None);
    let fields = types.iter().map(|field| field.0.clone()).zip(values).collect();
    CqlValue::UserDefinedType { keyspace: String::new(), name: String::new(), fields }
}
