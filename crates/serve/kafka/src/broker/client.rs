//! Creates librdkafka's clients, and turns what they report into our counts and log.

use std::cmp::Reverse;
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::KafkaError;
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};
use unskew_base::{Error, Result};

use super::State;
use super::warning::Warning;
use crate::Config;

pub type Properties = &'static [(&'static str, &'static str)];

const COMMON: Properties = &[
    ("client.id", "unskew"),
    ("socket.nagle.disable", "true"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "1000"),
];

/// The user's properties win over `defaults`.
pub fn settings(config: &Config, defaults: Properties) -> ClientConfig {
    let mut settings = ClientConfig::new();
    settings.set("bootstrap.servers", &config.brokers).set("group.id", &config.topic_prefix);
    settings.extend(COMMON.iter().chain(defaults).map(|&(key, value)| (key.into(), value.into())));
    settings.extend(config.properties.iter().cloned());
    settings
}

pub fn create<T: FromClientConfigAndContext<Context>>(state: &Arc<State>, defaults: Properties) -> Result<T> {
    let context = Context { state: state.clone(), trouble: Warning::default(), loss: Warning::default() };
    settings(&state.config, defaults)
        .create_with_context(context)
        .map_err(|error| refusal(&state.config, error))
}

/// Says why a client could not be created, without the value at fault.
pub fn refusal(config: &Config, error: KafkaError) -> Error {
    match error {
        KafkaError::ClientConfig(_, problem, key, value) => {
            let problem = problem.replace(&format!("\"{value}\""), "\"***\"");
            Error::invalid(format_args!("Kafka option {key:?}"), redact(config, problem.trim()))
        }
        other => Error::invalid("Kafka options", redact(config, &other.to_string())),
    }
}

/// Hides the properties' values in librdkafka's text. Numbers of a few digits stay: they would match every address.
fn redact(config: &Config, text: &str) -> String {
    let is_small = |value: &str| value.len() < 4 && value.bytes().all(|byte| byte.is_ascii_digit());
    let mut values: Vec<_> =
        config.properties.iter().map(|(_, value)| value).filter(|v| !is_small(v)).collect();
    values.sort_by_key(|value| Reverse(value.len()));
    values.into_iter().fold(text.into(), |text, value| text.replace(value, "***"))
}

pub struct Context {
    state: Arc<State>,
    trouble: Warning,
    loss: Warning,
}

impl Context {
    pub fn count_drop(&self, cause: impl Display) {
        self.state.dropped.fetch_add(1, Relaxed);
        self.loss.raise(&self.state.env, format_args!("a message for Kafka was dropped: {cause}"));
    }
}

impl ClientContext for Context {
    /// What matters also arrives as an error.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, text: &str) {
        tracing::debug!(facility, text = ?redact(&self.state.config, text), "librdkafka");
    }

    fn error(&self, _: KafkaError, reason: &str) {
        let reason = redact(&self.state.config, reason);
        self.trouble.raise(&self.state.env, format_args!("Kafka: {reason:?}"));
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = ();

    fn delivery(&self, result: &DeliveryResult<'_>, (): ()) {
        match result {
            Ok(_) => _ = self.state.published.fetch_add(1, Relaxed),
            Err((error, _)) => self.count_drop(error),
        }
    }
}
