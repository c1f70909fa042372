//! Values as statements spell them.

use std::cmp::Ordering;

use super::{BoundValues, blob, cells, from_blob, native};
use crate::lexer::{Kind, Lexer};
use crate::{Native, Type, quoted};

type Cell = Option<Vec<u8>>;

pub(super) fn write(of: &Type, value: &[u8]) -> Option<String> {
    let cell = |of: &Type, cell: Option<&[u8]>| cell.map_or(Some("null".into()), |value| write(of, value));
    let counted = || cells(value.get(4..)?);
    match of {
        Type::Native(native) => write_native(*native, value),
        Type::Opaque => Some(blob(value)),
        Type::List(element) => joined("[]", counted()?.into_iter().map(|value| cell(element, value))),
        Type::Set(element) => joined("{}", counted()?.into_iter().map(|value| cell(element, value))),
        Type::Map(keys, values) => {
            let pair =
                |[key, value]: &[_; 2]| Some(format!("{}: {}", cell(keys, *key)?, cell(values, *value)?));
            joined("{}", counted()?.as_chunks().0.iter().map(pair))
        }
        Type::Tuple(fields) => {
            joined("()", fields.iter().zip(cells(value)?).map(|(of, value)| cell(of, value)))
        }
        Type::User(fields) => {
            let field = |((name, of), value): (&(String, Type), _)| {
                Some(format!("{}: {}", quoted(name), cell(of, value)?))
            };
            joined("{}", fields.iter().zip(cells(value)?).map(field))
        }
        Type::Vector(element) => {
            joined("[]", value.chunks(element.width_in_vector()?).map(|value| write_native(*element, value)))
        }
    }
}

fn write_native(of: Native, value: &[u8]) -> Option<String> {
    let text = native::text(of, value)?;
    let needs_quotes = match of {
        Native::Ascii | Native::Text | Native::Inet => true,
        Native::Timestamp | Native::Date | Native::Time => text.parse::<i64>().is_err(),
        _ => false,
    };
    Some(if needs_quotes { format!("'{}'", text.replace('\'', "''")) } else { text })
}

fn joined(brackets: &str, parts: impl Iterator<Item = Option<String>>) -> Option<String> {
    let (open, close) = brackets.split_at(1);
    Some(format!("{open}{}{close}", parts.collect::<Option<Vec<_>>>()?.join(", ")))
}

/// It recurses only as deep as the type is.
pub(super) fn read(of: &Type, tokens: &mut Lexer, bound: &BoundValues) -> Option<Vec<u8>> {
    let is_tuple = matches!(of, Type::Tuple(_) | Type::User(_));
    let mut brackets = 0usize;
    while tokens.peek().is("(") {
        match () {
            () if tokens.eat_hint() => {}
            () if is_tuple => break,
            () => brackets += usize::from(tokens.eat("(")),
        }
    }
    let value = match tokens.peek().kind {
        Kind::Marker(position) => bound(position, tokens.take().marker_name().as_deref())?,
        _ => read_bare(of, tokens, bound)?,
    };
    (0..brackets).try_for_each(|_| tokens.expect(")"))?;
    Some(value)
}

