//! Collections as cqlsh writes them. It recurses only as deep as the type is.
//!
//! They resemble CQL's literals, but CQL's lexer cannot read them: dates and times have no quotes, a null is `None` in
//! a tuple and nothing in a user type, and a field whose name Python would not take gets another. So fields go by their
//! places.

use scylla::value::CqlValue;
use unskew_cql::{Native, Type};

use super::Unreadable::{self, Malformed};
use super::{Notation, map, scalar, set, tuple, user};

pub fn parse(of: &Type, text: &str, notation: Notation) -> Result<CqlValue, Unreadable> {
    let mut cursor = Cursor { rest: text, notation };
    let value = cursor.value(of)?;
    cursor.rest.is_empty().then_some(value).ok_or(Malformed)
}

struct Cursor<'a> {
    rest: &'a str,
    notation: Notation,
}

impl Cursor<'_> {
    fn value(&mut self, of: &Type) -> Result<CqlValue, Unreadable> {
        Ok(match of {
            Type::Native(native) => self.scalar(*native)?,
            Type::List(element) => CqlValue::List(self.between("[]", |cursor, _| cursor.value(element))?),
            Type::Set(element) => set(self.between("{}", |cursor, _| cursor.value(element))?),
            Type::Map(keys, values) => map(self.between("{}", |cursor, _| {
                let key = cursor.value(keys)?;
                cursor.expect(": ")?;
                Ok((key, cursor.value(values)?))
            })?),
            Type::Tuple(types) => tuple(
                types,
                self.between("()", |cursor, at| cursor.element(types.get(at).ok_or(Malformed)?))?,
            ),
            Type::User(types) => user(
                types,
                self.between("{}", |cursor, at| cursor.field(&types.get(at).ok_or(Malformed)?.1))?,
            ),
            Type::Vector(_) | Type::Opaque => return Err(Malformed),
        })
    }

    /// Of a tuple.
    fn element(&mut self, of: &Type) -> Result<Option<CqlValue>, Unreadable> {
        let is_text = matches!(of, Type::Native(native) if scalar::is_text(*native));
        let is_null = self.eat("None") || (!is_text && self.eat("'None'"));
        (!is_null).then(|| self.value(of)).transpose()
    }

    /// Of a user type.
    fn field(&mut self, of: &Type) -> Result<Option<CqlValue>, Unreadable> {
        self.rest = self.rest.split_once(": ").ok_or(Malformed)?.1;
        (!self.rest.starts_with([',', '}'])).then(|| self.value(of)).transpose()
    }

    fn scalar(&mut self, of: Native) -> Result<CqlValue, Unreadable> {
        if self.eat("'") {
            let text = self.quoted()?;
            return scalar::parse(of, &text, self.notation);
        }
        if scalar::is_text(of) {
            return Err(Malformed);
        }
        let word = &self.rest[..self.rest.find([',', ' ', ']', '}', ')']).ok_or(Malformed)?];
        let word = word.strip_suffix(':').unwrap_or(word);
        self.rest = &self.rest[word.len()..];
        scalar::parse(of, word, self.notation)
    }

    /// Up to the quote that is not doubled.
    fn quoted(&mut self) -> Result<String, Unreadable> {
        let mut text = String::new();
        loop {
            let (part, rest) = self.rest.split_once('\'').ok_or(Malformed)?;
            text += part;
            self.rest = rest;
            if !self.eat("'") {
                return Ok(text);
            }
            text.push('\'');
        }
    }

    /// `item` is told how many came before.
    fn between<T>(
        &mut self,
        brackets: &str,
        item: impl Fn(&mut Self, usize) -> Result<T, Unreadable>,
    ) -> Result<Vec<T>, Unreadable> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(", ")?;
            }
            items.push(item(self, items.len())?);
        }
        Ok(items)
    }

    fn eat(&mut self, wanted: &str) -> bool {
        self.rest.strip_prefix(wanted).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, wanted: &str) -> Result<(), Unreadable> {
        self.eat(wanted).then_some(()).ok_or(Malformed)
    }
}
