//! Prints measures on standard output as they are made, and progress on standard error. Reads the measures back.

use std::io::{BufRead, Write, stdout};

use anyhow::{Context, Result};
use serde::{Deserialize, Deserializer, Serialize};

use crate::server::{CpuMeter, Server};

const MEMORY_LIMIT_MIB: f64 = 512.0;

#[derive(Serialize, Deserialize)]
pub struct Line {
    pub scenario: String,
    pub measure: String,
    pub unit: String,
    pub value: f64,
    pub baseline: f64,
    /// Above 1 where unskew is the better.
    #[serde(deserialize_with = "ratio")]
    pub ratio: f64,
}

/// JSON has no infinity, so a cost of 0 is printed with a ratio of `null`.
fn ratio<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f64::NAN))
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
        self.print(measure, unit, [value, baseline], baseline / value)
    }

    /// A measure where more is better.
    pub fn rate(&self, measure: &str, unit: &str, [value, baseline]: [f64; 2]) -> Result<()> {
        self.print(measure, unit, [value, baseline], value / baseline)
    }

    pub fn time(&self, measure: &str, seconds: [f64; 2]) -> Result<()> {
        self.cost(measure, "ms", seconds.map(|seconds| seconds * 1e3))
    }

    /// Requests that went wrong, against none. The ratio is the share of `all` that did not.
    pub fn errors(&self, measure: &str, errors: usize, all: usize) -> Result<()> {
        self.print(measure, "requests", [errors as f64, 0.0], 1.0 - errors as f64 / all as f64)
    }

    /// The cores that the load generator has used, against those of the machine.
    pub fn processor(&self, measure: &str, meter: &CpuMeter) -> Result<()> {
        let all = std::thread::available_parallelism()?.get() as f64;
        meter.cores().map_or(Ok(()), |used| self.cost(measure, "cores", [used, all]))
    }

    /// The server's peak resident memory, against what it promises to stay under.
    pub fn memory(&self, server: &Server) -> Result<()> {
        self.peak_memory("server-memory", server)
    }

    pub fn peak_memory(&self, measure: &str, server: &Server) -> Result<()> {
        self.memories(measure, [server.peak_memory_mib(), Some(MEMORY_LIMIT_MIB)])
    }

    pub fn memories(&self, measure: &str, mib: [Option<f64>; 2]) -> Result<()> {
        let [Some(value), Some(baseline)] = mib else {
            self.progress(&format!(
                "{measure} is left out: the server has ended, or this system has no /proc"
            ));
            return Ok(());
        };
        self.cost(measure, "MiB", [value, baseline])
    }

    fn print(&self, measure: &str, unit: &str, [value, baseline]: [f64; 2], ratio: f64) -> Result<()> {
        let line = Line {
            scenario: self.scenario.clone(),
            measure: measure.into(),
            unit: unit.into(),
            value,
            baseline,
            ratio,
        };
        if self.json {
            return Ok(writeln!(stdout(), "{}", serde_json::to_string(&line)?)?);
        }
        let [value, baseline, ratio] = [line.value, line.baseline, line.ratio].map(rounded);
        print_row([&line.scenario, measure, unit, &value, &baseline, &ratio])
    }
}

fn print_row([scenario, measure, unit, value, baseline, ratio]: [&str; 6]) -> Result<()> {
    Ok(writeln!(stdout(), "{scenario:<13} {measure:<17} {unit:<12} {value:>9} {baseline:>9} {ratio:>7}")?)
}

/// What `--json` printed.
pub fn read_lines(input: impl BufRead) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for (text, number) in input.lines().zip(1..) {
        let text = text.context("cannot read the input")?;
        if !text.trim().is_empty() {
            let problem = || format!("line {number} is not a measure from `unskew bench --json`");
            lines.push(serde_json::from_str(&text).with_context(problem)?);
        }
    }
    Ok(lines)
}

pub fn markdown(lines: &[Line]) -> String {
    let row = |line: &Line| {
        let [scenario, measure, unit] = [&line.scenario, &line.measure, &line.unit]
            .map(|name| name.replace(|c: char| !c.is_alphanumeric() && !"-./% ".contains(c), "?"));
        let [value, baseline, ratio] = [line.value, line.baseline, line.ratio].map(rounded);
        format!("| `{scenario}` | `{measure}` | {value} {unit} | {baseline} | {ratio} |\n")
    };
    let rows: String = lines.iter().map(row).collect();
    format!("| scenario | measure | unskew | baseline | ratio |\n|---|---|---|---|---|\n{rows}")
}

fn rounded(figure: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].into_iter().filter(|&bound| figure != 0.0 && figure < bound).count();
    format!("{figure:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_become_rows_and_a_stray_one_is_named() {
        let line =
            r#"{"scenario":"a|b","measure":"scan","unit":"ms","value":382.2,"baseline":3604,"ratio":9.43}"#;
        let table = markdown(&read_lines(format!("{line}\n\n").as_bytes()).unwrap());
        assert!(table.ends_with("|---|\n| `a?b` | `scan` | 382 ms | 3604 | 9.43 |\n"), "{table}");
        let error = read_lines(format!("{line}\n[soak] loading\n").as_bytes()).err().unwrap();
        assert!(error.to_string().starts_with("line 2 is not a measure"), "{error}");
    }
}
