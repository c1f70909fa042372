//! The least and greatest value of each item in a range, so that a filtered read can skip what cannot match.

use bytes::Bytes;
use prost::Message;

use crate::event::Event;
use crate::number::Number;

const MAX_KEYS: usize = 32;
const MAX_KEY_BYTES: usize = 64;
const MAX_VALUE_BYTES: usize = 40;

/// The default says nothing about any item.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Summary {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<MinMax>,
    /// No event has an item that is not listed.
    #[prost(bool, tag = "2")]
    pub complete: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct MinMax {
    #[prost(string, tag = "1")]
    pub key: String,
    /// No value is less. It may be cut short.
    #[prost(string, tag = "2")]
    pub least: String,
    /// No value is greater. Absent where it would be long.
    #[prost(string, optional, tag = "3")]
    pub greatest: Option<String>,
    /// Over the nearest floats of the values that are numbers. Where none is, `low` is above `high`.
    #[prost(double, tag = "4")]
    pub low: f64,
    #[prost(double, tag = "5")]
    pub high: f64,
}

struct RunningMinMax<'a> {
    key: &'a str,
    least: &'a str,
    greatest: &'a str,
    low: f64,
    high: f64,
}

impl Summary {
    pub fn encode_of(events: &[impl Event]) -> Bytes {
        let mut seen = Vec::<RunningMinMax>::new();
        let mut complete = true;
        for event in events {
            for (place, (key, value)) in event.items().enumerate() {
                // Events mostly share their keys, so an item is mostly found in its own place.
                let in_place = seen.get(place).is_some_and(|item| item.key == key).then_some(place);
                match in_place.or_else(|| seen.iter().position(|item| item.key == key)) {
                    Some(index) => seen[index].add(value),
                    None if seen.len() < MAX_KEYS && key.len() <= MAX_KEY_BYTES => {
                        seen.push(RunningMinMax::new(key, value))
                    }
                    None => complete = false,
                }
            }
        }
        Self { items: seen.iter().map(RunningMinMax::min_max).collect(), complete }.encode_to_vec().into()
    }

    pub fn open(bytes: &[u8]) -> Self {
        Self::decode(bytes).unwrap_or_default()
    }

    /// Whether some event may have the item `key` with a value that `may_match` allows.
    pub fn allows(&self, key: &str, may_match: impl FnOnce(&MinMax) -> bool) -> bool {
        self.items.iter().find(|item| item.key == key).map_or(!self.complete, may_match)
    }
}

impl<'a> RunningMinMax<'a> {
    fn new(key: &'a str, value: &'a str) -> Self {
        let mut seen =
            Self { key, least: value, greatest: value, low: f64::INFINITY, high: f64::NEG_INFINITY };
        seen.add(value);
        seen
    }

    fn add(&mut self, value: &'a str) {
        self.least = self.least.min(value);
        self.greatest = self.greatest.max(value);
        if let Some(number) = Number::of_item(value) {
            self.low = self.low.min(number.nearest());
            self.high = self.high.max(number.nearest());
        }
    }

    fn min_max(&self) -> MinMax {
        MinMax {
            key: self.key.into(),
            least: self.least[..self.least.floor_char_boundary(MAX_VALUE_BYTES)].into(),
            greatest: (self.greatest.len() <= MAX_VALUE_BYTES).then(|| self.greatest.into()),
            low: self.low,
            high: self.high,
        }
    }
}
