//! Synthetic chat messages. Their words follow Zipf's law, so that the text compresses about as prose does.

use std::sync::LazyLock;

use fastrand::Rng;

use super::event::{self, Event};

const KEYS: [&str; 2] = ["author", "text"];
const AUTHORS: f64 = 2_000.0;
const WORDS: usize = 5_000;
/// How often a word is followed by its usual one.
const PHRASES: f64 = 0.45;
const LONGEST_TEXT: usize = 240;
/// Each letter about as often as in English.
const LETTERS: &[u8] =
    b"eeeeeeeeeeeetttttttttaaaaaaaaooooooooiiiiiiinnnnnnnsssssshhhhhhrrrrrrddddllllcccuuummwwffggyyppbvk";

/// The commoner a word, the shorter it is.
static VOCABULARY: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut rng = Rng::with_seed(1);
    let word = |rank: usize| {
        let length = 2 + (rank + 1).ilog2() as usize / 3 + rng.usize(..=2);
        (0..length).map(|_| char::from(LETTERS[rng.usize(..LETTERS.len())])).collect()
    };
    (0..WORDS).map(word).collect()
});

impl Event {
    pub fn message(seed: u64, number: usize, time: i64) -> Event {
        let mut rng = event::rng(seed, number);
        let snowflake = ((time / 1_000) as u64) << 22 | rng.u64(..1 << 22);
        let author = Rng::with_seed(AUTHORS.powf(rng.f64()) as u64).u64(1 << 57..1 << 60);
        let length = 20 + (rng.f64().powi(2) * (LONGEST_TEXT - 20) as f64) as usize;
        let mut text = String::new();
        let mut word = 0;
        while text.len() < length {
            let is_phrase = word > 0 && rng.f64() < PHRASES;
            let draw = if is_phrase { Rng::with_seed(word as u64).f64() } else { rng.f64() };
            word = (WORDS as f64).powf(draw) as usize;
            text += &VOCABULARY[word];
            text.push(' ');
        }
        Event::new(time, &KEYS, &[&snowflake, &author, &text.trim_end()])
    }
}

#[cfg(test)]
mod tests {
    use unskew_block::{BlockBuilder, Effort};

    use super::*;

    #[test]
    fn the_text_compresses_about_three_to_one() {
        let mut builder = BlockBuilder::new();
        let mut bytes = 0;
        while !builder.is_full() {
            let message = Event::message(1, builder.len(), 0);
            let text = message.items().filter(|item| item.0 == "text");
            builder.push(builder.len() as i64, "", text.inspect(|item| bytes += item.1.len()), b"");
        }
        let ratio = bytes as f64 / builder.finish(Effort::Store).bytes().len() as f64;
        assert!((2.6..3.2).contains(&ratio), "{ratio}");
    }
}
