//! Writing a backup.
//!
//! It first stores its plan. After each part it stores a receipt, which says where the walk goes on. A backup that was
//! killed reads those back, and so repeats one part at most.

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use tonic::Code;
use unskew_base::{Env, RateLimiter};
use unskew_client::Client;
use unskew_client::v1::{self, BackupStep};
use unskew_transfer::files::export::{ExportEntry, Header, Kind, Writer};

use super::manifest::{self, Manifest, Part, SavedNamespace};
use super::vault::{PARTS, PROGRESS, Vault};
use super::{Args, announce, progress_line, summary};
use crate::export::{Place, Sink, Stage, Walk, header_of, namespace_in};
use crate::import::{BACKOFF, find_namespace};
use crate::output::{self, ProgressLine};
use crate::remote::answer;
use crate::times;
use crate::units::count;

const PLAN: &str = "progress/plan.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    start_time: String,
    /// The namespaces that were asked for. None is all.
    named: Vec<String>,
    headers: Vec<Header>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    part: Part,
    place: Place,
}

struct Saver<'a> {
    args: &'a Args,
    client: Client,
    vault: Vault,
    env: Env,
    pace: RateLimiter,
    progress: ProgressLine,
}

pub async fn run(args: &Args) -> Result<()> {
    let client = args.remote.connect().await?;
    let vault = Vault::create(&args.dir)?;
    if vault.get(manifest::FILE).await?.is_some() {
        // It may have been killed just before it tidied up.
        let has_progress = manifest::read::<Plan>(&vault, PLAN).await?.is_some();
        vault.clear(PROGRESS, |_| has_progress).await?;
        bail!("{} holds a finished backup; give each backup a place of its own", vault.name);
    }
    let env = Env::system();
    let pace = RateLimiter::new(&env, args.rate);
    let saver = Saver { args, client, vault, env, pace, progress: progress_line()? };
    let manifest = saver.save_all().await?;
    drop(saver);
    output::say(format_args!("Saved {}.", summary(&manifest)))
}

impl Saver<'_> {
    async fn save_all(&self) -> Result<Manifest> {
        let plan = match manifest::read::<Plan>(&self.vault, PLAN).await? {
            Some(plan) => self.check_resumption(&plan).map(|()| plan)?,
            None => self.begin().await?,
        };
        let mut namespaces = Vec::new();
        for (number, header) in plan.headers.iter().enumerate() {
            let namespace = namespace_in(header)?;
            let saved = self.save(number, header, &namespace).await;
            namespaces.push(saved.with_context(|| format!("namespace {:?}", namespace.name))?);
        }
        let end_time = times::format(self.env.now());
        let manifest = Manifest { start_time: plan.start_time, end_time, namespaces };
        // A part that was written just before a kill has no receipt.
        let parts: HashSet<_> = manifest.parts().map(|part| &*part.file).collect();
        self.vault.clear(PARTS, |file| file.ends_with(".jsonl.gz") && !parts.contains(file)).await?;
        self.vault.put_new(manifest::FILE, manifest::encode(&manifest)?).await?;
        self.vault.clear(PROGRESS, |_| true).await?;
        for saved in &manifest.namespaces {
            announce(&self.client, &saved.name, BackupStep::BackupEnded, &self.vault).await?;
        }
        Ok(manifest)
    }

    fn check_resumption(&self, plan: &Plan) -> Result<()> {
        ensure!(
            HashSet::<&String>::from_iter(&plan.named) == HashSet::from_iter(&self.args.namespace),
            "{} holds an unfinished backup of other namespaces; name the same ones, or remove it",
            self.vault.name
        );
        output::note(format_args!("Going on with the backup that began at {}.", plan.start_time));
        Ok(())
    }

    async fn begin(&self) -> Result<Plan> {
        for folder in [PARTS, PROGRESS] {
            let is_empty = self.vault.is_empty(folder).await?;
            ensure!(
                is_empty,
                "{folder} in {} has other files; give each backup a place of its own",
                self.vault.name
            );
        }
        let start_time = times::format(self.env.now());
        let named = self.args.namespace.clone();
        let mut all = answer(self.client.namespaces().list(v1::ListNamespacesRequest {}).await)?.namespaces;
        if let Some(absent) = named.iter().find(|name| all.iter().all(|namespace| namespace.name != **name)) {
            bail!("namespace {absent:?} does not exist, or the token may not read it");
        }
        if named.is_empty() {
            // The list leaves out what the token may not read. This call is refused to such a token.
            let everything = v1::HotKeysRequest { limit: 1, ..Default::default() };
            let allowed = answer(self.client.cluster().hot_keys(everything).await);
            allowed.context(
                "a backup of everything needs a token that sees everything; or name the namespaces",
            )?;
        }
        all.retain(|namespace| named.is_empty() || named.contains(&namespace.name));
        for namespace in &all {
            self.flush(&namespace.name).await?;
        }
        let mut headers = all.iter().map(header_of).collect::<Result<Vec<_>>>()?;
        headers.sort_by_key(|header| header.kind == Kind::Feeds);
        let plan = Plan { start_time, named, headers };
        self.vault.put_new(PLAN, manifest::encode(&plan)?).await?;
        Ok(plan)
    }

    async fn flush(&self, namespace: &str) -> Result<()> {
        let request = v1::FlushRequest { namespace: namespace.into() };
        let flushed = match answer(self.client.backups().flush(request).await) {
            Err(error) if error.code() == Code::Unimplemented => bail!("the server is too old for a backup"),
            flushed => flushed?,
        };
        ensure!(
            !flushed.reads_are_local || self.args.local_data_centre,
            "the server reads at a local quorum, and may miss changes that another data centre has acknowledged; \
             use a server whose store has consistency=each_quorum, or give --local-data-centre"
        );
        Ok(())
    }

    async fn save(
        &self,
        number: usize,
        header: &Header,
        namespace: &v1::Namespace,
    ) -> Result<SavedNamespace> {
        let name = &namespace.name;
        let walk = Walk::whole(&self.client, name, header.kind);
        let mut parts = Vec::new();
        let mut has_begun = false;
        // The stages are read backwards. So the ids come last, and every string in the backup has its id there.
        for (index, stage) in Stage::all_of(header.kind).iter().enumerate().rev() {
            let stem = format!("{number}-{name}-{index}");
            let (done, mut place) = self.receipts(&stem).await?;
            let rows = parts.iter().chain(&done).map(|part| part.rows).sum();
            let writer = part_writer(header)?;
            let mut sink = PartSink { saver: self, namespace, header, stem, done, rows, unpaced: 0, writer };
            if !place.is_end() && !std::mem::replace(&mut has_begun, true) {
                self.check_is_same(namespace).await?;
                announce(&self.client, name, BackupStep::BackupBegan, &self.vault).await?;
            }
            self.walk(&walk, *stage, &mut place, &mut sink).await?;
            parts.splice(..0, sink.done);
        }
        Ok(SavedNamespace { name: name.clone(), kind: header.kind, parts })
    }

    async fn receipts(&self, stem: &str) -> Result<(Vec<Part>, Place)> {
        let mut parts = Vec::new();
        let mut place = Place::default();
        while let Some(receipt) =
            manifest::read::<Receipt>(&self.vault, &receipt_file(stem, parts.len())).await?
        {
            parts.push(receipt.part);
            place = receipt.place;
        }
        Ok((parts, place))
    }

    async fn check_is_same(&self, planned: &v1::Namespace) -> Result<()> {
        let found = find_namespace(&self.client, &planned.name).await?;
        ensure!(
            found.is_some_and(|found| found.create_time == planned.create_time),
            "it has been deleted since the backup began, or this is another server; remove {} and begin again",
            self.vault.name
        );
        Ok(())
    }

    /// Gets past the failures that pass.
    async fn walk(
        &self,
        walk: &Walk,
        stage: Stage,
        place: &mut Place,
        sink: &mut PartSink<'_>,
    ) -> Result<()> {
        let mut retries = BACKOFF.start(&self.env);
        loop {
            let before = sink.rows;
            let Err(error) = walk.resume(stage, place, sink).await else { return Ok(()) };
            if sink.rows > before {
                retries = BACKOFF.start(&self.env);
            }
            if retries.are_used_up() || !error.downcast_ref().is_some_and(unskew_client::Error::may_pass) {
                return Err(error);
            }
            self.progress
                .bar
                .suspend(|| output::note(format_args!("trying again: {}", output::describe(&error))));
            retries.wait().await;
        }
    }
}

