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
    Duration,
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

/// The usual name of a type comes before any other.
const NAMES: [(&str, Native); 21] = [
    ("ascii", Native::Ascii),
    ("bigint", Native::BigInt),
    ("blob", Native::Blob),
    ("boolean", Native::Boolean),
    ("counter", Native::BigInt),
    ("date", Native::Date),
    ("decimal", Native::Decimal),
    ("double", Native::Double),
    ("duration", Native::Duration),
    ("float", Native::Float),
    ("inet", Native::Inet),
    ("int", Native::Int),
    ("smallint", Native::SmallInt),
    ("text", Native::Text),
    ("time", Native::Time),
    ("timestamp", Native::Timestamp),
    ("timeuuid", Native::TimeUuid),
    ("tinyint", Native::TinyInt),
    ("uuid", Native::Uuid),
    ("varchar", Native::Text),
    ("varint", Native::VarInt),
];

impl Native {
    pub(crate) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|(known, _)| *known == name).map(|(_, native)| *native)
    }

    pub fn name(self) -> &'static str {
        NAMES.iter().find(|(_, native)| *native == self).expect("each type has a name").0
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
        TypeReader { user_types, parts: 0, has_vectors: true }.whole(text).unwrap_or(Self::Opaque)
    }

    /// For values that come as text, in which a vector of any type is a list.
    pub fn parse_for_text(text: &str, user_types: &UserTypes) -> Self {
        TypeReader { user_types, parts: 0, has_vectors: false }.whole(text).unwrap_or(Self::Opaque)
    }
}

struct TypeReader<'a> {
    user_types: &'a UserTypes,
    /// How many types have been read.
    parts: usize,
    has_vectors: bool,
}

impl TypeReader<'_> {
    fn whole(&mut self, text: &str) -> Option<Type> {
        self.read(&mut Lexer::new(text))
    }

    fn read(&mut self, tokens: &mut Lexer) -> Option<Type> {
        self.parts += 1;
        let name = tokens.name().filter(|_| self.parts <= MAX_PARTS)?;
        if !tokens.eat("<") {
            if let Some(native) = Native::named(&name) {
                return Some(Type::Native(native));
            }
            let fields = self.user_types.get(&name)?;
            let field = |(name, text): &(String, String)| Some((name.clone(), self.whole(text)?));
            return fields.iter().map(field).collect::<Option<_>>().map(Type::User);
        }
        let first = self.read(tokens)?;
        let found = match (name.as_str(), first) {
            ("frozen", inner) => inner,
            ("list", element) => Type::List(element.into()),
            ("set", element) => Type::Set(element.into()),
            ("map", key) if tokens.eat(",") => Type::Map(key.into(), self.read(tokens)?.into()),
            ("vector", element) if !self.has_vectors && tokens.eat(",") => {
                tokens.take();
                Type::List(element.into())
            }
            ("vector", Type::Native(element)) if element.width_in_vector().is_some() && tokens.eat(",") => {
                tokens.take();
                Type::Vector(element)
            }
            ("tuple", first) => {
                let mut fields = vec![first];
                while tokens.eat(",") {
                    fields.push(self.read(tokens)?);
                }
                Type::Tuple(fields)
            }
            _ => return None,
        };
        tokens.expect(">").map(|()| found)
    }
}
