//! Bytes into text: `chardetng` names the encoding, unless a byte-order mark or the user does, and `encoding_rs`
//! decodes.
//!
//! The detector is asked about each line beyond ASCII, until it says UTF-8. Asked once about many lines, it would take
//! UTF-8 with one damaged byte for Windows-1252. Those two are the only answers that are acted on. Any other is offered
//! to the user, since it mistakes the rest for each other too often.

use std::io::{self, BufRead, Cursor, Read};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, WINDOWS_1252};

use crate::files::row::{Notes, ROW_BYTES, excerpt};

/// No line of a block is passed on before the encoding of all of them is known.
const BLOCK_BYTES: u64 = 256 << 10;
/// The detector takes its hint as a top-level domain. Without a Western one, it takes `£5` for Polish.
const WESTERN: &[u8] = b"uk";

/// Reads as UTF-8. What cannot be decoded becomes a byte that UTF-8 never has, not U+FFFD, so that its row is refused.
pub(super) struct Text<R> {
    bytes: R,
    /// `None` while the file has been ASCII.
    decoder: Option<Decoder>,
    is_settled: bool,
    has_ended: bool,
    ready: Cursor<Vec<u8>>,
    notes: Notes,
}

impl<R: BufRead> Text<R> {
    pub fn new(bytes: R, named: Option<&'static Encoding>, notes: Notes) -> Self {
        let decoder = named.map(Encoding::new_decoder_with_bom_removal);
        Self {
            bytes,
            decoder,
            is_settled: named.is_some(),
            has_ended: false,
            ready: Cursor::default(),
            notes,
        }
    }

    fn next_block(&mut self) -> io::Result<Vec<u8>> {
        let mut block = Vec::new();
        self.has_ended = self.bytes.by_ref().take(BLOCK_BYTES).read_to_end(&mut block)? == 0;
        if !self.is_settled && !block.is_ascii() {
            self.bytes.by_ref().take(ROW_BYTES as u64).read_until(b'\n', &mut block)?;
            for line in block.split(|byte| b"\r\n".contains(byte)) {
                if !self.is_settled && !line.is_ascii() {
                    self.accept(guess(line), line)?;
                }
            }
        }
        Ok(match &mut self.decoder {
            Some(decoder) => decode(decoder, &block, self.has_ended),
            None => block,
        })
    }

    fn accept(&mut self, encoding: &'static Encoding, line: &[u8]) -> io::Result<()> {
        let example = || {
            let word = line.split(u8::is_ascii_whitespace).find(|word| !word.is_ascii()).unwrap_or(line);
            excerpt(&encoding.decode_without_bom_handling(word).0)
        };
        match &self.decoder {
            Some(decoder) if decoder.encoding() == encoding => return Ok(()),
            None if encoding == UTF_8 => self.is_settled = true,
            None if encoding == WINDOWS_1252 => {
                (self.notes)(format!("the file is read as Windows-1252, as in {}", example()))
            }
            _ => {
                return Err(io::Error::other(format!(
                    "it is not all UTF-8, nor all Windows-1252; pass --encoding {} if {} is right, or else name its encoding",
                    encoding.name().to_lowercase(),
                    example()
                )));
            }
        }
        self.decoder = Some(encoding.new_decoder_without_bom_handling());
        Ok(())
    }
}

impl<R: BufRead> Read for Text<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !self.has_ended && self.ready.fill_buf()?.is_empty() {
            self.ready = Cursor::new(self.next_block()?);
        }
        self.ready.read(buffer)
    }
}

fn guess(bytes: &[u8]) -> &'static Encoding {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(Some(WESTERN), Utf8Detection::Allow)
}

fn decode(decoder: &mut Decoder, mut bytes: &[u8], is_last: bool) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len());
    let mut piece = [0; 16 << 10];
    loop {
        let (result, read, written) = decoder.decode_to_utf8_without_replacement(bytes, &mut piece, is_last);
        bytes = &bytes[read..];
        text.extend(&piece[..written]);
        match result {
            DecoderResult::InputEmpty => return text,
            DecoderResult::Malformed(..) => text.push(0xff),
            DecoderResult::OutputFull => {}
        }
    }
}

/// A part of what [`Text`] has read.
pub(super) fn text(bytes: &[u8]) -> Result<&str, String> {
    str::from_utf8(bytes).map_err(|_| {
        let shown = excerpt(&String::from_utf8_lossy(bytes));
        format!("{shown} is damaged, or in another encoding; name the file's encoding with --encoding")
    })
}

pub(super) fn parse_label(label: &str) -> Result<&'static Encoding, String> {
    let label = if label.eq_ignore_ascii_case("latin-1") { "latin1" } else { label };
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or_else(|| "expected an encoding such as utf-8, utf-16le, windows-1252 or shift_jis".into())
}
