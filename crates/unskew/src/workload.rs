//! A workload as flags, as a JSON file, or as a file with flags laid over it.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use unskew_client::time::duration;
use unskew_client::v1::{self, DurationFigure, Figure};

use crate::json;
use crate::units::{parse_duration, parse_size};

const FILE_BYTES: u64 = 64 << 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Workload, each FIGURE as LIKELY or LOW,LIKELY,HIGH")]
pub struct Workload {
    /// A JSON file of figures, as the API takes them; - is stdin. Flags win over it
    #[arg(long, value_name = "FILE")]
    workload: Option<PathBuf>,
    /// How many series there are, such as 1000,1e4,1e5
    #[arg(long, value_name = "FIGURE", value_parser = numbers, allow_hyphen_values = true)]
    series: Option<Figure>,
    /// Events a day, over all series
    #[arg(long, value_name = "FIGURE", value_parser = numbers, allow_hyphen_values = true)]
    events_per_day: Option<Figure>,
    /// An event's id, items and payload, such as 100,300,1KiB
    #[arg(long, value_name = "FIGURE", value_parser = sizes)]
    event_bytes: Option<Figure>,
    /// The exponent of Zipf's law: at 0 all series are alike, and at 1 the tenth has a tenth of the first's events
    #[arg(long, value_name = "FIGURE", value_parser = numbers, allow_hyphen_values = true)]
    skew: Option<Figure>,
    /// How much of a series' time a usual read covers, such as 1h,1d,7d
    #[arg(long, value_name = "FIGURE", value_parser = durations)]
    read_window: Option<DurationFigure>,
    /// How long events will be kept. It is an input to the plan, and deletes nothing
    #[arg(long, value_name = "FIGURE", value_parser = durations)]
    expected_retention: Option<DurationFigure>,
    /// Reads a second
    #[arg(long, value_name = "FIGURE", value_parser = numbers, allow_hyphen_values = true)]
    reads_per_second: Option<Figure>,
    /// Events written a second at the peak
    #[arg(long, value_name = "FIGURE", value_parser = numbers, allow_hyphen_values = true)]
    writes_per_second: Option<Figure>,
}

impl Workload {
    /// `None` if nothing was given.
    pub fn load(self) -> Result<Option<v1::Workload>> {
        let from = |path: &Path| read(path).with_context(|| format!("cannot read {}", path.display()));
        let file = self.workload.as_deref().map(from).transpose()?.unwrap_or_default();
        let workload = v1::Workload {
            series: self.series.or(file.series),
            events_per_day: self.events_per_day.or(file.events_per_day),
            event_bytes: self.event_bytes.or(file.event_bytes),
            skew: self.skew.or(file.skew),
            read_window: self.read_window.or(file.read_window),
            retention: self.expected_retention.or(file.retention),
            reads_per_second: self.reads_per_second.or(file.reads_per_second),
            writes_per_second: self.writes_per_second.or(file.writes_per_second),
        };
        Ok((self.workload.is_some() || workload != v1::Workload::default()).then_some(workload))
    }
}

fn read(path: &Path) -> Result<v1::Workload> {
    let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let text = io::read_to_string(source.take(FILE_BYTES + 1))?;
    ensure!(text.len() as u64 <= FILE_BYTES, "it is past the limit of {FILE_BYTES} bytes");
    json::parse("Workload", &text)
}

fn numbers(text: &str) -> Result<Figure, String> {
    let number =
        |text: &str| text.parse().map_err(|_| "expected a number such as 5000, 0.8 or 1e6".to_owned());
    let [low, likely, high] = three(text, number)?;
    Ok(Figure { low, likely, high })
}

fn sizes(text: &str) -> Result<Figure, String> {
    let [low, likely, high] = three(text, |text| Ok(parse_size(text)? as f64))?;
    Ok(Figure { low, likely, high })
}

pub fn durations(text: &str) -> Result<DurationFigure, String> {
    let [low, likely, high] = three(text, |text| parse_duration(text).map(duration))?;
    Ok(DurationFigure { low, likely, high })
}

fn three<T: Copy>(text: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<[Option<T>; 3], String> {
    match text.split(',').map(|part| parse(part.trim())).collect::<Result<Vec<_>, _>>()?[..] {
        [likely] => Ok([None, Some(likely), None]),
        [low, likely, high] => Ok([low, likely, high].map(Some)),
        _ => Err("expected LIKELY or LOW,LIKELY,HIGH".into()),
    }
}
