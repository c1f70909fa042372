//! Cuts CQL into tokens, without allocating. Any text is accepted: what cannot be a token becomes [`Kind::Broken`].

use std::ops::Range;

const MICRO: &[u8] = "µ".as_bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A keyword, or a name without quotes.
    Word,
    QuotedName,
    String,
    /// A number, a UUID, a blob or a duration.
    Constant,
    /// `?` or `:name`, and how many came before it.
    Marker(usize),
    Symbol,
    /// A quote or a comment that is never closed, or a character that CQL does not have. It takes the rest of the text.
    Broken,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl Token<'_> {
    /// Whether it is this keyword or symbol.
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(wanted)
    }

    pub fn is_any(&self, wanted: &[&str]) -> bool {
        wanted.iter().any(|wanted| self.is(wanted))
    }

    /// As the schema spells it.
    pub fn name(&self) -> Option<String> {
        match self.kind {
            Kind::Word => Some(self.text.to_ascii_lowercase()),
            Kind::QuotedName => Some(self.text[1..self.text.len() - 1].replace("\"\"", "\"")),
            _ => None,
        }
    }

    /// What stands between the quotes.
    pub fn string(&self) -> Option<String> {
        match self.kind {
            Kind::String if self.text.starts_with('$') => Some(self.text[2..self.text.len() - 2].into()),
            Kind::String => Some(self.text[1..self.text.len() - 1].replace("''", "'")),
            _ => None,
        }
    }

    /// The name of a marker that has one.
    pub fn marker_name(&self) -> Option<String> {
        Lexer::new(self.text.strip_prefix(':')?).name()
    }
}

/// A cursor over the tokens. Clone it to look ahead.
#[derive(Clone)]
pub(crate) struct Lexer<'a> {
    text: &'a str,
    next: Token<'a>,
    /// Where the last token that was taken ends.
    taken_to: usize,
    markers: usize,
    open_braces: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        let start = Token { kind: Kind::Symbol, text: "", start: 0 };
        let mut lexer = Self { text, next: start, taken_to: 0, markers: 0, open_braces: 0 };
        lexer.take();
        lexer
    }

    pub fn peek(&self) -> Token<'a> {
        self.next
    }

    pub fn peek_second(&self) -> Token<'a> {
        let mut ahead = self.clone();
        ahead.take();
        ahead.next
    }

    pub fn take(&mut self) -> Token<'a> {
        let taken = self.next;
        self.taken_to = taken.start + taken.text.len();
        let start = self.taken_to + trivia(&self.text[self.taken_to..]);
        let (kind, length) = self.scan(&self.text[start..], taken);
        self.next = Token { kind, text: &self.text[start..start + length], start };
        taken
    }

    /// Takes this keyword or symbol if it comes next.
    pub fn eat(&mut self, wanted: &str) -> bool {
        let is_next = self.next.is(wanted);
        if is_next {
            self.take();
        }
        is_next
    }

    pub fn expect(&mut self, wanted: &str) -> Option<()> {
        self.eat(wanted).then_some(())
    }

    pub fn name(&mut self) -> Option<String> {
        self.take().name()
    }

    pub fn is_at_end(&self) -> bool {
        self.next.kind == Kind::End
    }

    /// From `start` to the end of the last token that was taken.
    pub fn since(&self, start: usize) -> Range<usize> {
        start..self.taken_to.max(start)
    }

    /// How many were taken.
    pub fn markers(&self) -> usize {
        if let Kind::Marker(before) = self.next.kind { before } else { self.markers }
    }

    /// Takes a hint of a type, as in `(int) 7`, if one comes next. It does not change a value.
    pub fn eat_hint(&mut self) -> bool {
        let mut ahead = self.clone();
        if !ahead.eat("(") || !matches!(ahead.next.kind, Kind::Word | Kind::QuotedName) {
            return false;
        }
        while matches!(ahead.next.kind, Kind::Word | Kind::QuotedName | Kind::Constant)
            || ahead.next.is_any(&["<", ">", ",", "."])
        {
            ahead.take();
        }
        let is_hint = ahead.eat(")") && !ahead.is_at_end() && !ahead.next.is_any(&[",", ":", ")", "]", "}"]);
        if is_hint {
            *self = ahead;
        }
        is_hint
    }

    fn scan(&mut self, rest: &str, previous: Token) -> (Kind, usize) {
        let whole = |kind, length: Option<usize>| length.map_or((Kind::Broken, rest.len()), |n| (kind, n));
        let bytes = rest.as_bytes();
        match bytes {
            [] => (Kind::End, 0),
            _ if starts_with_uuid(bytes) => (Kind::Constant, 36),
            [b'a'..=b'z' | b'A'..=b'Z', ..] => (Kind::Word, word(bytes)),
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => (Kind::Constant, number(bytes)),
            [b'"', ..] => whole(Kind::QuotedName, quoted(bytes)),
            [b'\'', ..] => whole(Kind::String, quoted(bytes)),
            [b'$', b'$', ..] => whole(Kind::String, rest[2..].find("$$").map(|at| at + 4)),
            [b'/', b'*', ..] => (Kind::Broken, rest.len()),
            [b'?', ..] => (self.marker(), 1),
            [b':', ..] if !self.separates_pair(previous) => whole(self.marker(), named_marker(rest)),
            [b'<' | b'>' | b'!', b'=', ..] => (Kind::Symbol, 2),
            [symbol, ..] if symbol.is_ascii_punctuation() => {
                self.open_braces += usize::from(*symbol == b'{');
                self.open_braces = self.open_braces.saturating_sub(usize::from(*symbol == b'}'));
                (Kind::Symbol, 1)
            }
            _ => (Kind::Broken, rest.len()),
        }
    }

    fn marker(&mut self) -> Kind {
        self.markers += 1;
        Kind::Marker(self.markers - 1)
    }

    /// In `{a: b, c: :d}` only the last colon begins a marker.
    fn separates_pair(&self, previous: Token) -> bool {
        self.open_braces > 0 && (previous.kind != Kind::Symbol || previous.is_any(&[")", "]", "}"]))
    }
}

