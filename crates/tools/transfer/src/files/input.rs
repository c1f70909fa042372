//! Opening a stream: undoing gzip, making text of it, and finding its format.

use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;

use crate::files::charset::Text;
use crate::files::json::{self, Json, JsonLines};
use crate::files::options::{Escaping, Format, Options};
use crate::files::row::{ByteStream, Notes, Rows, Wanted};
use crate::files::window::Window;
use crate::files::{delimited, export};

/// Enough to tell what kind of file it is.
const HEAD_BYTES: u64 = 8;

pub struct Input {
    options: Options,
    /// As the user or the extension says.
    format: Option<Format>,
    window: Window,
    notes: Notes,
}

impl Input {
    /// Only the extension of `name` is looked at.
    pub fn new(
        bytes: impl Read + Send + 'static,
        name: &Path,
        options: &Options,
        notes: Notes,
    ) -> Result<Self> {
        let (mut head, mut rest) = split(Box::new(Fused(Some(bytes))))?;
        if head.starts_with(&[0x1f, 0x8b]) {
            (head, rest) = split(Box::new(Gzip(MultiGzDecoder::new(join(head, rest)))))?;
        }
        let named = Encoding::for_bom(&head).map(|(encoding, _)| encoding).or(options.encoding);
        refuse_binary(&head, named.is_some())?;
        let window =
            Window::new(Box::new(Text::new(BufReader::new(join(head, rest)), named, notes.clone())))?;
        Ok(Self { options: options.clone(), format: options.format.or(Format::of(name)), window, notes })
    }

    /// Whether `unskew export` wrote it as JSON Lines.
    pub fn is_export(&self) -> bool {
        export::begins(self.window.rest())
    }

    pub fn export(self) -> Result<(export::Header, export::Reader)> {
        export::Reader::new(JsonLines(self.window))
    }

    /// The rows of a table that has the `wanted` columns. In JSON a column may be a dotted path, and its field then has
    /// that name.
    pub fn rows(mut self, wanted: &[Wanted]) -> Result<Box<dyn Rows>> {
        self.window.skip_lines(self.options.skip_lines.unwrap_or(0))?;
        match self.format() {
            Format::Jsonl => Ok(Box::new(Json::new(self.window, &self.options, wanted)?)),
            format => delimited::open(self.window, format, &self.options, wanted, &self.notes),
        }
    }

    /// For CSV whose writer is known, unless the user has said how it is quoted.
    pub fn assume(&mut self, escaping: Escaping) {
        if self.format() != Format::Jsonl && !self.options.no_quoting {
            self.options.escape.get_or_insert(escaping);
        }
    }

    /// Whether the file has a column of this name, beside the `other` one. It tells a name with a comma from a list.
    pub fn has_column(&self, name: &str, other: &str) -> bool {
        match self.format() {
            Format::Jsonl => json::has_key(self.window.rest(), name),
            format => delimited::has_header(&self.window, format, &self.options, &[name, other]),
        }
    }

    fn format(&self) -> Format {
        let is_json = json::begins(self.window.rest()) || self.options.rows.is_some();
        self.format.unwrap_or(if is_json { Format::Jsonl } else { Format::Csv })
    }
}

fn split(mut bytes: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head, bytes))
}

fn join(head: Vec<u8>, rest: ByteStream) -> ByteStream {
    Box::new(Cursor::new(head).chain(rest))
}

fn refuse_binary(head: &[u8], has_encoding: bool) -> Result<()> {
    match head {
        [b'P', b'K', 3, 4, ..] | [0xd0, 0xcf, 0x11, 0xe0, ..] => {
            bail!("it is a zip archive or a workbook; save it as CSV")
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0xfd, b'7', b'z', ..] | [b'B', b'Z', b'h', _, b'1', b'A', ..] => {
            bail!("it is compressed, and not with gzip; unpack it into a pipe, and import -")
        }
        [b'P', b'A', b'R', b'1', ..=0x1f, ..] => bail!("it is Parquet; convert it to CSV or JSON Lines"),
        [0xff, 0xfe, 0, 0, ..] | [0, 0, ..] | [_, 0, 0, 0, ..] => {
            bail!("it is UTF-32 or binary; save it as UTF-8")
        }
        [0, ..] | [_, 0, ..] if !has_encoding => {
            bail!("it is binary, or UTF-16 with no byte-order mark; pass --encoding utf-16le or utf-16be")
        }
        _ => Ok(()),
    }
}

/// The decoder's own errors do not say that they are about gzip.
struct Gzip(MultiGzDecoder<ByteStream>);

impl Read for Gzip {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            io::Error::new(error.kind(), format!("the gzip data is cut short or damaged ({error})"))
        })
    }
}

/// Stays at its end. A terminal that has said "end" would be asked again.
struct Fused<R>(Option<R>);

impl<R: Read> Read for Fused<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.as_mut().map_or(Ok(0), |bytes| bytes.read(buffer))?;
        self.0.take_if(|_| length == 0 && !buffer.is_empty());
        Ok(length)
    }
}
