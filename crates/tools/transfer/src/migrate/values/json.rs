//! Collections as JSON. A map's keys are strings, whatever their type. It recurses only as deep as the type is.

use std::collections::BTreeMap;

use scylla::value::CqlValue;
use serde::Deserialize;
use serde_json::value::RawValue;
use unskew_cql::Type;

use super::Unreadable::{self, Malformed};
use super::{Notation, map, scalar, set, tuple, user};

type Members<'a> = BTreeMap<String, &'a RawValue>;

pub fn parse(of: &Type, text: &str, notation: Notation) -> Result<CqlValue, Unreadable> {
    let elements = |of: &Type| -> Result<Vec<_>, _> {
        decode::<Vec<&RawValue>>(text)?.iter().map(|element| parse(of, element.get(), notation)).collect()
    };
    let field = |of: &Type, value: Option<&RawValue>| {
        let present =
            value.map(RawValue::get).filter(|text| *text != "null" && !notation.is_null_collection(of, text));
        present.map(|text| parse(of, text, notation)).transpose()
    };
    Ok(match of {
        Type::Native(native) if text.starts_with('"') => {
            scalar::parse(*native, &decode::<String>(text)?, notation)?
        }
        Type::Native(native) if !scalar::is_text(*native) => scalar::parse(*native, text, notation)?,
        Type::Native(_) | Type::Vector(_) | Type::Opaque => return Err(Malformed),
        Type::List(element) => CqlValue::List(elements(element)?),
        Type::Set(element) => set(elements(element)?),
        Type::Map(keys, values) => {
            let pair = |(key, value): (String, &RawValue)| {
                Ok((super::parse(keys, &key, notation)?, parse(values, value.get(), notation)?))
            };
            map(decode::<Members>(text)?.into_iter().map(pair).collect::<Result<_, _>>()?)
        }
        Type::Tuple(types) => {
            let value = |(at, value)| field(types.get::<usize>(at).ok_or(Malformed)?, Some(value));
            let values = decode::<Vec<&RawValue>>(text)?.into_iter().enumerate().map(value);
            tuple(types, values.collect::<Result<_, _>>()?)
        }
        Type::User(types) => {
            let mut members = decode::<Members>(text)?;
            let values =
                types.iter().map(|(name, of)| field(of, members.remove(name))).collect::<Result<_, _>>()?;
            members.is_empty().then(|| user(types, values)).ok_or(Malformed)?
        }
    })
}

fn decode<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Unreadable> {
    serde_json::from_str(text).map_err(|_| Malformed)
}
