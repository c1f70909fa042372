//! Fetches a server's jars from Maven Central, once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub struct Artifact<'a> {
    pub group: &'a str,
    pub name: &'a str,
    pub version: &'a str,
}

/// A folder of jars. It exists only when it is complete.
pub struct Jars(PathBuf);

impl Jars {
    /// Copies the artifacts and all they need at run time into `folder/lib`, unless they are there.
    pub fn fetch(folder: &Path, artifacts: &[Artifact]) -> Result<Self> {
        let lib = folder.join("lib");
        if !lib.exists() {
            let incomplete = folder.join("lib.incomplete");
            download(folder, artifacts, &incomplete)?;
            fs::rename(&incomplete, &lib).with_context(|| format!("cannot create {}", lib.display()))?;
        }
        Ok(Self(lib))
    }

    pub fn class_path(&self) -> PathBuf {
        self.0.join("*")
    }

    /// The jar whose file name starts with `prefix`.
    pub fn find(&self, prefix: &str) -> Result<PathBuf> {
        fs::read_dir(&self.0)?
            .flatten()
            .find(|entry| entry.file_name().to_string_lossy().starts_with(prefix))
            .map(|entry| entry.path())
            .with_context(|| format!("{} holds no {prefix}*.jar; remove it to fetch again", self.0.display()))
    }
}

fn download(folder: &Path, artifacts: &[Artifact], into: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let project = folder.join("pom.xml");
    let log_path = folder.join("maven.log");
    fs::write(&project, pom(artifacts))?;
    let log = File::create(&log_path)?;
    eprintln!("Fetching jars into {}", folder.display());
    let status = Command::new("mvn")
        .args(["--batch-mode", "--quiet", "--file"])
        .arg(&project)
        .args(["dependency:copy-dependencies", "-DincludeScope=runtime"])
        .arg(format!("-DoutputDirectory={}", into.display()))
        .stdout(log.try_clone()?)
        .stderr(log)
        .status()
        .context("cannot run `mvn`; install Maven (Debian: maven)")?;
    ensure!(status.success(), "Maven could not fetch the jars: see {}", log_path.display());
    Ok(())
}

fn pom(artifacts: &[Artifact]) -> String {
    let coordinates = |Artifact { group, name, version }: &Artifact| {
        format!("<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>")
    };
    let own = coordinates(&Artifact { group: "unskew", name: "server-jars", version: "1" });
    let dependencies: Vec<_> = artifacts
        .iter()
        .map(|artifact| format!("<dependency>{}</dependency>\n", coordinates(artifact)))
        .collect();
    let dependencies = dependencies.concat();
    format!(
        "<project>\n<modelVersion>4.0.0</modelVersion>{own}\n<dependencies>\n{dependencies}</dependencies>\n</project>\n"
    )
}
