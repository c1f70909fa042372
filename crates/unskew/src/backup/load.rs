//! Restoring a backup.
//!
//! The server keeps how far a restore has come, so it goes on from any machine, and a backup may be read-only. That also
//! tells a namespace which the restore created from one that is somebody's.

use std::num::NonZeroU32;

use anyhow::{Context, Result, bail, ensure};
use tonic::Code;
use unskew_base::Env;
use unskew_client::v1::namespace::Kind;
use unskew_client::v1::restore_progress::Namespace as Begun;
use unskew_client::v1::{self, BackupStep, RestoreProgress};
use unskew_client::{Client, time};
use unskew_transfer::files::export::ExportEntry;

use super::manifest::{self, Manifest, SavedNamespace};
use super::vault::Vault;
use super::{announce, progress_line, summary};
use crate::confirm::Consent;
use crate::export::Walk;
use crate::import::{BACKOFF, Restore, Settings, Target, Written, find_namespace};
use crate::output::{self, ProgressLine};
use crate::remote::{Remote, answer};
use crate::units::count;

#[derive(clap::Args)]
pub struct Args {
    /// A folder, or s3://BUCKET/PREFIX
    dir: String,
    /// Only this namespace. It may be given several times [default: all]
    #[arg(long, short)]
    namespace: Vec<String>,
    /// Restore the one namespace under this name
    #[arg(long = "as", value_name = "NAME")]
    new_name: Option<String>,
    /// Delete each namespace that exists, and restore it in its place
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    consent: Consent,
    /// The most rows a second [default: no limit]
    #[arg(long, value_name = "ROWS")]
    rate: Option<NonZeroU32>,
    #[command(flatten)]
    remote: Remote,
}

/// One namespace of the restore.
struct Job<'a> {
    saved: &'a SavedNamespace,
    settings: Settings,
    restore: Restore,
    /// `None` until the restore has begun on it.
    begun: Option<Begun>,
    /// When the namespace was created that stands in its way.
    in_the_way: Option<i64>,
}

struct Loader<'a> {
    args: &'a Args,
    client: Client,
    vault: &'a Vault,
    line: ProgressLine,
    /// The progress is kept under this name.
    first_namespace: String,
    progress: RestoreProgress,
    expired: u64,
}

pub async fn run(args: Args) -> Result<()> {
    let vault = Vault::open(&args.dir)?;
    let manifest = Manifest::load(&vault, &args.namespace).await?;
    ensure!(
        args.new_name.is_none() || manifest.namespaces.len() == 1,
        "--as is for one namespace; choose it with --namespace"
    );
    if let Some(first) = manifest.namespaces.first() {
        let mut loader = Loader {
            args: &args,
            client: args.remote.connect().await?,
            vault: &vault,
            line: progress_line()?,
            first_namespace: args.new_name.as_ref().unwrap_or(&first.name).clone(),
            progress: RestoreProgress::default(),
            expired: 0,
        };
        loader.restore_all(&manifest).await?;
        if loader.expired > 0 {
            output::say(format_args!("Left out {} past the retention.", count(loader.expired, "event")))?;
        }
    }
    output::say(format_args!("Restored {}.", summary(&manifest)))
}

fn created(namespace: &v1::Namespace) -> Result<i64> {
    Ok(time::micros(&namespace.create_time.unwrap_or_default())?)
}

impl Job<'_> {
    fn name(&self) -> &str {
        &self.restore.target.namespace
    }

    fn parts_done(&self) -> usize {
        self.begun.map_or(0, |begun| begun.parts as usize)
    }

    /// Whether the namespace is one that this restore was just creating when it stopped.
    async fn was_creating(&self, found: &v1::Namespace) -> Result<bool> {
        let target = &self.restore.target;
        if !self.settings.may_have_created(target, found).await? {
            return Ok(false);
        }
        let walk = Walk::whole(&target.client, self.name(), self.saved.kind);
        let env = Env::system();
        let mut retries = BACKOFF.start(&env);
        loop {
            let mut has_entry = false;
            let mut note = |_: ExportEntry<'_>| {
                has_entry = true;
                bail!("it is not empty")
            };
            match walk.run(&mut note).await {
                _ if has_entry => return Ok(false),
                // The server may still be creating its tables.
                Err(_) if retries.wait().await => {}
                walked => return walked.map(|()| true),
            }
        }
    }
}

