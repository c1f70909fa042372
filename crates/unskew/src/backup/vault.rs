//! Where a backup's files are: in a folder, or in a bucket. Each appears whole and durable, or not at all.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{StreamExt, TryStreamExt, future};
use object_store::aws::AmazonS3Builder;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode};
use prost::bytes::Bytes;

/// The folders that hold users' data.
pub const PARTS: &str = "parts";
pub const PROGRESS: &str = "progress";

pub struct Vault {
    /// For messages and the audit log.
    pub name: String,
    store: Box<dyn ObjectStore>,
    folder: Option<PathBuf>,
}

impl Vault {
    pub fn open(location: &str) -> Result<Self> {
        let Some((scheme, rest)) = location.split_once("://") else {
            let folder = std::fs::canonicalize(location).with_context(|| location.to_owned())?;
            let store = Box::new(LocalFileSystem::new_with_prefix(&folder)?.with_fsync(true));
            return Ok(Self { name: folder.display().to_string(), store, folder: Some(folder) });
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(
            scheme == "s3" && !bucket.is_empty() && !bucket.contains(['@', ':']),
            "{location} is not a folder or s3://BUCKET/PREFIX"
        );
        let bucket = AmazonS3Builder::from_env().with_bucket_name(bucket).build()?;
        let store = Box::new(PrefixStore::new(bucket, Path::parse(prefix)?));
        Ok(Self { name: location.into(), store, folder: None })
    }

    /// Only its owner can read what goes into a folder.
    pub fn create(location: &str) -> Result<Self> {
        if !location.contains("://") {
            for own in [PARTS, PROGRESS] {
                let folder = std::path::Path::new(location).join(own);
                let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
                created.with_context(|| format!("cannot write to {location}"))?;
            }
        }
        Self::open(location)
    }

    pub async fn get(&self, file: &str) -> Result<Option<Bytes>> {
        match async { self.store.get(&Path::parse(file)?).await?.bytes().await }.await {
            Err(Error::NotFound { .. }) => Ok(None),
            found => found.map(Some).with_context(|| format!("cannot read {file} in {}", self.name)),
        }
    }

    pub async fn put(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.write(file, bytes, PutMode::Overwrite).await
    }

    /// It fails if the file exists, so that of two backups at once only one goes on.
    pub async fn put_new(&self, file: &str, bytes: Vec<u8>) -> Result<()> {
        self.write(file, bytes, PutMode::Create).await
    }

    async fn write(&self, file: &str, bytes: Vec<u8>, mode: PutMode) -> Result<()> {
        match self.store.put_opts(&Path::parse(file)?, bytes.into(), mode.into()).await {
            Err(Error::AlreadyExists { .. }) => {
                Err(anyhow!("another backup is being written to {}", self.name))
            }
            written => written.map(drop).with_context(|| format!("cannot write {file} to {}", self.name)),
        }
    }

    pub async fn is_empty(&self, folder: &str) -> Result<bool> {
        Ok(self.store.list(Some(&folder.into())).try_next().await?.is_none())
    }

    /// Deletes the files under `folder` that are `unwanted`, and the folder if that leaves it empty.
    pub async fn clear(&self, folder: &str, unwanted: impl Fn(&str) -> bool) -> Result<()> {
        let files = self.store.list(Some(&folder.into())).map_ok(|file| file.location);
        let files: Vec<_> =
            files.try_filter(|file| future::ready(unwanted(file.as_ref()))).try_collect().await?;
        self.store
            .delete_stream(futures::stream::iter(files).map(Ok).boxed())
            .try_for_each(|_| future::ok(()))
            .await?;
        self.folder.iter().for_each(|root| drop(std::fs::remove_dir(root.join(folder))));
        Ok(())
    }
}
