//! The server's log, on stderr.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use tracing_subscriber::EnvFilter;
use unskew_base::audit;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    /// An object on each line
    Json,
}

#[derive(Default, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct Logs {
    /// The form of the log on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
    /// error, warn, info or debug, or a filter such as warn,unskew_events=debug [default: RUST_LOG, or warn,unskew=info]
    #[arg(long, value_name = "FILTER", value_parser = parse_filter)]
    log_level: Option<String>,
}

/// A misspelt level would be taken for the name of a module, and silence the log.
fn parse_filter(text: &str) -> Result<String, &'static str> {
    let is_level = |part: &str| {
        part.rsplit('=').next().is_some_and(|level| level.parse::<tracing::metadata::LevelFilter>().is_ok())
    };
    let is_sound = !text.is_empty() && text.split(',').all(is_level) && EnvFilter::try_new(text).is_ok();
    is_sound.then(|| text.into()).ok_or("expected error, warn, info or debug, or several of MODULE=LEVEL")
}

impl Logs {
    /// For a command that only has a server on the side.
    pub fn warnings_only() -> Self {
        Self {
            log_level: std::env::var_os("RUST_LOG")
                .is_none()
                .then(|| "warn,unskew::slow_read=off,unskew::audit=off".into()),
            ..Self::default()
        }
    }

    pub fn start(&self) -> Result<()> {
        let level = self
            .log_level
            .clone()
            .or_else(|| std::env::var("RUST_LOG").ok().filter(|level| !level.is_empty()));
        let level = level.as_deref().unwrap_or("warn,unskew=info");
        // A quieter log must not silence the audit by accident.
        let audit =
            if level.contains(audit::TARGET) { String::new() } else { format!(",{}=info", audit::TARGET) };
        let filter = EnvFilter::try_new(format!("{level}{audit}")).context("RUST_LOG")?;
        let logs = tracing_subscriber::fmt()
            .with_env_filter(filter)
            .log_internal_errors(false)
            .with_writer(io::stderr);
        match self.log_format {
            Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
        Ok(())
    }
}
