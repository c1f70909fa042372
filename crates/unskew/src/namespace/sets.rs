//! The settings of a sets namespace as flags, and shown again under the names of those flags.

use unskew_client::v1::SetsSettings;

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Settings of sets, which cannot change after creation")]
#[group(id = "sets-settings")]
pub struct Settings {
    /// How many counters the nodes lease blocks of ids from
    #[arg(long, value_name = "COUNT")]
    sequences: Option<u32>,
    /// How many partitions the interned strings are hashed into
    #[arg(long, value_name = "COUNT")]
    dictionary_partitions: Option<u32>,
}

impl From<Settings> for SetsSettings {
    fn from(Settings { sequences, dictionary_partitions }: Settings) -> Self {
        Self { sequences, dictionary_partitions }
    }
}

pub fn describe(sets: &SetsSettings) -> Vec<(&'static str, String)> {
    vec![
        ("sequences", sets.sequences().to_string()),
        ("dictionary-partitions", sets.dictionary_partitions().to_string()),
    ]
}
