//! The types of columns.

use std::collections::HashMap;

use crate::lexer::Lexer;

/// Bounds the size of a type, and the depth of all that walks one.
const MAX_PARTS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Native {
    Ascii,
    BigInt,
    Blob,
    Boolean,
    Date,
    Decimal,
    Double,
    Float,
    Inet,
    Int,
    SmallInt,
    Text,
    Time,
    Timestamp,
    TimeUuid,
    TinyInt,
    Uuid,
    VarInt,
}

impl Native {
    pub(crate) fn named(name: &str) -> Option<Self> {
        Some(match name {
            "ascii" => Self::Ascii,
            "bigint" | "counter" => Self::BigInt,
            "blob" => Self::Blob,
            "boolean" => Self::Boolean,
            "date" => Self::Date,
            "decimal" => Self::Decimal,
            "double" => Self::Double,
            "float" => Self::Float,
            "inet" => Self::Inet,
            "int" => Self::Int,
            "smallint" => Self::SmallInt,
            "text" | "varchar" => Self::Text,
            "time" => Self::Time,
            "timestamp" => Self::Timestamp,
            "timeuuid" => Self::TimeUuid,
            "tinyint" => Self::TinyInt,
            "uuid" => Self::Uuid,
            "varint" => Self::VarInt,
            _ => return None,
        })
    }

    /// For the types that a vector holds with no length before each.
    pub(crate) fn width_in_vector(self) -> Option<usize> {
        match self {
            Self::Boolean => Some(1),
            Self::Int | Self::Float => Some(4),
            Self::BigInt | Self::Double | Self::Timestamp => Some(8),
            Self::Uuid | Self::TimeUuid => Some(16),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Native(Native),
    List(Box<Type>),
    Set(Box<Type>),
    Map(Box<Type>, Box<Type>),
    Tuple(Vec<Type>),
    User(Vec<(String, Type)>),
    /// Of elements that have a fixed width.
    Vector(Native),
    /// Any other. Its values are shown as blobs.
    Opaque,
}

/// A keyspace's rows of `system_schema.types`: for each type, the name and the type of each field.
pub type UserTypes = HashMap<String, Vec<(String, String)>>;

impl Type {
    /// Of a text such as `frozen<list<int>>`.
    pub fn parse(text: &str, user_types: &UserTypes) -> Self {
        let mut parts = 0;
        read(&mut Lexer::new(text), user_types, &mut parts).unwrap_or(Self::Opaque)
    }
}

fn read(tokens: &mut Lexer, user_types: &UserTypes, parts: &mut usize) -> Option<Type> {
    *parts += 1;
    let name = tokens.name().filter(|_| *parts <= MAX_PARTS)?;
    if !tokens.eat("<") {
        if let Some(native) = Native::named(&name) {
            return Some(Type::Native(native));
        }
        let field = |(name, text): &(String, String)| {
            Some((name.clone(), read(&mut Lexer::new(text), user_types, parts)?))
        };
        return user_types.get(&name)?.iter().map(field).collect::<Option<_>>().map(Type::User);
    }
    let first = read(tokens, user_types, parts)?;
    let found = match (name.as_str(), first) {
        ("frozen", inner) => inner,
        ("list", element) => Type::List(element.into()),
        ("set", element) => Type::Set(element.into()),
        ("map", key) if tokens.eat(",") => Type::Map(key.into(), read(tokens, user_types, parts)?.into()),
        ("vector", Type::Native(element)) if element.width_in_vector().is_some() && tokens.eat(",") => {
            tokens.take();
            Type::Vector(element)
        }
        ("tuple", first) => {
            let mut fields = vec![first];
            while tokens.eat(",") {
                fields.push(read(tokens, user_types, parts)?);
            }
            Type::Tuple(fields)
        }
        _ => return None,
    };
    tokens.expect(">").map(|()| found)
}
