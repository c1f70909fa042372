//! libfaketime, which shifts the wall clock of one process and leaves the machine's alone.

use std::process::Command;

use anyhow::{Context, Result, ensure};

/// With these, a process takes the error of its clock from the file that `FAKETIME_TIMESTAMP_FILE` names.
pub fn variables() -> Result<Vec<(&'static str, String)>> {
    let output = Command::new("faketime")
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output()
        .context("cannot run faketime, which wrong clocks need; install the package of that name")?;
    ensure!(output.status.success(), "faketime failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(vec![
        ("LD_PRELOAD", String::from_utf8(output.stdout)?.trim().into()),
        ("FAKETIME_CACHE_DURATION", "1".into()),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into()),
        // That fix ends every timed wait of Java's at once.
        ("FAKETIME_FORCE_MONOTONIC_FIX", "0".into()),
        ("NO_FAKE_STAT", "1".into()),
    ])
}
