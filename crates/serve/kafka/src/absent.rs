//! The link of a build without Kafka: a type with no values, so only `start` can ever run.

use unskew_base::{Env, Error, ErrorKind, Result};

use crate::{Config, Counts, Message};

pub enum Link {}

impl Link {
    pub fn start(_: Config, _: Env, _: impl Fn(Message)) -> Result<Self> {
        Err(Error::new(
            ErrorKind::FailedPrecondition,
            "this build has no Kafka; build with `--features kafka`",
        ))
    }

    pub fn publish(&self, _: &Message) {
        match *self {}
    }

    pub fn is_listening(&self) -> bool {
        match *self {}
    }

    pub fn counts(&self) -> Counts {
        match *self {}
    }

    pub async fn shutdown(&self) {
        match *self {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bus;

    #[test]
    fn starting_says_how_to_get_kafka() {
        let error = Bus::start(Config::new("127.0.0.1:9092"), Env::system(), |_| ()).unwrap_err();
        assert!(error.message.contains("--features kafka"), "{error}");
    }
}