fn receipt_file(stem: &str, number: usize) -> String {
    format!("{PROGRESS}/{stem}-{number}.json")
}

fn part_writer(header: &Header) -> Result<Writer<Vec<u8>>> {
    Ok(Writer::new(Vec::new(), header)?)
}

/// Cuts one stage of a namespace into parts.
struct PartSink<'a> {
    saver: &'a Saver<'a>,
    namespace: &'a v1::Namespace,
    header: &'a Header,
    stem: String,
    done: Vec<Part>,
    /// Of the namespace, so far.
    rows: u64,
    /// The rows since the last wait.
    unpaced: usize,
    writer: Writer<Vec<u8>>,
}

impl PartSink<'_> {
    async fn store_part(&mut self, place: &Place) -> Result<()> {
        let Saver { vault, .. } = self.saver;
        self.saver.check_is_same(self.namespace).await?;
        let writer = std::mem::replace(&mut self.writer, part_writer(self.header)?);
        let rows = writer.rows();
        let mut gzip = GzEncoder::new(Vec::new(), Compression::new(3));
        gzip.write_all(&writer.finish()?)?;
        let bytes = gzip.finish()?;
        let sha256 = manifest::sha256(&bytes);
        // With the checksum in its name, a rival's part cannot replace it.
        let file = format!("{PARTS}/{}-{}-{}.jsonl.gz", self.stem, self.done.len(), &sha256[..8]);
        let receipt =
            Receipt { part: Part { file, bytes: bytes.len() as u64, rows, sha256 }, place: place.clone() };
        vault.put(&receipt.part.file, bytes).await?;
        vault.put_new(&receipt_file(&self.stem, self.done.len()), manifest::encode(&receipt)?).await?;
        self.done.push(receipt.part);
        Ok(())
    }
}

impl Sink for PartSink<'_> {
    fn take(&mut self, entry: ExportEntry<'_>) -> Result<()> {
        self.unpaced += 1;
        Ok(self.writer.write(&entry)?)
    }

    async fn reach(&mut self, place: &Place) -> Result<()> {
        let is_full =
            self.writer.rows() > 0 && self.writer.get_ref().len() as u64 >= self.saver.args.part_size;
        if is_full || place.is_end() {
            // It must not be taken for a failure of the walk, which has gone past this page.
            self.store_part(place).await.map_err(|error| anyhow!(output::describe(&error)))?;
        }
        self.rows += self.unpaced as u64;
        self.saver.progress.show(format!("{}: saved {}", self.namespace.name, count(self.rows, "row")));
        self.saver.pace.wait(std::mem::take(&mut self.unpaced)).await;
        Ok(())
    }
}
