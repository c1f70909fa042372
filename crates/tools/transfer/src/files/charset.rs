//! Bytes into text.
//!
//! Where a byte-order mark or the user names the encoding, the stream is turned into UTF-8 ahead of the parser. Any
//! other file is UTF-8 or Windows-1252. Those agree on ASCII, which is all that a parser looks at, so the choice can
//! wait for the first field that shows which it is, however late that comes. A field that then shows the opposite is a
//! bad row.

use std::borrow::Cow;
use std::cell::Cell;
use std::io::{self, BufRead, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, WINDOWS_1252};

use crate::files::row::{Notes, excerpt};

/// The bytes that mean nothing in Windows-1252.
const UNASSIGNED: [u8; 5] = [0x81, 0x8d, 0x8f, 0x90, 0x9d];

#[derive(Clone, Copy)]
enum Detected {
    Nothing,
    /// The bytes are UTF-8 by now, and were in this encoding.
    Named(&'static Encoding),
    Utf8,
    Windows1252,
}

pub(super) struct Charset {
    known: Cell<Detected>,
    notes: Notes,
}

impl Charset {
    pub fn new(named: Option<&'static Encoding>, head: &[u8], notes: Notes) -> Self {
        let seen = if shows_utf8(head) { Detected::Utf8 } else { Detected::Nothing };
        Self { known: Cell::new(named.map_or(seen, Detected::Named)), notes }
    }

    pub fn decode<'a>(&self, bytes: &'a [u8]) -> Result<Cow<'a, str>, String> {
        let shown = || excerpt(&String::from_utf8_lossy(bytes));
        match (str::from_utf8(bytes), self.known.get()) {
            (Ok(text), _) if text.is_ascii() => Ok(text.into()),
            (Ok(_), Detected::Windows1252) => Err(format!(
                "{} is UTF-8, and earlier text is not; pass --encoding if the file has one",
                shown()
            )),
            (Ok(text), Detected::Nothing) => {
                self.known.set(Detected::Utf8);
                Ok(text.into())
            }
            (Ok(text), _) => Ok(text.into()),
            (Err(_), Detected::Named(encoding)) => Err(format!("{} is not {}", shown(), encoding.name())),
            (Err(_), Detected::Windows1252) if could_be_windows_1252(bytes) => Ok(windows_1252(bytes)),
            (Err(_), Detected::Nothing) if could_be_windows_1252(bytes) && !shows_utf8(bytes) => {
                self.known.set(Detected::Windows1252);
                let text = windows_1252(bytes);
                (self.notes)(format!(
                    "the file is not UTF-8, so it is read as Windows-1252; if {} is wrong, pass --encoding",
                    excerpt(&text)
                ));
                Ok(text)
            }
            (Err(_), _) => Err(format!("{} is not UTF-8; name the file's encoding with --encoding", shown())),
        }
    }
}

/// For a look at the head, before anything is decided.
pub(super) fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| windows_1252(bytes), Cow::from)
}

fn windows_1252(bytes: &[u8]) -> Cow<'_, str> {
    WINDOWS_1252.decode_without_bom_handling(bytes).0
}

fn could_be_windows_1252(bytes: &[u8]) -> bool {
    !bytes.iter().any(|byte| UNASSIGNED.contains(byte))
}

fn shows_utf8(bytes: &[u8]) -> bool {
    bytes.utf8_chunks().any(|chunk| !chunk.valid().is_ascii())
}

pub(super) fn parse_label(label: &str) -> Result<&'static Encoding, String> {
    let label = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| "expected an encoding such as utf-8, utf-16le, windows-1252 or shift_jis".into())
}

/// Reads as UTF-8. What cannot be decoded becomes a byte that UTF-8 never has, not U+FFFD, so that its row is refused.
pub(super) struct Transcoder<R> {
    bytes: R,
    /// `None` after the end.
    decoder: Option<Decoder>,
    ready: Cursor<Vec<u8>>,
}

impl<R: BufRead> Transcoder<R> {
    pub fn new(bytes: R, encoding: &'static Encoding) -> Self {
        debug_assert!(encoding != UTF_8);
        Self { bytes, decoder: Some(encoding.new_decoder_without_bom_handling()), ready: Cursor::default() }
    }
}

impl<R: BufRead> Read for Transcoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder
            && self.ready.fill_buf()?.is_empty()
        {
            let input = self.bytes.fill_buf()?;
            let mut output = vec![0; 16 << 10];
            let is_last = input.is_empty();
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut output, is_last);
            self.bytes.consume(read);
            output.truncate(written);
            match result {
                DecoderResult::Malformed(..) => output.push(0xff),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
            self.ready = Cursor::new(output);
        }
        self.ready.read(buffer)
    }
}
