//! The binary of an earlier release, built from git once and then kept.
//!
//! It is built in this workspace's target folder, with the tests' features, so that its dependencies are compiled already.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

use crate::daemon::remove_folder;
use crate::{cache_folder, cargo};

/// The commit that upgrades start from.
const EARLIER: &str = "a713919";

pub fn earlier() -> Result<PathBuf> {
    let folder = cache_folder()?.join(format!("release-{EARLIER}"));
    let binary = folder.join("unskew");
    if binary.exists() {
        return Ok(binary);
    }
    eprintln!("Building {EARLIER}");
    let source = folder.join("source");
    remove_folder(&source)?;
    fs::create_dir_all(&source)?;
    extract(&source).with_context(|| format!("cannot take {EARLIER} from git; is the clone shallow?"))?;
    let this = env::current_exe()?;
    let target = this.ancestors().nth(2).context("xtask does not run from a target folder")?;
    // Examples turn on the features that the tests' dependencies ask for.
    let build = ["build", "--locked", "--workspace", "--all-features", "--bin", "unskew", "--examples"];
    run(cargo().args(build).env("CARGO_TARGET_DIR", target).current_dir(&source))?;
    // The next build of this workspace puts its own binary back.
    let staged = folder.join("partial");
    fs::copy(target.join("debug/unskew"), &staged)?;
    fs::rename(staged, &binary)?;
    remove_folder(&source)?;
    Ok(binary)
}

fn extract(source: &Path) -> Result<()> {
    let archive = source.join("source.tar");
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    run(Command::new("git").args(["archive", EARLIER, "--output"]).arg(&archive).current_dir(workspace))?;
    run(Command::new("tar").arg("-xf").arg(&archive).current_dir(source))?;
    // Cargo tells crates apart by their paths within a workspace. It would take these for ours, and ours for these.
    fs::rename(source.join("crates"), source.join(EARLIER))?;
    let manifest = source.join("Cargo.toml");
    Ok(fs::write(&manifest, fs::read_to_string(&manifest)?.replace("\"crates/", &format!("\"{EARLIER}/")))?)
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let status = command.status().with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