/// The length of the spaces and comments at the start.
fn trivia(text: &str) -> usize {
    let mut rest = text;
    loop {
        rest = rest.trim_ascii_start();
        rest = match rest.as_bytes() {
            [b'-', b'-', ..] | [b'/', b'/', ..] => rest.find(['\n', '\r']).map_or("", |at| &rest[at..]),
            [b'/', b'*', ..] if let Some(at) = rest[2..].find("*/") => &rest[at + 4..],
            _ => return text.len() - rest.len(),
        };
    }
}

fn word(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric() || **byte == b'_').count()
}

/// With its fraction and its exponent, the digits of a blob, or the units of a duration. A keyword may follow with no
/// space, as in `1LIMIT`.
fn number(bytes: &[u8]) -> usize {
    let run =
        |at: usize, fits: fn(&u8) -> bool| at + bytes[at..].iter().take_while(|byte| fits(byte)).count();
    if matches!(bytes, [b'0', b'x' | b'X', ..]) {
        return run(2, u8::is_ascii_hexdigit);
    }
    let whole = run(1, u8::is_ascii_digit);
    let mantissa = match &bytes[whole..] {
        [b'.', b'.', ..] => return whole,
        [b'.', ..] => run(whole + 1, u8::is_ascii_digit),
        rest if starts_with_unit(rest) => return whole + units(rest),
        _ => whole,
    };
    match &bytes[mantissa..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            run(mantissa + 2, u8::is_ascii_digit)
        }
        _ => mantissa,
    }
}

fn starts_with_unit(bytes: &[u8]) -> bool {
    bytes.starts_with(MICRO)
        || bytes.first().is_some_and(|byte| b"ymwdhsun".contains(&byte.to_ascii_lowercase()))
}

/// The rest of a duration such as `1h30m`.
fn units(bytes: &[u8]) -> usize {
    let mut at = word(bytes);
    while bytes[at..].starts_with(MICRO) {
        at += MICRO.len() + word(&bytes[at + MICRO.len()..]);
    }
    at
}

fn starts_with_uuid(bytes: &[u8]) -> bool {
    let fits = |(at, byte): (usize, &u8)| match at {
        8 | 13 | 18 | 23 => *byte == b'-',
        _ => byte.is_ascii_hexdigit(),
    };
    bytes.get(..36).is_some_and(|start| start.iter().enumerate().all(fits))
}

/// Up to the quote that closes the first. A doubled one does not.
fn quoted(bytes: &[u8]) -> Option<usize> {
    let quote = bytes[0];
    let mut at = 1;
    loop {
        at += bytes[at..].iter().position(|byte| *byte == quote)? + 1;
        if bytes.get(at) != Some(&quote) {
            return Some(at);
        }
        at += 1;
    }
}

fn named_marker(text: &str) -> Option<usize> {
    let start = 1 + trivia(&text[1..]);
    match &text.as_bytes()[start..] {
        name @ [b'"', ..] => Some(start + quoted(name)?),
        name @ [first, ..] if first.is_ascii_alphabetic() => Some(start + word(name)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tokens(text: &str) -> String {
        let mut lexer = Lexer::new(text);
        let tokens = std::iter::from_fn(|| Some(lexer.take()).filter(|token| token.kind != Kind::End));
        tokens.map(|token| format!("{:?} {}", token.kind, token.text)).collect::<Vec<_>>().join(" | ")
    }

    #[test]
    fn what_looks_like_cql_in_strings_and_comments_is_not_taken_for_it() {
        for (text, expected) in [
            ("a -- ?\n/* ' */ 'it''s ?' // x", "Word a | String 'it''s ?'"),
            ("$$ ' ? $$\"a\"\"?\"?", "String $$ ' ? $$ | QuotedName \"a\"\"?\" | Marker(0) ?"),
            ("-1.5e-3>=0xe-1", "Constant -1.5e-3 | Symbol >= | Constant 0xe | Constant -1"),
            ("abcdef01-0000-0000-0000-000000000000", "Constant abcdef01-0000-0000-0000-000000000000"),
            (
                "{a:b:: c}:d",
                "Symbol { | Word a | Symbol : | Word b | Symbol : | Marker(0) : c | Symbol } | Marker(1) :d",
            ),
            ("1IF 0xfLIMIT 1h2µs", "Constant 1 | Word IF | Constant 0xf | Word LIMIT | Constant 1h2µs"),
            ("a 'open", "Word a | Broken 'open"),
            ("/*/ a", "Broken /*/ a"),
            ("é a", "Broken é a"),
        ] {
            assert_eq!(tokens(text), expected);
        }
    }
}
