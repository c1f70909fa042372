//! The list of a backup's parts. It is written last, so a backup without it is unfinished.

use std::io::Cursor;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use aws_lc_rs::digest;
use prost::bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use unskew_transfer::files::export::{ExportEntry, Header, Kind, Reader};
use unskew_transfer::files::{Input, Options};

use super::vault::Vault;

pub const FILE: &str = "manifest.json";
/// Of the manifest, and of the files of progress.
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub start_time: String,
    pub end_time: String,
    /// In the order in which they are restored: feeds come last, since one may name its profiles.
    pub namespaces: Vec<SavedNamespace>,
}

#[derive(Serialize, Deserialize)]
pub struct SavedNamespace {
    pub name: String,
    pub kind: Kind,
    /// In the order in which they are restored. There is at least one, and each has the settings.
    pub parts: Vec<Part>,
}

/// An export, compressed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    pub bytes: u64,
    pub rows: u64,
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    unskew_backup: u32,
    /// Of the text of the contents.
    sha256: String,
    contents: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    unskew_backup: u32,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest::digest(&digest::SHA256, bytes))
}

/// A file of JSON, with a version and a checksum.
pub fn encode(contents: &impl Serialize) -> Result<Vec<u8>> {
    let contents = RawValue::from_string(serde_json::to_string_pretty(contents)?)?;
    let sha256 = sha256(contents.get().as_bytes());
    Ok((serde_json::to_string(&Envelope { unskew_backup: VERSION, sha256, contents })? + "\n").into())
}

/// Reads what [`encode`] made, if the file is there.
pub async fn read<T: DeserializeOwned>(vault: &Vault, file: &str) -> Result<Option<T>> {
    let Some(bytes) = vault.get(file).await? else { return Ok(None) };
    let damaged = || format!("{file} in {} is damaged", vault.name);
    let Version { unskew_backup: version } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(
        version == VERSION,
        "{} is a backup of version {version}, and this unskew reads version {VERSION}",
        vault.name
    );
    let Envelope { sha256: expected, contents, .. } = serde_json::from_slice(&bytes).with_context(damaged)?;
    ensure!(sha256(contents.get().as_bytes()) == expected, "{}: its checksum is wrong", damaged());
    serde_json::from_str(contents.get()).with_context(damaged)
}

impl Manifest {
    /// With only the namespaces that are `wanted`, if any is named.
    pub async fn load(vault: &Vault, wanted: &[String]) -> Result<Self> {
        let Some(mut manifest) = read::<Self>(vault, FILE).await? else {
            bail!("{} has no {FILE}, so it holds no backup, or one that was not finished", vault.name);
        };
        if let Some(absent) =
            wanted.iter().find(|name| manifest.namespaces.iter().all(|saved| saved.name != **name))
        {
            bail!("the backup has no namespace {absent:?}");
        }
        manifest.namespaces.retain(|saved| wanted.is_empty() || wanted.contains(&saved.name));
        Ok(manifest)
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        self.namespaces.iter().flat_map(|saved| &saved.parts)
    }
}

impl SavedNamespace {
    pub async fn header(&self, vault: &Vault) -> Result<Header> {
        let first =
            self.parts.first().with_context(|| format!("the backup has no part of {:?}", self.name))?;
        Ok(first.open(vault).await?.0)
    }
}

impl Part {
    /// Fails unless it is as it was written.
    pub async fn fetch(&self, vault: &Vault) -> Result<Bytes> {
        let damaged = |cause| anyhow!("the backup in {} is damaged: {} {cause}", vault.name, self.file);
        let bytes = vault.get(&self.file).await?.ok_or_else(|| damaged("is missing".into()))?;
        if bytes.len() as u64 != self.bytes {
            return Err(damaged(format!("has {} bytes, and had {}", bytes.len(), self.bytes)));
        }
        if sha256(&bytes) != self.sha256 {
            return Err(damaged("has the wrong checksum".into()));
        }
        Ok(bytes)
    }

    pub async fn open(&self, vault: &Vault) -> Result<(Header, Reader)> {
        let bytes = Cursor::new(self.fetch(vault).await?);
        let input = Input::new(bytes, Path::new(&self.file), &Options::default(), Arc::new(|_| {}));
        input.and_then(Input::export).with_context(|| self.file.clone())
    }

    pub async fn each_entry(
        &self,
        vault: &Vault,
        mut take: impl FnMut(ExportEntry<'_>) -> Result<()>,
    ) -> Result<()> {
        let (_, mut reader) = self.open(vault).await?;
        while let Some((line, entry)) = reader.read().with_context(|| self.file.clone())? {
            take(entry.map_err(|bad| anyhow!("{}: {}", self.file, bad.at(line)))?)?;
        }
        Ok(())
    }
}
