//! Finds out whether a Java can run a server, before its start fails in a log file.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// The major version of this Java: 8, 11, 17 and so on. `flag` is how the user chooses another.
pub fn major_version(java: &Path, flag: &str) -> Result<u32> {
    let name = java.display();
    let output = Command::new(java).arg("-version").output().with_context(|| {
        format!("cannot run `{name}`; install Java 17 (Debian: openjdk-17-jre-headless) or pass {flag}")
    })?;
    let banner = String::from_utf8_lossy(&output.stderr);
    parse_banner(&banner).with_context(|| format!("`{name} -version` names no version: {}", banner.trim()))
}

fn parse_banner(banner: &str) -> Option<u32> {
    let (_, version) = banner.split_once(" version \"")?;
    let version = version.strip_prefix("1.").unwrap_or(version);
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_version_schemes_are_read() {
        assert_eq!(parse_banner("openjdk version \"17.0.15\" 2025-04-15"), Some(17));
        assert_eq!(parse_banner("Picked up JAVA_TOOL_OPTIONS: -Da=\"b\"\njava version \"25\""), Some(25));
        assert_eq!(parse_banner("openjdk version \"1.8.0_392\""), Some(8));
        assert_eq!(parse_banner("not a Java"), None);
    }
}
