//! Goes from row to row of a JSON file, and holds one at a time.
//!
//! The file is a sequence of objects and of lists of objects. With `--rows`, those objects are not the rows: the walk
//! enters them, follows the path through any objects and lists, and passes over what lies beside it.

use anyhow::{Context, Result, bail, ensure};

use crate::files::json::scan;
use crate::files::row::{LISTED_COLUMNS, ROW_BYTES, excerpt};
use crate::files::window::Window;

/// How many members beside the path are kept, and how large each may be.
const KEPT_MEMBERS: usize = 256;
const KEPT_BYTES: usize = ROW_BYTES / KEPT_MEMBERS;

pub(super) struct Walk {
    pub window: Window,
    /// The path of the list of rows, or nothing.
    path: String,
    open: Vec<Container>,
    has_found_path: bool,
    /// The first keys beside the path, for a message.
    other_keys: Vec<String>,
    /// The members before the rows, in the object that holds them: each key, and its value as it is spelt.
    pub enclosing: Vec<(String, String)>,
}

/// Each has how many bytes of the path lead to it.
#[derive(Clone, Copy)]
enum Container {
    List(usize),
    Object(usize),
}

/// What the window begins with.
pub(super) enum Found {
    /// A row of this length, or as much as a row may take.
    Row(Option<usize>),
    End,
}

impl Walk {
    pub fn new(window: Window, path: Option<&str>) -> Self {
        let path = path.map(|path| format!("{}.", path.trim_start_matches('.'))).unwrap_or_default();
        Self {
            window,
            path,
            open: Vec::new(),
            has_found_path: false,
            other_keys: Vec::new(),
            enclosing: Vec::new(),
        }
    }

    pub fn next(&mut self) -> Result<Found> {
        while let Some(byte) = self.peek()? {
            match (self.open.last().copied(), byte) {
                (Some(Container::List(_)), b']') | (Some(Container::Object(_)), b'}') => {
                    self.open.pop();
                    self.window.consume(1);
                }
                (Some(Container::Object(depth)), _) => self.member(depth)?,
                (Some(Container::List(depth)), b'{') if depth < self.path.len() => {
                    self.enter(Container::Object(depth))
                }
                (None, b'{') if !self.path.is_empty() => self.enter(Container::Object(0)),
                (Some(Container::List(_)), _) => return self.value_length().map(Found::Row),
                (None, b'{') => return self.window.parse(scan::row_length).map(Found::Row),
                (None, _) => match self.list_opening()? {
                    Some(length) => {
                        self.window.consume(length - 1);
                        self.enter(Container::List(0));
                    }
                    None => return Ok(Found::Row(Some(self.window.line_length()?))),
                },
            }
        }
        ensure!(self.open.is_empty(), "it is cut short: a list or an object is still open at its end");
        ensure!(
            self.has_found_path || self.other_keys.is_empty(),
            "there is no list {:?}; the keys are {}",
            self.path.trim_end_matches('.'),
            self.other_keys.join(", ")
        );
        Ok(Found::End)
    }

    /// The next byte that matters. Files that were joined end to end have a byte-order mark at each seam.
    fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            self.window.look_ahead(3)?;
            let length = match self.window.rest() {
                [b' ' | b'\t' | b'\r' | b'\n' | b',', ..] => 1,
                [0xef, 0xbb, 0xbf, ..] => 3,
                rest => return Ok(rest.first().copied()),
            };
            self.window.consume(length);
        }
    }

    fn enter(&mut self, container: Container) {
        if matches!(container, Container::Object(_)) {
            self.enclosing.clear();
        }
        self.open.push(container);
        self.window.consume(1);
    }

    /// The length up to and with the bracket of a list of objects. A line such as `[INFO] started` is none.
    fn list_opening(&mut self) -> Result<Option<usize>> {
        self.window.look_ahead(4 << 10)?;
        let rest = self.window.rest();
        let start =
            if is_assignment(rest) { rest.iter().position(|byte| *byte == b'[').unwrap_or(0) } else { 0 };
        let Some(elements) = rest[start..].strip_prefix(b"[") else { return Ok(None) };
        let is_list = matches!(elements.trim_ascii_start(), [b'{' | b']', ..])
            || matches!(elements, [b'\r' | b'\n', ..]);
        Ok(is_list.then_some(start + 1))
    }

    fn value_length(&mut self) -> Result<Option<usize>> {
        let length = self.window.parse(|bytes, is_last| match scan::value_length(bytes) {
            None if !is_last => None,
            length => Some(length),
        })?;
        let line = self.window.line();
        length
            .map(|length| length.with_context(|| format!("line {line}: it is cut short in this value")))
            .transpose()
    }

    fn member(&mut self, depth: usize) -> Result<()> {
        let line = self.window.line();
        let length = self.value_length()?.with_context(|| self.window.too_long())?;
        let key = serde_json::from_slice::<String>(self.window.consume(length)).ok();
        let (Some(key), Some(b':')) = (key, self.peek()?) else {
            bail!("line {line}: expected a key and a colon")
        };
        self.window.consume(1);
        let is_on_path = self.path[depth..].strip_prefix(&key).is_some_and(|rest| rest.starts_with('.'));
        let depth = depth + key.len() + 1;
        match self.peek()? {
            Some(b'[') if is_on_path => {
                self.has_found_path |= depth == self.path.len();
                self.enter(Container::List(depth));
            }
            Some(b'{') if is_on_path && depth < self.path.len() => self.enter(Container::Object(depth)),
            _ if is_on_path && !self.window.rest().starts_with(b"null") => {
                bail!("line {line}: {} is not a list", excerpt(&key))
            }
            _ => self.pass_over(key)?,
        }
        Ok(())
    }

    /// Keeps a member beside the path if there is room, and otherwise passes over it, whatever its size.
    fn pass_over(&mut self, key: String) -> Result<()> {
        if self.other_keys.len() < LISTED_COLUMNS && !self.other_keys.contains(&excerpt(&key)) {
            self.other_keys.push(excerpt(&key));
        }
        let Some(length) = self.value_length()? else { return self.pass_over_large() };
        let value = str::from_utf8(self.window.consume(length));
        if let Ok(value) = value
            && self.enclosing.len() < KEPT_MEMBERS
            && key.len() + length <= KEPT_BYTES
        {
            self.enclosing.push((key, value.to_owned()));
        }
        Ok(())
    }

    fn pass_over_large(&mut self) -> Result<()> {
        let mut depth = 0;
        while let Some(byte) = self.peek()? {
            depth += i64::from(b"{[".contains(&byte)) - i64::from(b"}]".contains(&byte));
            let length = self.window.parse(|bytes, is_last| {
                scan::tokens(bytes).next().map(|token| token.end).filter(|end| is_last || *end < bytes.len())
            })?;
            self.window.consume(length.with_context(|| self.window.too_long())?);
            if depth <= 0 {
                break;
            }
        }
        Ok(())
    }
}

/// The files of a Twitter archive are scripts: `window.YTD.tweets.part0 = [`.
pub(super) fn is_assignment(bytes: &[u8]) -> bool {
    bytes.starts_with(b"window.YTD.")
}