impl Loader<'_> {
    async fn restore_all(&mut self, manifest: &Manifest) -> Result<()> {
        self.recall_progress(manifest).await?;
        let mut jobs = Vec::new();
        for (index, saved) in manifest.namespaces.iter().enumerate() {
            jobs.push(self.plan(saved, self.progress.namespaces.get(index).copied()).await?);
        }
        self.check_before_any_change(&jobs).await?;
        for (index, job) in
            jobs.iter().enumerate().filter(|(_, job)| !job.begun.is_some_and(|it| it.is_finished))
        {
            self.restore(index, job).await.with_context(|| format!("namespace {:?}", job.name()))?;
        }
        self.store_progress(None).await?;
        self.line.bar.finish_and_clear();
        Ok(())
    }

    async fn recall_progress(&mut self, manifest: &Manifest) -> Result<()> {
        let id = manifest::sha256(&manifest::encode(manifest)?);
        let request = v1::GetProgressRequest { namespace: self.first_namespace.clone() };
        self.progress = match answer(self.client.backups().get_progress(request).await) {
            Err(error) if error.code() == Code::Unimplemented => bail!("the server is too old for a restore"),
            progress => progress?,
        };
        if self.progress.id == id {
            output::note("Going on with a restore that was interrupted.");
        } else {
            self.progress = RestoreProgress { id, namespaces: Vec::new() };
        }
        Ok(())
    }

    async fn plan<'m>(&self, saved: &'m SavedNamespace, begun: Option<Begun>) -> Result<Job<'m>> {
        let name = self.args.new_name.as_ref().unwrap_or(&saved.name);
        let target = Target::new(self.client.clone(), name, self.line.bar.clone()).at_rate(self.args.rate);
        let restore = Restore {
            name: self.vault.name.clone(),
            skip_bad_rows: false,
            backfill: false,
            renumber: false,
            target,
        };
        let settings = Settings::of(&saved.header(self.vault).await?)?;
        let mut job = Job { saved, settings, restore, begun: None, in_the_way: None };
        let Some(found) = find_namespace(&self.client, name).await? else { return Ok(job) };
        let created = Some(created(&found)?);
        match begun {
            Some(begun) if begun.created == created => job.begun = Some(begun),
            Some(begun) if begun.created.is_none() && job.was_creating(&found).await? => {
                job.begun = Some(Begun { created, ..begun });
            }
            _ => job.in_the_way = created,
        }
        Ok(job)
    }

    async fn check_before_any_change(&self, jobs: &[Job<'_>]) -> Result<()> {
        let in_the_way =
            Vec::from_iter(jobs.iter().filter(|job| job.in_the_way.is_some()).map(Job::name)).join(", ");
        ensure!(
            in_the_way.is_empty() || self.args.replace,
            "these namespaces exist: {in_the_way}. Give --replace to delete them first, --as to restore one under \
             another name, or --namespace to choose others. Nothing was changed"
        );
        for job in jobs {
            // The call is refused without the admin right, which every step needs.
            let request = v1::GetProgressRequest { namespace: job.name().into() };
            answer(self.client.backups().get_progress(request).await)?;
            if let Some(Kind::Feeds(feed)) = &job.settings.exported.kind
                && let profiles = feed.profiles()
                && !profiles.is_empty()
                && jobs.iter().all(|other| other.name() != profiles)
                && find_namespace(&self.client, profiles).await?.is_none()
            {
                bail!(
                    "the feed {:?} has its profiles in {profiles:?}; restore that too, or create it",
                    job.name()
                );
            }
        }
        for (number, part) in
            (1..).zip(jobs.iter().flat_map(|job| job.saved.parts.iter().skip(job.parts_done())))
        {
            part.fetch(self.vault).await?;
            self.line.show(format!("checked {}", count(number, "part")));
        }
        if in_the_way.is_empty() {
            return Ok(());
        }
        self.line
            .bar
            .suspend(|| self.args.consent.require(&format!("Delete {in_the_way}, with all their data?")))
    }

    async fn restore(&mut self, index: usize, job: &Job<'_>) -> Result<()> {
        let Job { saved, settings, restore, .. } = job;
        let target = &restore.target;
        announce(&self.client, job.name(), BackupStep::RestoreBegan, self.vault).await?;
        let mut begun = match job.begun {
            Some(begun) => begun,
            None => self.create(index, job).await?,
        };
        self.note(index, begun).await?;
        let prepared = restore.prepare(settings).await?;
        let mut written = Written {
            rows: saved.parts.iter().take(job.parts_done()).map(|part| part.rows).sum(),
            deleted: 0,
        };
        let all = count(saved.parts.iter().map(|part| part.rows).sum(), "row");
        for part in saved.parts.iter().skip(job.parts_done()) {
            let (_, reader) = part.open(self.vault).await?;
            let loaded = restore.load(settings, &prepared, reader, &mut written).await;
            self.expired += loaded.with_context(|| part.file.clone())?.expired;
            begun.parts += 1;
            if !target.is_sorting() {
                self.note(index, begun).await?;
            }
            self.line.show(format!("{}: read {} of {all}", job.name(), indicatif::HumanCount(written.rows)));
        }
        target.upload_sorted(&mut written, true).await?;
        // From here on some of its series may be blocked, so no part may be sent again.
        self.note(index, begun).await?;
        settings.finish(target, &prepared).await?;
        announce(&self.client, job.name(), BackupStep::RestoreEnded, self.vault).await?;
        self.note(index, Begun { is_finished: true, ..begun }).await
    }

    async fn create(&mut self, index: usize, job: &Job<'_>) -> Result<Begun> {
        let found = find_namespace(&self.client, job.name()).await?.as_ref().map(created).transpose()?;
        ensure!(
            found.is_none() || found == job.in_the_way,
            "somebody has created it since the restore began"
        );
        // One that cannot be found may be half deleted.
        if self.args.replace {
            let request = v1::DeleteNamespaceRequest { name: job.name().into() };
            match answer(self.client.namespaces().delete(request).await) {
                Err(error) if error.code() != Code::NotFound => return Err(error.into()),
                _ => {}
            }
        }
        self.note(index, Begun::default()).await?;
        let created = created(&job.settings.create(&job.restore.target).await?)?;
        Ok(Begun { created: Some(created), ..Begun::default() })
    }

    async fn note(&mut self, index: usize, begun: Begun) -> Result<()> {
        let namespaces = &mut self.progress.namespaces;
        namespaces.resize(namespaces.len().max(index + 1), Begun::default());
        namespaces[index] = begun;
        self.store_progress(Some(self.progress.clone())).await
    }

    async fn store_progress(&self, progress: Option<RestoreProgress>) -> Result<()> {
        let request = v1::SetProgressRequest { namespace: self.first_namespace.clone(), progress };
        Ok(answer(self.client.backups().set_progress(request).await).map(drop)?)
    }
}
