//! `unskew import cql://HOST/KEYSPACE/TABLE`.

use crate::remote::Remote;

#[derive(clap::Args)]
#[command(next_help_heading = "Cassandra tables")]
#[group(id = "table")]
pub struct Options {}

/// The flags that files and tables share.
pub struct Common<'a> {
    pub url: &'a str,
    pub namespace: &'a str,
    pub series: &'a str,
    pub time: &'a str,
    pub id: Option<&'a str>,
    /// Of `--time-unit`.
    pub nanos_per_unit: Option<i64>,
    pub skip_bad_rows: bool,
    pub remote: &'a Remote,
}

pub async fn run(_: Common<'_>, _: &Options) -> anyhow::Result<()> {
    anyhow::bail!("not built yet")
}
