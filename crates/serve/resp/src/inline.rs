//! The words of an inline command, with Redis's quoting.

use bytes::Bytes;
use hex::FromHex;

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0b
}

/// `None` if a quote is left open, or is closed in the middle of a word.
pub fn split(mut line: &[u8]) -> Option<Vec<Bytes>> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|byte| !is_space(*byte)) {
        line = &line[start..];
        let plain = line.iter().take_while(|byte| !b" \t\r\"'".contains(byte)).count();
        let mut word = line[..plain].to_vec();
        line = match &line[plain..] {
            [quote @ (b'"' | b'\''), rest @ ..] => unquote(*quote, rest, &mut word)?,
            rest => rest,
        };
        words.push(word.into());
    }
    Some(words)
}

/// Returns what follows the closing quote.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, rest) = match (quote, text) {
            (_, []) => return None,
            (b'"', [b'\\', b'x', high, low, rest @ ..])
                if let Ok([byte]) = <[u8; 1]>::from_hex([*high, *low]) =>
            {
                (byte, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                return rest.first().is_none_or(|next| is_space(*next)).then_some(rest);
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
        };
        word.push(byte);
        text = rest;
    }
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}
