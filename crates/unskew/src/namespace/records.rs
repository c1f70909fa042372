//! The settings of a records namespace as flags, and shown again under the names of those flags.

use std::time::Duration;

use unskew_client::time::duration;
use unskew_client::v1::{RecordsSettings, TtlClass};

use crate::times::format_span;
use crate::units::parse_duration;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Settings of records")]
#[group(id = "records-settings")]
pub struct Settings {
    /// How many nodes cache each key
    #[arg(long, value_name = "COUNT")]
    owners: Option<u32>,
    /// How long a record of no class is cached; 0 is not at all
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ttl: Option<Duration>,
    /// The TTL of keys that match, such as 'schema*=4h', or with the group first 'sales.*::part-*=1m'. Give it once
    /// for each class; the first that matches counts
    #[arg(long, value_name = "PATTERN=DURATION", value_parser = parse_class)]
    ttl_class: Vec<TtlClass>,
}

fn parse_class(text: &str) -> Result<TtlClass, String> {
    let (patterns, ttl) = text.rsplit_once('=').ok_or("expected PATTERN=DURATION, such as schema*=4h")?;
    let (group, key) = patterns.split_once("::").unwrap_or(("", patterns));
    Ok(TtlClass {
        pattern: key.into(),
        group_pattern: group.into(),
        ttl: Some(duration(parse_duration(ttl)?)),
    })
}

impl From<Settings> for RecordsSettings {
    fn from(flags: Settings) -> Self {
        Self { owners: flags.owners, ttl: flags.ttl.map(duration), ttl_classes: flags.ttl_class }
    }
}

pub fn describe(records: &RecordsSettings) -> Vec<(&'static str, String)> {
    let class = |TtlClass { pattern, group_pattern, ttl }: &TtlClass| {
        let has_group = !group_pattern.is_empty() || pattern.contains("::");
        (
            "ttl-class",
            format!("{group_pattern}{}{pattern}={}", if has_group { "::" } else { "" }, format_span(*ttl)),
        )
    };
    let plain = [("owners", records.owners().to_string()), ("ttl", format_span(records.ttl))];
    plain.into_iter().chain(records.ttl_classes.iter().map(class)).collect()
}
