//! The namespace that an export is restored into, and its settings.
//!
//! Some settings would refuse the export's own events or posts, and the tuner would change others. A namespace is created with
//! those turned off, and gets them at the end. A restore that broke off is known by that, so running it again finishes it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tonic::Code;
use unskew_client::Client;
use unskew_client::v1::namespace::Kind;
use unskew_client::v1::{self, create_namespace_request, update_namespace_request};
use unskew_transfer::files::export::{self, Header};

use crate::export::{kind_of, namespace_in};
use crate::import::source;
use crate::import::target::Target;
use crate::json;
use crate::remote::answer;

pub struct Settings {
    pub exported: v1::Namespace,
    pub data_kind: export::Kind,
    kind: Kind,
    is_exact: bool,
}

/// A namespace that is ready for the entries.
pub struct Prepared {
    pub retention: Option<Duration>,
    /// Whether it is as a restore creates it.
    is_unfinished: bool,
}

impl Settings {
    pub fn of(header: &Header) -> Result<Self> {
        let exported = namespace_in(header)?;
        let kind = exported.kind.clone().context("line 1: the export names no settings")?;
        ensure!(
            kind_of(&exported)? == header.kind,
            "line 1: the settings are of another kind than the export"
        );
        Ok(Self { exported, data_kind: header.kind, kind, is_exact: header.is_exact() })
    }

    /// Tells the exported namespace from every other.
    pub fn origin(&self) -> String {
        let created = self.exported.create_time.unwrap_or_default();
        format!("{} {}.{:09}", self.exported.name, created.seconds, created.nanos)
    }

    /// Fails if the namespace exists.
    pub async fn create(&self, target: &Target) -> Result<v1::Namespace> {
        let kind = Some(for_creation(self.initial(target).await?));
        let request = v1::CreateNamespaceRequest { name: target.namespace.clone(), kind, workload: None };
        Ok(answer(target.client.namespaces().create(request).await)?)
    }

    /// Whether a namespace is as [`Self::create`] leaves one.
    pub async fn may_have_created(&self, target: &Target, namespace: &v1::Namespace) -> Result<bool> {
        Ok(namespace.create_time != self.exported.create_time
            && has_settings(namespace, &self.initial(target).await?)?)
    }

    /// Sees to it that there is a namespace of the export's kind.
    pub async fn prepare(&self, target: &Target) -> Result<Prepared> {
        target.ensure_namespace(for_creation(self.initial(target).await?)).await?;
        let found = find_namespace(&target.client, &target.namespace)
            .await?
            .context("the namespace has been deleted")?;
        let kinds = [kind_of(&self.exported)?, kind_of(&found)?];
        let [has, holds] = kinds.map(|kind| format!("{kind:?}").to_lowercase());
        ensure!(has == holds, "the export is of {has}, and the namespace {:?} holds {holds}", found.name);

        let is_unfinished = self.may_have_created(target, &found).await?;
        if !is_unfinished && !has_settings(&found, &self.kind)? {
            source::note(
                &target.bar,
                "the namespace exists, and keeps settings that differ from the export's",
            );
        }
        let retention = match found.kind {
            Some(Kind::Events(events)) => events.retention.and_then(|kept| Duration::try_from(kept).ok()),
            _ => None,
        };
        Ok(Prepared { retention: retention.filter(|kept| !kept.is_zero()), is_unfinished })
    }

    /// The settings to create the namespace with.
    async fn initial(&self, target: &Target) -> Result<Kind> {
        let mut kind = self.kind.clone();
        match &mut kind {
            Kind::Events(events) => {
                events.max_event_age = Some(Default::default());
                events.max_future_skew = Some(Default::default());
                events.tuner = Some(v1::TunerSettings { mode: v1::TunerMode::Off.into() });
            }
            Kind::Feeds(feeds) if lacks_profiles(target, feeds.profiles()).await? => {
                let absent = format!("the feed's profiles are in the namespace {:?}", feeds.profiles());
                if self.is_exact {
                    bail!("{absent}, which does not exist; restore or create that first");
                }
                source::note(
                    &target.bar,
                    &format!("{absent}, which does not exist; the setting is left out"),
                );
                feeds.profiles = Some(String::new());
            }
            _ => {}
        }
        if let Kind::Feeds(feeds) = &mut kind {
            feeds.max_future_skew = Some(Default::default());
        }
        Ok(kind)
    }