fn read_bare(of: &Type, tokens: &mut Lexer, bound: &BoundValues) -> Option<Vec<u8>> {
    match of {
        Type::Native(native) => read_native(*native, tokens),
        Type::Opaque => from_blob(tokens.take().text),
        Type::List(element) => {
            let values = between("[]", tokens, |tokens| read(element, tokens, bound))?;
            Some(collection(values.len(), values))
        }
        Type::Set(element) => {
            let mut values = between("{}", tokens, |tokens| read(element, tokens, bound))?;
            values.sort_by(|a, b| compare(element, a, b));
            values.dedup();
            Some(collection(values.len(), values))
        }
        Type::Map(keys, values) => {
            let pair = |tokens: &mut Lexer| {
                let key = read(keys, tokens, bound)?;
                tokens.expect(":")?;
                Some([key, read(values, tokens, bound)?])
            };
            let mut pairs = between("{}", tokens, pair)?;
            pairs.sort_by(|[a, _], [b, _]| compare(keys, a, b));
            // Of a key that is given twice, the database keeps either value.
            let is_ambiguous = pairs.windows(2).any(|two| two[0][0] == two[1][0]);
            (!is_ambiguous).then(|| collection(pairs.len(), pairs.into_flattened()))
        }
        Type::Tuple(fields) => read_tuple(fields.iter(), tokens, bound),
        Type::User(fields) if tokens.peek().is("(") => {
            read_tuple(fields.iter().map(|(_, of)| of), tokens, bound)
        }
        Type::User(fields) => read_user(fields, tokens, bound),
        Type::Vector(element) => {
            Some(between("[]", tokens, |tokens| read(&Type::Native(*element), tokens, bound))?.concat())
        }
    }
}

fn read_native(of: Native, tokens: &mut Lexer) -> Option<Vec<u8>> {
    let sign = if tokens.eat("-") { "-" } else { "" };
    let token = tokens.take();
    let is_text = matches!(of, Native::Ascii | Native::Text);
    match token.kind {
        Kind::String if sign.is_empty() => native::parse(of, &token.string()?),
        Kind::Constant | Kind::Word if !is_text => native::parse(of, &format!("{sign}{}", token.text)),
        _ => None,
    }
}

fn read_tuple<'a>(
    mut fields: impl Iterator<Item = &'a Type>,
    tokens: &mut Lexer,
    bound: &BoundValues,
) -> Option<Vec<u8>> {
    Some(encode(between("()", tokens, |tokens| read_cell(fields.next()?, tokens, bound))?))
}

fn read_user(fields: &[(String, Type)], tokens: &mut Lexer, bound: &BoundValues) -> Option<Vec<u8>> {
    let mut values = vec![None; fields.len()];
    between("{}", tokens, |tokens| {
        let name = tokens.name()?;
        let at = fields.iter().position(|(field, _)| *field == name)?;
        tokens.expect(":")?;
        values[at] = read_cell(&fields[at].1, tokens, bound)?;
        Some(())
    })?;
    Some(encode(values))
}

fn read_cell(of: &Type, tokens: &mut Lexer, bound: &BoundValues) -> Option<Cell> {
    if tokens.eat("null") { Some(None) } else { read(of, tokens, bound).map(Some) }
}

fn between<T>(
    brackets: &str,
    tokens: &mut Lexer,
    mut item: impl FnMut(&mut Lexer) -> Option<T>,
) -> Option<Vec<T>> {
    let (open, close) = brackets.split_at(1);
    tokens.expect(open)?;
    let mut items = Vec::new();
    while !tokens.eat(close) {
        if !items.is_empty() {
            tokens.expect(",")?;
        }
        items.push(item(tokens)?);
    }
    Some(items)
}

/// The database sorts sets and maps. Where its order is not known here, they stay as they are written.
fn compare(of: &Type, a: &[u8], b: &[u8]) -> Ordering {
    use Native::*;
    match of {
        Type::Native(Ascii | Text | Blob | Inet | Date | Time | Boolean) => a.cmp(b),
        Type::Native(TinyInt | SmallInt | Int | BigInt | VarInt | Timestamp) => {
            native::integer(a).cmp(&native::integer(b))
        }
        _ => Ordering::Equal,
    }
}

fn collection(count: usize, values: Vec<Vec<u8>>) -> Vec<u8> {
    [&(count as i32).to_be_bytes()[..], &encode(values.into_iter().map(Some))].concat()
}

fn encode(cells: impl IntoIterator<Item = Cell>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for cell in cells {
        bytes.extend(cell.as_ref().map_or(-1, |value| value.len() as i32).to_be_bytes());
        bytes.extend(cell.unwrap_or_default());
    }
    bytes
}
