//! Reads the clauses of a statement. Nothing here recurses, so no nesting can exhaust the stack.

use super::*;
use crate::lexer::{Kind, Lexer, Token};

/// Bounds the memory that one statement takes.
const MAX_EXPRESSIONS: usize = 65_536;

/// The keywords that end an expression.
const CLAUSES: &[&str] = &[
    "and", "or", "if", "from", "where", "using", "set", "group", "order", "per", "limit", "allow", "bypass",
    "insert", "update", "delete", "apply",
];
/// Of those, the ones that cannot be a column's name.
const RESERVED_AFTER_SELECTOR: &[&str] = &["from"];

pub(super) fn parse(text: &str) -> Statement {
    let mut parser = Parser { tokens: Lexer::new(text), functions: Vec::new(), expressions: 0 };
    let first = parser.tokens.peek();
    let verb = match () {
        () if first.is("select") => parser.select().map(|select| Verb::Select(select.into())),
        () if first.is("begin") => parser.batch().map(Verb::Write),
        () if first.is_any(&["insert", "update", "delete"]) => {
            parser.write().map(|write| Verb::Write(vec![write]))
        }
        () => return Statement { verb: Verb::Other, markers: 0 },
    };
    while parser.tokens.eat(";") {}
    match verb {
        Some(verb) if parser.tokens.is_at_end() => Statement { verb, markers: parser.tokens.markers() },
        _ => Statement { verb: Verb::Unknown, markers: 0 },
    }
}

struct Parser<'a> {
    tokens: Lexer<'a>,
    functions: Vec<String>,
    expressions: usize,
}

