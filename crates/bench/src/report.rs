//! Prints measures on standard output as they are made, and progress on standard error.

use std::io::{Write, stdout};

use anyhow::Result;
use serde::Serialize;

use crate::server::Server;

const MEMORY_LIMIT_MIB: f64 = 512.0;

#[derive(Serialize)]
struct Line<'a> {
    scenario: &'a str,
    measure: &'a str,
    unit: &'a str,
    value: f64,
    baseline: f64,
    /// Above 1 where unskew is the better.
    ratio: f64,
}

/// The output of one scenario. Each pair of figures is unskew's and then the baseline's.
pub struct Report {
    scenario: String,
    json: bool,
}

impl Report {
    pub fn new(scenario: String, json: bool) -> Self {
        Self { scenario, json }
    }

    pub fn print_heading(json: bool) -> Result<()> {
        if json { Ok(()) } else { print_row(["scenario", "measure", "unit", "unskew", "baseline", "ratio"]) }
    }

    pub fn progress(&self, doing: &str) {
        // Progress is not worth failing for.
        let _ = writeln!(std::io::stderr(), "[{}] {doing}", self.scenario);
    }

    /// A measure where less is better.
    pub fn cost(&self, measure: &str, unit: &str, [value, baseline]: [f64; 2]) -> Result<()> {
        self.print(Line { scenario: &self.scenario, measure, unit, value, baseline, ratio: baseline / value })
    }

    /// A measure where more is better.
    pub fn rate(&self, measure: &str, unit: &str, [value, baseline]: [f64; 2]) -> Result<()> {
        self.print(Line { scenario: &self.scenario, measure, unit, value, baseline, ratio: value / baseline })
    }

    pub fn time(&self, measure: &str, seconds: [f64; 2]) -> Result<()> {
        self.cost(measure, "ms", seconds.map(|seconds| seconds * 1e3))
    }

    /// The server's peak resident memory, against what it promises to stay under.
    pub fn memory(&self, server: &Server) -> Result<()> {
        let Some(peak) = server.peak_memory_mib() else {
            self.progress("server-memory is left out: this system has no /proc to read it from");
            return Ok(());
        };
        self.cost("server-memory", "MiB", [peak, MEMORY_LIMIT_MIB])
    }

    fn print(&self, line: Line<'_>) -> Result<()> {
        if self.json {
            return Ok(writeln!(stdout(), "{}", serde_json::to_string(&line)?)?);
        }
        let [value, baseline, ratio] = [line.value, line.baseline, line.ratio].map(rounded);
        print_row([line.scenario, line.measure, line.unit, &value, &baseline, &ratio])
    }
}

fn print_row([scenario, measure, unit, value, baseline, ratio]: [&str; 6]) -> Result<()> {
    Ok(writeln!(stdout(), "{scenario:<13} {measure:<16} {unit:<12} {value:>9} {baseline:>9} {ratio:>7}")?)
}

fn rounded(figure: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&bound| figure < bound).count();
    format!("{figure:.decimals$}")
}
