//! The settings for Kafka.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use unskew_base::SecretSource;
use unskew_kafka::Config;

pub const PASSWORD: &str = "UNSKEW_KAFKA_PASSWORD";
/// One of these is in the name of each of librdkafka's properties that holds a secret.
const SECRET_WORDS: [&str; 6] = ["password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config"];

#[derive(clap::Args)]
#[command(next_help_heading = "Kafka (in a build with --features kafka)")]
pub struct Kafka {
    /// Exchange detections and invalidations through these brokers, as HOST:PORT,HOST:PORT
    #[arg(long, value_name = "BROKERS")]
    kafka: Option<String>,
    /// The topics are PREFIX.detections and PREFIX.invalidations [default: unskew]
    #[arg(long, value_name = "PREFIX")]
    kafka_topic_prefix: Option<String>,
    /// Use TLS, and trust the system's authorities
    #[arg(long)]
    kafka_tls: bool,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    kafka_tls_ca: Option<PathBuf>,
    /// Log in with SASL, as this user
    #[arg(long, value_name = "NAME")]
    kafka_user: Option<String>,
    /// Holds the user's password, as UNSKEW_KAFKA_PASSWORD can
    #[arg(long, value_name = "FILE")]
    kafka_password_file: Option<PathBuf>,
    /// How to log in [default: plain]
    #[arg(long, value_name = "NAME", value_parser = ["plain", "scram-sha-256", "scram-sha-512"], ignore_case = true)]
    kafka_mechanism: Option<String>,
    /// A property for librdkafka. There may be several. A secret one is taken only from the variable or the
    /// configuration file
    #[arg(long, value_name = "KEY=VALUE")]
    kafka_option: Vec<String>,
    /// Allow a login without TLS, and a secret in --kafka-option, which the list of processes shows
    #[arg(long)]
    kafka_insecure: bool,
}

impl Kafka {
    pub fn config(self) -> Result<Option<Config>> {
        let mut properties = self.security()?;
        for option in &self.kafka_option {
            // The text may be a secret, so the error does not show it.
            let (key, value) = option.split_once('=').context("--kafka-option takes KEY=VALUE")?;
            ensure!(
                self.kafka_insecure || !is_secret(key) || !is_on_command_line(option),
                "--kafka-option {key} is a secret, and the list of processes shows flags; give it in \
                 UNSKEW_KAFKA_OPTION or the configuration file, or add --kafka-insecure if that is meant"
            );
            properties.push((key.into(), value.into()));
        }
        // Also for a broker on loopback, which may name others that are not.
        ensure!(
            self.kafka_insecure || !logs_in_without_tls(&properties),
            "without TLS anyone on the way could read the login to Kafka; give --kafka-tls, or --kafka-insecure if that \
             is meant"
        );
        let is_unused = properties.is_empty() && self.kafka_topic_prefix.is_none();
        ensure!(self.kafka.is_some() || is_unused, "the settings for Kafka need its brokers, in --kafka");
        let topic_prefix = self.kafka_topic_prefix.unwrap_or(Config::DEFAULT_TOPIC_PREFIX.into());
        Ok(self.kafka.map(|brokers| Config { brokers, topic_prefix, properties }))
    }

    fn security(&self) -> Result<Vec<(String, String)>> {
        let mut properties = Vec::new();
        let mut set = |key: &str, value: &str| properties.push((key.to_owned(), value.to_owned()));
        match (self.kafka_user.is_some(), self.kafka_tls || self.kafka_tls_ca.is_some()) {
            (true, true) => set("security.protocol", "sasl_ssl"),
            (true, false) => set("security.protocol", "sasl_plaintext"),
            (false, true) => set("security.protocol", "ssl"),
            (false, false) => {}
        }
        if let Some(path) = &self.kafka_tls_ca {
            unskew_base::tls::Trust::load(Some(path))?;
            set("ssl.ca.location", &path.to_string_lossy());
        }
        if let Some(user) = &self.kafka_user {
            let source = self
                .kafka_password_file
                .clone()
                .map_or(SecretSource::Variable(PASSWORD.into()), SecretSource::File);
            set("sasl.mechanism", &self.kafka_mechanism.as_deref().unwrap_or("plain").to_uppercase());
            set("sasl.username", user);
            set("sasl.password", source.load()?.expose());
        } else {
            let has_login = self.kafka_password_file.is_some() || self.kafka_mechanism.is_some();
            ensure!(!has_login, "a login to Kafka needs --kafka-user");
        }
        Ok(properties)
    }
}

fn is_secret(key: &str) -> bool {
    SECRET_WORDS.iter().any(|word| key.to_ascii_lowercase().contains(word))
}

fn is_on_command_line(option: &str) -> bool {
    std::env::args_os().any(|argument| argument.as_encoded_bytes().ends_with(option.as_bytes()))
}

/// The last of a property's values counts.
fn logs_in_without_tls(properties: &[(String, String)]) -> bool {
    let protocol = properties.iter().rfind(|(key, _)| key == "security.protocol");
    protocol.is_some_and(|(_, value)| value.trim().eq_ignore_ascii_case("sasl_plaintext"))
}