impl Parser<'_> {
    fn select(&mut self) -> Option<Select> {
        self.tokens.expect("select")?;
        let is_json = self.modifier("json");
        let is_distinct = self.modifier("distinct");
        let start = self.tokens.peek().start;
        let selectors = if self.tokens.eat("*") { Vec::new() } else { self.list(",", Self::selector)? };
        let selectors_span = self.tokens.since(start);
        self.tokens.expect("from")?;
        let table = self.table()?;
        let restrictions = self.clause(&["where"], Self::restrictions)?.unwrap_or_default();
        let has_group_by = self.clause(&["group", "by"], |parser| parser.list(",", Self::term))?.is_some();
        let order_by = self.clause(&["order", "by"], |parser| parser.list(",", Self::ordering))?;
        let nearest = self.clause(&["ann", "of"], Self::term)?;
        let per_partition_limit = self.clause(&["per", "partition", "limit"], Self::term)?;
        let limit = self.clause(&["limit"], Self::term)?;
        let allows_filtering = self.clause(&["allow", "filtering"], |_| Some(()))?.is_some();
        let bypass = self.clause(&["bypass", "cache"], |_| Some(()))?;
        let using = self.using()?;
        Some(Select {
            is_json,
            is_distinct,
            selectors,
            selectors_span,
            table,
            restrictions,
            has_group_by,
            order_by: order_by.unwrap_or_default(),
            per_partition_limit,
            limit,
            allows_filtering,
            has_other_clause: nearest.is_some() || bypass.is_some() || using,
            functions: std::mem::take(&mut self.functions),
        })
    }

    /// `JSON` and `DISTINCT` can also be the names of columns.
    fn modifier(&mut self, word: &str) -> bool {
        self.tokens.peek().is(word)
            && !self.tokens.peek_second().is_any(&["from", ",", "as", ".", "+", "-", "/", "%"])
            && self.tokens.eat(word)
    }

    fn selector(&mut self) -> Option<Selector> {
        let first = self.tokens.peek();
        let is_alone = self.tokens.peek_second().is_any(&[",", "from", "as"]);
        let span = self.expression(RESERVED_AFTER_SELECTOR)?.span;
        Some(Selector { column: first.name().filter(|_| is_alone), span })
    }

    fn ordering(&mut self) -> Option<(String, bool)> {
        self.count()?;
        let column = self.tokens.name()?;
        Some((column, !self.tokens.eat("asc") && self.tokens.eat("desc")))
    }

    fn batch(&mut self) -> Option<Vec<Write>> {
        self.tokens.expect("begin")?;
        let _ = self.tokens.eat("unlogged") || self.tokens.eat("counter");
        self.tokens.expect("batch")?;
        self.using()?;
        let mut writes = Vec::new();
        while !self.tokens.eat("apply") {
            writes.push(self.write()?);
            self.tokens.eat(";");
        }
        self.tokens.expect("batch")?;
        Some(writes)
    }

    fn write(&mut self) -> Option<Write> {
        let verb = self.tokens.take();
        let write = match () {
            () if verb.is("insert") => self.insert()?,
            () if verb.is("update") => self.update()?,
            () if verb.is("delete") => self.delete()?,
            () => return None,
        };
        self.clause(&["if"], |parser| parser.list("and", Self::term))?;
        self.using()?;
        Some(write)
    }

    fn insert(&mut self) -> Option<Write> {
        self.tokens.expect("into")?;
        let table = self.table()?;
        if self.tokens.eat("json") {
            let object = self.expression(&[&["default"], CLAUSES].concat())?;
            self.clause(&["default"], Self::term)?;
            return Some(Write { table, key: Assignments::Json(object) });
        }
        let columns = self.bracketed(Self::column)?;
        self.tokens.expect("values")?;
        let values = self.bracketed(Self::term)?;
        let equal = |(column, term): (String, Term)| Restriction {
            subject: Subject::Column(column),
            operator: Operator::Equal,
            span: term.span.clone(),
            terms: vec![term],
        };
        Some(Write { table, key: Assignments::Columns(columns.into_iter().zip(values).map(equal).collect()) })
    }

    fn update(&mut self) -> Option<Write> {
        let table = self.table()?;
        self.using()?;
        self.tokens.expect("set")?;
        self.list(",", |parser| parser.expression(&["where"]))?;
        self.tokens.expect("where")?;
        Some(Write { table, key: Assignments::Columns(self.restrictions()?) })
    }

    fn delete(&mut self) -> Option<Write> {
        if !self.tokens.peek().is("from") {
            self.list(",", Self::selector)?;
        }
        self.tokens.expect("from")?;
        let table = self.table()?;
        self.using()?;
        self.tokens.expect("where")?;
        Some(Write { table, key: Assignments::Columns(self.restrictions()?) })
    }

    fn using(&mut self) -> Option<bool> {
        Some(self.clause(&["using"], |parser| parser.list("and", Self::term))?.is_some())
    }

    fn table(&mut self) -> Option<TableName> {
        let first = self.tokens.name()?;
        Some(match self.tokens.eat(".") {
            true => TableName { keyspace: Some(first), table: self.tokens.name()? },
            false => TableName { keyspace: None, table: first },
        })
    }

    fn column(&mut self) -> Option<String> {
        self.count()?;
        self.tokens.name()
    }

    fn restrictions(&mut self) -> Option<Vec<Restriction>> {
        self.list("and", Self::restriction)
    }

    fn restriction(&mut self) -> Option<Restriction> {
        let start = self.tokens.peek().start;
        let mut brackets = 0;
        while self.tokens.peek().is("(") && !self.is_at_columns() {
            self.tokens.take();
            brackets += 1;
        }
        let subject = self.subject()?;
        let (operator, terms) = self.comparison()?;
        (0..brackets).try_for_each(|_| self.tokens.expect(")"))?;
        Some(Restriction { subject, operator, terms, span: self.tokens.since(start) })
    }

    fn is_at_columns(&self) -> bool {
        let mut ahead = self.tokens.clone();
        ahead.eat("(") && ahead.name().is_some() && ahead.peek().is_any(&[",", ")"])
    }

    /// One that is neither a column nor a tuple of them is left for [`Self::comparison`] to step over.
    fn subject(&mut self) -> Option<Subject> {
        if self.is_at_columns() {
            return self.bracketed(Self::column).map(Subject::Columns);
        }
        if self.tokens.peek_second().is_any(&["(", "[", "."]) {
            return Some(Subject::Other);
        }
        self.column().map(Subject::Column)
    }

    fn comparison(&mut self) -> Option<(Operator, Vec<Term>)> {
        let operator = match self.tokens.peek().text {
            "=" => Operator::Equal,
            "<" => Operator::Less,
            "<=" => Operator::LessOrEqual,
            ">" => Operator::Greater,
            ">=" => Operator::GreaterOrEqual,
            _ if self.tokens.peek().is("in") && self.tokens.peek_second().is("(") => Operator::In,
            _ if self.tokens.peek().is("in") => Operator::InList,
            _ => {
                // A bracket after one of these is no call.
                let is_between = self.tokens.eat("between");
                for word in ["not", "like", "contains", "key"] {
                    self.tokens.eat(word);
                }
                self.term()?;
                if is_between && self.tokens.eat("and") {
                    self.term()?;
                }
                return Some((Operator::Other, Vec::new()));
            }
        };
        self.tokens.take();
        let terms = if operator == Operator::In { self.bracketed(Self::term)? } else { vec![self.term()?] };
        Some((operator, terms))
    }

    fn term(&mut self) -> Option<Term> {
        self.expression(CLAUSES)
    }

    /// Steps over at least one token, up to a comma, a closing bracket or one of `ends` that is outside its own brackets.
    fn expression(&mut self, ends: &[&str]) -> Option<Term> {
        self.count()?;
        let first = self.tokens.peek();
        let calls = self.functions.len();
        let first_marker = self.tokens.markers();
        let mut depth = 0usize;
        let mut is_qualified = false;
        loop {
            let token = self.tokens.take();
            match (token.kind, token.text) {
                (Kind::End | Kind::Broken, _) => return None,
                (Kind::Symbol, "(" | "[" | "{") => depth += 1,
                (Kind::Symbol, ")" | "]" | "}") => depth = depth.checked_sub(1)?,
                (Kind::Word | Kind::QuotedName, _) if !is_qualified => self.note_call(token)?,
                _ => {}
            }
            is_qualified = token.is(".");
            let next = self.tokens.peek();
            let is_last = next.kind == Kind::End || next.is_any(&[",", ")", ";"]) || next.is_any(ends);
            if depth == 0 && is_last && !is_qualified {
                break;
            }
        }
        let span = self.tokens.since(first.start);
        let markers = first_marker..self.tokens.markers();
        let kind = match first.kind {
            Kind::Marker(position) if span.len() == first.text.len() => {
                TermKind::Marker { position, name: first.marker_name() }
            }
            _ if !markers.is_empty() || self.functions.len() > calls => TermKind::Other,
            _ => TermKind::Literal,
        };
        Some(Term { kind, span, markers })
    }

    /// Notes the function whose name begins with the token that was just taken, if it is one.
    fn note_call(&mut self, first: Token) -> Option<()> {
        if !self.tokens.peek().is_any(&["(", "."]) || first.is("in") {
            return Some(());
        }
        let mut ahead = self.tokens.clone();
        let mut name = first.name()?;
        if ahead.eat(".") {
            name = format!("{name}.{}", ahead.name().unwrap_or_default());
        }
        if ahead.peek().is("(") {
            self.count()?;
            self.functions.push(name);
        }
        Some(())
    }

    fn count(&mut self) -> Option<()> {
        self.expressions += 1;
        (self.expressions <= MAX_EXPRESSIONS).then_some(())
    }

    /// The outer `None` is a failure, and the inner one a clause that is absent.
    fn clause<T>(&mut self, words: &[&str], body: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if !self.tokens.peek().is(words[0]) {
            return Some(None);
        }
        words.iter().try_for_each(|word| self.tokens.expect(word))?;
        body(self).map(Some)
    }

    fn list<T>(&mut self, separator: &str, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.tokens.eat(separator) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn bracketed<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        self.tokens.expect("(")?;
        let items = if self.tokens.peek().is(")") { Vec::new() } else { self.list(",", item)? };
        self.tokens.expect(")")?;
        Some(items)
    }
}
