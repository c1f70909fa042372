//! Where the brokers are, and what the topics are called.

use std::fmt;

use unskew_base::{Error, Result};

/// Kafka allows 249 bytes in a topic's name, and the longer suffix takes 14.
const MAX_PREFIX_BYTES: usize = 235;

#[derive(Clone, PartialEq, Eq)]
pub struct Config {
    /// `host:port`, several separated by commas.
    pub brokers: String,
    pub topic_prefix: String,
    /// Passed to librdkafka, over our defaults. The values may be secrets.
    pub properties: Vec<(String, String)>,
}

impl Config {
    pub const DEFAULT_TOPIC_PREFIX: &str = "unskew";

    pub fn new(brokers: impl Into<String>) -> Self {
        Self {
            brokers: brokers.into(),
            topic_prefix: Self::DEFAULT_TOPIC_PREFIX.into(),
            properties: Vec::new(),
        }
    }

    pub fn detections_topic(&self) -> String {
        format!("{}.detections", self.topic_prefix)
    }

    pub fn invalidations_topic(&self) -> String {
        format!("{}.invalidations", self.topic_prefix)
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.brokers.split(',').all(|broker| broker.trim().is_empty()) {
            return Err(Error::invalid("Kafka brokers", "expected host:port, several separated by commas"));
        }
        let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
        if !(1..=MAX_PREFIX_BYTES).contains(&self.topic_prefix.len()) || !self.topic_prefix.bytes().all(legal)
        {
            let expected = format!("expected 1 to {MAX_PREFIX_BYTES} letters, digits, '.', '_' or '-'");
            return Err(Error::invalid("Kafka topic prefix", expected));
        }
        Ok(())
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("brokers", &self.brokers)
            .field("topic_prefix", &self.topic_prefix)
            .field("properties", &self.properties.iter().map(|(key, _)| key).collect::<Vec<_>>())
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_names_properties_without_their_values() {
        let properties = vec![("sasl.password".into(), "hunter2".into())];
        let shown = format!("{:?}", Config { properties, ..Config::new("127.0.0.1:9092") });
        assert!(shown.contains("sasl.password") && !shown.contains("hunter2"), "{shown}");
    }

    #[test]
    fn no_brokers_and_illegal_topic_names_are_refused() {
        let with =
            |prefix: &str| Config { topic_prefix: prefix.into(), ..Config::new("127.0.0.1:9092") }.check();
        assert_eq!(with("prod.unskew_1-a"), Ok(()));
        assert!(with("").is_err() && with("a b").is_err() && with(&"a".repeat(236)).is_err());
        assert!(Config::new(" ,").check().is_err());
    }
}
