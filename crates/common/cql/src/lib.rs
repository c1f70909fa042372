//! The text of CQL, as far as unskew must read and write it. It knows no connection and no driver.
//!
//! [`Statement`] finds a statement's verb, its table and its restrictions. [`Type`] is a column's type as
//! `system_schema` spells it. It turns a key's encoded value into text for people, and text or a literal back into that
//! value. [`Definitions`] reads what `DESCRIBE` prints.

mod definition;
mod lexer;
mod statement;
mod types;
mod value;

pub use definition::{Definitions, TableDefinition};
pub use statement::{
    Assignments, Operator, Restriction, Select, Selector, Statement, Subject, TableName, Term, TermKind,
    Verb, Write,
};
pub use types::{Native, Type, UserTypes};
pub use value::{BoundValues, elements};

/// A keyspace's, a table's or a column's name in double quotes, which is right for any name.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// The first token after any spaces and comments, as it is spelled. That is quicker than [`Statement::parse`].
pub fn first_word(text: &str) -> &str {
    lexer::Lexer::new(text).peek().text
}
