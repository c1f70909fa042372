//! Opening a stream: undoing gzip, finding the encoding and the format, and keeping a head to look at.

use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail, ensure};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use flate2::read::MultiGzDecoder;

use crate::files::charset::{Charset, Transcoder};
use crate::files::delimited::Delimited;
use crate::files::export;
use crate::files::json_lines::JsonLines;
use crate::files::layout::{self, Layout};
use crate::files::options::{Format, Options};
use crate::files::row::{ByteStream, Notes, Rows};

const HEAD_BYTES: u64 = 64 << 10;

pub struct Input {
    options: Options,
    format: Format,
    /// The first bytes, without a byte-order mark.
    head: Vec<u8>,
    rest: ByteStream,
    charset: Charset,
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
        let (mut head, mut rest) = split(Box::new(bytes))?;
        if head.starts_with(&[0x1f, 0x8b]) {
            (head, rest) = split(Box::new(Gzip(MultiGzDecoder::new(join(head, rest)))))?;
        }
        refuse_binary(&head)?;
        let marked = Encoding::for_bom(&head);
        head.drain(..marked.map_or(0, |(_, length)| length));
        let named = marked.map(|(encoding, _)| encoding).or(options.encoding).or(unmarked_utf16(&head));
        if let Some(encoding) = named.filter(|encoding| *encoding != UTF_8) {
            (head, rest) = split(Box::new(Transcoder::new(BufReader::new(join(head, rest)), encoding)))?;
        }
        let shown = if head.trim_ascii_start().starts_with(b"{") { Format::Jsonl } else { Format::Csv };
        let format = options.format.or(Format::of(name)).unwrap_or(shown);
        let charset = Charset::new(named, &head, notes.clone());
        Ok(Self { options: options.clone(), format, head, rest, charset, notes })
    }

    /// Whether `unskew export` wrote it as JSON Lines.
    pub fn is_export(&self) -> bool {
        export::begins(&self.head)
    }

    pub fn export(self) -> Result<(export::Header, export::Reader)> {
        export::Reader::new(JsonLines::new(join(self.head, self.rest), self.charset, 1, b'\n'))
    }

    /// The rows of a table that has the `wanted` columns.
    pub fn rows(mut self, wanted: &[&str]) -> Result<Box<dyn Rows>> {
        if self.format != Format::Jsonl {
            let layout = Layout::find(&self.head, self.format, &self.options, wanted, &self.notes)?;
            let bytes = join(self.head.split_off(layout.start), self.rest);
            return Ok(Box::new(Delimited::new(bytes, self.charset, layout, wanted)?));
        }
        let Options { delimiter, no_header, skip_lines, .. } = self.options;
        ensure!(delimiter.is_none() && !no_header, "JSON Lines take neither --delimiter nor --no-header");
        let skipped = skip_lines.unwrap_or(0);
        let line_end = layout::line_end(&self.head);
        let head = self.head.split_off(layout::start_after(&self.head, skipped)?);
        ensure!(
            !head.trim_ascii_start().starts_with(b"["),
            "it is a JSON array, not one object a line; pipe it through jq -c '.[]'"
        );
        Ok(Box::new(JsonLines::new(join(head, self.rest), self.charset, skipped as u64 + 1, line_end)))
    }
}

fn split(mut bytes: ByteStream) -> io::Result<(Vec<u8>, ByteStream)> {
    let mut head = Vec::new();
    bytes.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    // A terminal that has said "end" would be asked again.
    let has_ended = (head.len() as u64) < HEAD_BYTES;
    Ok((head, if has_ended { Box::new(io::empty()) } else { bytes }))
}

fn join(head: Vec<u8>, rest: ByteStream) -> ByteStream {
    Box::new(Cursor::new(head).chain(rest))
}

fn unmarked_utf16(head: &[u8]) -> Option<&'static Encoding> {
    match head {
        [0, ..] => Some(UTF_16BE),
        [_, 0, ..] => Some(UTF_16LE),
        _ => None,
    }
}

fn refuse_binary(head: &[u8]) -> Result<()> {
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