    /// Gives a namespace that the restore created the settings that were held back.
    pub async fn finish(&self, target: &Target, prepared: &Prepared) -> Result<()> {
        if !prepared.is_unfinished {
            return Ok(());
        }
        let name = &target.namespace;
        for series in &self.exported.blocked_series {
            let request = v1::BlockSeriesRequest { name: name.clone(), series: series.clone() };
            let block =
                || async { answer(target.client.namespaces().block_series(request.clone()).await).map(drop) };
            target.retrying(block).await.with_context(|| format!("blocking the series {series:?}"))?;
        }
        // Last, since the restore then no longer looks unfinished.
        if let Some(settings) = self.held_back() {
            let request =
                v1::UpdateNamespaceRequest { name: name.clone(), kind: Some(settings), expire_now: false };
            let update =
                || async { answer(target.client.namespaces().update(request.clone()).await).map(drop) };
            target.retrying(update).await.context("setting what the restore held back")?;
        }
        Ok(())
    }

    /// The settings that [`Self::initial`] turns off.
    fn held_back(&self) -> Option<update_namespace_request::Kind> {
        use update_namespace_request::Kind as Update;
        match self.kind {
            Kind::Events(v1::EventsSettings { max_event_age, max_future_skew, tuner, .. }) => {
                let tuner = tuner.or(Some(v1::TunerSettings { mode: v1::TunerMode::Apply.into() }));
                Some(Update::Events(v1::EventsSettings {
                    max_event_age,
                    max_future_skew,
                    tuner,
                    ..Default::default()
                }))
            }
            Kind::Feeds(v1::FeedsSettings { max_future_skew, .. }) => max_future_skew
                .filter(|limit| *limit != Default::default())
                .map(|_| Update::Feeds(v1::FeedsSettings { max_future_skew, ..Default::default() })),
            Kind::Records(_) | Kind::Sets(_) => None,
        }
    }
}

/// An export of an earlier release does not name the settings that came later, so only those that it names count.
fn has_settings(namespace: &v1::Namespace, settings: &Kind) -> Result<bool> {
    let wanted = v1::Namespace { kind: Some(settings.clone()), ..Default::default() };
    let parsed = |namespace| anyhow::Ok(serde_json::from_str(&json::text("Namespace", namespace)?)?);
    Ok(includes(&parsed(namespace)?, &parsed(&wanted)?))
}

fn includes(whole: &Value, part: &Value) -> bool {
    match part {
        Value::Object(fields) => fields.iter().all(|(name, value)| includes(&whole[name], value)),
        _ => whole == part,
    }
}

/// Whether a feed that is yet to be created would name a namespace that is absent.
async fn lacks_profiles(target: &Target, profiles: &str) -> Result<bool> {
    Ok(!profiles.is_empty()
        && find_namespace(&target.client, &target.namespace).await?.is_none()
        && find_namespace(&target.client, profiles).await?.is_none())
}

pub async fn find_namespace(client: &Client, name: &str) -> Result<Option<v1::Namespace>> {
    match answer(client.namespaces().get(v1::GetNamespaceRequest { name: name.into() }).await) {
        Err(error) if error.code() == Code::NotFound => Ok(None),
        found => Ok(Some(found?)),
    }
}

fn for_creation(kind: Kind) -> create_namespace_request::Kind {
    use create_namespace_request::Kind as New;
    match kind {
        Kind::Events(events) => New::Events(events),
        Kind::Records(records) => New::Records(records),
        Kind::Sets(sets) => New::Sets(sets),
        Kind::Feeds(feeds) => New::Feeds(feeds),
    }
}
