//! What to do about a partition that sharing its reads does not help.

use unskew_cql::{Native, Type};

use super::{Measure, Tally};
use crate::relay::Config;
use crate::statements::{Column, TableId};

/// Reads that return this many rows, on average, are taken for those of a wide partition.
const WIDE_ROWS: u64 = 1_000;

impl Tally {
    /// For a wide partition, the command that moves the table into events, where its key shows how. Otherwise, and for
    /// tombstones, the one that looks closer.
    pub fn advice(&self, config: &Config) -> Option<String> {
        let is_wide = self.figures[Measure::Rows] >= WIDE_ROWS * self.figures[Measure::Reads].max(1);
        if !is_wide && self.figures[Measure::TombstoneWarnings] == 0 {
            return None;
        }
        let table = &self.table;
        let url = url(config, &table.id)?;
        let time = table.clustering.iter().find(|column| is_time(column));
        Some(match time.filter(|time| is_wide && is_plain(time) && table.key.iter().all(is_plain)) {
            Some(time) => {
                let series: Vec<_> = table.key.iter().map(|column| column.name.as_str()).collect();
                let namespace = table.id.table.to_lowercase();
                format!(
                    "unskew import {url} --namespace {namespace} --series {} --time {}",
                    series.join(","),
                    time.name
                )
            }
            None => format!("unskew inspect {url}"),
        })
    }
}

/// The table's URL, as one word of a shell.
fn url(config: &Config, table: &TableId) -> Option<String> {
    let mut url = format!("cql://{}/{}/{}", config.upstream.first()?, table.keyspace, table.table);
    if let Some(tls) = &config.upstream_tls {
        url += "?tls=true";
        url.extend(tls.ca.iter().map(|ca| format!("&tls_ca={}", ca.display())));
        url.extend(tls.any_name.then_some("&tls_verify=ca"));
    }
    let is_plain = url.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./:".contains(&byte));
    Some(if is_plain { url } else { format!("'{}'", url.replace('\'', r"'\''")) })
}

fn is_time(column: &Column) -> bool {
    matches!(column.kind, Type::Native(Native::Timestamp | Native::TimeUuid | Native::Date))
}

/// Whether a shell takes its name as it is.
fn is_plain(column: &Column) -> bool {
    column.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
