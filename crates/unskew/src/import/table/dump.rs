//! `unskew import FILE --dump PROGRAM --schema FILE`: a table's dump, which gives the events that the table would.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use unskew_transfer::files;
use unskew_transfer::migrate::{Dump, DumpFormat, Dumper, Outcome};

use super::{Common, Options, report};
use crate::import::source::FileMeter;
use crate::import::{preview, source};

const SCHEMA_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Dumps of Cassandra tables")]
#[group(id = "dump-options", requires_all = ["dump", "schema"])]
#[group(conflicts_with_all = ["rate", "parallel", "checkpoint", "compare", "no_header"])]
pub struct DumpOptions {
    /// The file is a table's dump by this program. It gives the same events as the table
    #[arg(long, value_name = "PROGRAM", required = false)]
    dump: Dumper,
    /// A file with what DESCRIBE prints for the table, and for the types in it
    #[arg(long, value_name = "FILE", required = false)]
    schema: PathBuf,
    /// Take the floats and timestamps that cqlsh has rounded as they stand
    #[arg(long)]
    allow_rounded: bool,
}

impl DumpOptions {
    pub async fn run(
        &self,
        path: &Path,
        file: &files::Options,
        common: Common<'_>,
        options: &Options,
    ) -> Result<()> {
        let name = || path.display().to_string();
        let definitions =
            self.definitions().with_context(|| format!("--schema: {}", self.schema.display()))?;
        let format =
            DumpFormat { dumper: self.dump, definitions: &definitions, allow_rounded: self.allow_rounded };
        let (input, bar) = source::open(path, file).with_context(name)?;
        let meter = FileMeter(bar);
        let dump = Dump::new(format, &common.columns(), options.settings(&common), &meter)?;
        let mut rows = dump.rows(input).with_context(name)?;
        if common.dry_run {
            let events = dump.preview(&mut *rows, preview::ENTRIES);
            meter.0.finish_and_clear();
            return report::preview(&events.with_context(name)?);
        }
        let target = (common.remote.connect().await?, common.namespace);
        let began = Instant::now();
        let tally = Box::pin(dump.copy(&mut *rows, target)).await;
        meter.0.finish_and_clear();
        let outcome = Outcome { tally: tally.with_context(name)?, ..Outcome::default() };
        report::imported(&outcome, common.namespace, began.elapsed())
    }

    fn definitions(&self) -> Result<String> {
        let text = io::read_to_string(File::open(&self.schema)?.take(SCHEMA_BYTES + 1))?;
        ensure!(text.len() as u64 <= SCHEMA_BYTES, "it is past the limit of {SCHEMA_BYTES} bytes");
        Ok(text.trim_start_matches('\u{feff}').into())
    }
}
