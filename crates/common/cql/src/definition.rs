//! The statements that create tables and types, as `DESCRIBE` prints them. Everything else in the text is passed over.

use crate::UserTypes;
use crate::lexer::{Kind, Lexer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definitions {
    pub tables: Vec<TableDefinition>,
    pub user_types: UserTypes,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct TableDefinition {
    pub name: String,
    /// The name and the type of each.
    pub columns: Vec<(String, String)>,
    pub partition_key: Vec<String>,
    pub clustering: Vec<String>,
    pub statics: Vec<String>,
    pub default_ttl_seconds: i32,
}

impl Definitions {
    /// The error is the line, from 1, of a statement that cannot be read.
    pub fn parse(text: &str) -> Result<Self, usize> {
        let mut found = Self::default();
        let mut tokens = Lexer::new(text);
        while !tokens.is_at_end() {
            let first = tokens.take();
            let line = || text[..first.start].matches('\n').count() + 1;
            if first.kind == Kind::Broken {
                return Err(line());
            } else if first.is("create") && tokens.eat("table") {
                found.tables.push(table(text, &mut tokens).ok_or_else(line)?);
            } else if first.is("create") && tokens.eat("type") {
                let fields = fields(text, &mut tokens).ok_or_else(line)?;
                found.user_types.insert(fields.name, fields.columns);
            }
        }
        Ok(found)
    }
}

fn table(text: &str, tokens: &mut Lexer) -> Option<TableDefinition> {
    let mut table = fields(text, tokens)?;
    while !tokens.is_at_end() && !tokens.peek().is_any(&[";", "create"]) && tokens.peek().kind != Kind::Broken
    {
        if tokens.take().is("default_time_to_live") {
            tokens.expect("=")?;
            table.default_ttl_seconds = tokens.take().text.trim_matches('\'').parse().ok()?;
        }
    }
    let is_column = |name: &String| table.columns.iter().any(|column| column.0 == *name);
    let has_key =
        !table.partition_key.is_empty() && table.partition_key.iter().chain(&table.clustering).all(is_column);
    has_key.then_some(table)
}

/// The name, and what follows it in brackets.
fn fields(text: &str, tokens: &mut Lexer) -> Option<TableDefinition> {
    if tokens.eat("if") {
        tokens.expect("not").and(tokens.expect("exists"))?;
    }
    let mut table = TableDefinition { name: tokens.name()?, ..TableDefinition::default() };
    if tokens.eat(".") {
        table.name = tokens.name()?;
    }
    tokens.expect("(")?;
    while !tokens.eat(")") {
        if tokens.eat("primary") {
            primary_key(tokens, &mut table)?;
        } else {
            column(text, tokens, &mut table)?;
        }
        tokens.eat(",");
    }
    Some(table)
}

fn primary_key(tokens: &mut Lexer, table: &mut TableDefinition) -> Option<()> {
    tokens.expect("key").and(tokens.expect("("))?;
    let is_composite = tokens.eat("(");
    table.partition_key = vec![tokens.name()?];
    while is_composite && !tokens.eat(")") {
        tokens.expect(",")?;
        table.partition_key.push(tokens.name()?);
    }
    while tokens.eat(",") {
        table.clustering.push(tokens.name()?);
    }
    tokens.expect(")")
}

fn column(text: &str, tokens: &mut Lexer, table: &mut TableDefinition) -> Option<()> {
    let name = tokens.name()?;
    let start = tokens.take().start;
    skip_group(tokens, "<", ">")?;
    table.columns.push((name.clone(), text[tokens.since(start)].into()));
    while !tokens.peek().is_any(&[",", ")"]) {
        match tokens.take() {
            token if token.is("static") => table.statics.push(name.clone()),
            token if token.is("primary") => table.partition_key = vec![name.clone()],
            token if token.kind == Kind::End => return None,
            // The arguments of a mask.
            _ => skip_group(tokens, "(", ")")?,
        }
    }
    Some(())
}

/// Takes a pair of brackets and all between them, if one comes next.
fn skip_group(tokens: &mut Lexer, open: &str, close: &str) -> Option<()> {
    let mut depth = usize::from(tokens.eat(open));
    while depth > 0 {
        let token = Some(tokens.take()).filter(|token| token.kind != Kind::End)?;
        depth = depth + usize::from(token.is(open)) - usize::from(token.is(close));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tables_and_types_are_found_among_other_text() {
        let text = r#"WARNING: cqlsh was built against 5.0.0!
            CREATE TYPE ks.place (city text, "Zip" int);
            create table if not exists ks."T" (a int, "B" text MASKED WITH mask_inner(1, null), c time, s int STATIC,
              m map<int, frozen<place>>, PRIMARY KEY ((a, "B"), c)
            ) WITH comment = 'CREATE TABLE; default_time_to_live = 1' AND default_time_to_live = 60;
            CREATE TABLE u (k int PRIMARY KEY)"#;
        let Definitions { tables, user_types } = Definitions::parse(text).unwrap();
        assert_eq!(user_types["place"][1], ("Zip".into(), "int".into()));
        let [first, second] = &tables[..] else { panic!("{tables:?}") };
        assert_eq!((&*first.name, first.default_ttl_seconds), ("T", 60));
        assert_eq!(
            [&first.partition_key, &first.clustering, &first.statics].map(|names| names.join(" ")),
            ["a B", "c", "s"]
        );
        assert_eq!(first.columns[4].1, "map<int, frozen<place>>");
        assert_eq!(second.partition_key, ["k"]);
    }

    #[test]
    fn a_statement_that_is_cut_short_or_has_no_key_is_named_by_its_line() {
        let whole = "\nCREATE TABLE t (k int, v list<int>, PRIMARY KEY (k))";
        for length in "\nCREATE TABLE".len()..whole.len() {
            assert_eq!(Definitions::parse(&whole[..length]), Err(2), "{length}");
        }
        assert_eq!(Definitions::parse("CREATE TABLE t (k int)"), Err(1));
    }
}
