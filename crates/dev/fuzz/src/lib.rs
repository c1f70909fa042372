//! Seeds and mutations for the tests of what unskew parses. Only tests depend on it.
//!
//! Random bytes seldom get past a parser's first check, so a test starts from something valid and changes a little.
//! `UNSKEW_TEST_SEEDS=50000` runs that many seeds, and `UNSKEW_TEST_SEED=17` replays one.
//!
//! [`linearizable`] judges concurrent histories, and [`keyspace`] is a model of Redis keys for it.

pub mod keyspace;
pub mod linearizable;

pub use fastrand::Rng;

/// One round of a test. It prints its seed if the round panics.
pub struct Seed(u64);

impl Seed {
    pub fn rng(&self) -> Rng {
        Rng::with_seed(self.0)
    }
}

impl Drop for Seed {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("replay it with UNSKEW_TEST_SEED={}", self.0);
        }
    }
}

/// `usual` seeds, unless the environment asks for others.
pub fn seeds(usual: u64) -> impl Iterator<Item = Seed> {
    let variable =
        |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a seed is a number"));
    let all = 0..variable("UNSKEW_TEST_SEEDS").unwrap_or(usual);
    variable("UNSKEW_TEST_SEED").map_or(all, |seed| seed..seed + 1).map(Seed)
}

pub fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// Mostly at or beside 0, a power of two, or the negative of one.
pub fn number(rng: &mut Rng) -> u64 {
    let power = 1u64 << rng.u32(..64);
    let any = rng.u64(..);
    let edge = pick(rng, &[0, 0, 1 << 31, 1 << 32, 1 << 63, power, power, power.wrapping_neg(), any]);
    edge.wrapping_add_signed(rng.i64(-1..=1))
}

pub fn varint(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

/// Makes one to three small changes, more often near the front, where counts and lengths lie.
pub fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.usize(1..4) {
        let reach = if rng.bool() { bytes.len().min(32) } else { bytes.len() };
        let at = rng.usize(..=reach);
        let rest = &bytes[at..];
        let byte = bytes.get(at).copied().unwrap_or(0);
        let (removed, added) = match rng.u8(..8) {
            0 => (1, vec![rng.u8(..)]),
            1 => (1, vec![byte.wrapping_add_signed(pick(rng, &[-1, 1]))]),
            2 => (1, vec![byte ^ 1 << rng.u8(..8)]),
            3 => (1, vec![pick(rng, &[0, 0x7f, 0x80, 0xff])]),
            4 => (1, varint(number(rng))),
            5 => (0, rest[..rest.len().min(rng.usize(1..40))].to_vec()),
            6 => (rng.usize(1..4), Vec::new()),
            _ => (pick(rng, &[0, rest.len()]), vec![0xff; rng.usize(..11)]),
        };
        bytes.splice(at..bytes.len().min(at + removed), added);
    }
}

/// `text` with up to three stretches replaced by `pieces`, by numbers, or by nothing.
pub fn mutate_text(rng: &mut Rng, text: &str, pieces: &[&str]) -> String {
    let mut text: Vec<char> = text.chars().collect();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..=text.len());
        let added = match rng.u8(..8) {
            0 => String::new(),
            1 => number(rng).to_string(),
            2 => pick(rng, &["0", "9"]).repeat(rng.usize(..50)),
            3 => pick(rng, &["é", "\0", "٣", "\u{202f}", "İ", "🦀"]).into(),
            4 | 5 => rng.digit(10).into(),
            _ => pick(rng, pieces).into(),
        };
        text.splice(at..text.len().min(at + rng.usize(..3)), added.chars());
    }
    text.into_iter().collect()
}
