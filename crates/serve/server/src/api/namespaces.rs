//! The `Namespaces` service, which hands each call to the service of the namespace's kind.

use std::sync::Arc;

use tonic::{Request, Status};
use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Kind, check_name};
use unskew_proto::v1;
use unskew_proto::v1::create_namespace_request::Kind as Create;
use unskew_proto::v1::namespace::Kind as Described;
use unskew_proto::v1::update_namespace_request::Kind as Update;

use super::convert::timestamp;
use super::{Answer, Handler, answer, event_settings, feeds, records, sets, sizing};
use crate::guard::{check_read, may_read};

#[tonic::async_trait]
impl v1::namespaces_server::Namespaces for Handler {
    async fn create(&self, request: Request<v1::CreateNamespaceRequest>) -> Answer<v1::Namespace> {
        if let Some(Create::Feeds(settings)) = &request.get_ref().kind {
            check_profiles(&request, settings)?;
        }
        let node = &self.0;
        let v1::CreateNamespaceRequest { name, kind, workload } = request.into_inner();
        answer(async {
            check_name("name", &name)?;
            let kind = kind.or(workload.map(|_| Create::Events(Default::default()))).ok_or_else(no_kind)?;
            match (kind, workload.map(sizing::workload).transpose()?) {
                (Create::Events(settings), Some(workload)) => node
                    .events
                    .create_planned_namespace(&name, event_settings::patch(settings)?, workload)
                    .await
                    .map(of_events),
                (_, Some(_)) => Err(Error::invalid("workload", "is only for a namespace of events")),
                (Create::Events(settings), _) => {
                    node.events.create_namespace(&name, event_settings::patch(settings)?).await.map(of_events)
                }
                (Create::Records(settings), _) => {
                    node.records.create_namespace(&name, &records::patch(settings)?).await.map(of_records)
                }
                (Create::Feeds(settings), _) => {
                    node.feeds.create_namespace(&name, &feeds::patch(settings)?).await.map(of_feeds)
                }
                (Create::Sets(settings), _) => {
                    node.sets.create_namespace(&name, sets::patch(settings)).await.map(of_sets)
                }
            }
        })
        .await
    }

    async fn get(&self, request: Request<v1::GetNamespaceRequest>) -> Answer<v1::Namespace> {
        let name = &request.get_ref().name;
        answer(async { self.namespace(name, self.0.backend.catalog().get(name).await?.kind()).await }).await
    }

    async fn list(&self, request: Request<v1::ListNamespacesRequest>) -> Answer<v1::ListNamespacesResponse> {
        let node = &self.0;
        answer(async {
            let mut namespaces: Vec<_> = node.events.namespaces().await?.into_iter().map(of_events).collect();
            namespaces.extend(node.records.namespaces().list().await?.into_iter().map(of_records));
            namespaces.extend(node.sets.namespaces().list().await?.into_iter().map(of_sets));
            namespaces.extend(node.feeds.namespaces().list().await?.into_iter().map(of_feeds));
            // The parts of a feed have names that no user can give.
            namespaces.retain(|namespace| check_name("name", &namespace.name).is_ok());
            namespaces.retain(|namespace| may_read(&request, &namespace.name));
            namespaces.sort_by(|a, b| a.name.cmp(&b.name));
            Ok(v1::ListNamespacesResponse { namespaces })
        })
        .await
    }

    async fn update(&self, request: Request<v1::UpdateNamespaceRequest>) -> Answer<v1::Namespace> {
        if let Some(Update::Feeds(settings)) = &request.get_ref().kind {
            check_profiles(&request, settings)?;
        }
        let node = &self.0;
        let v1::UpdateNamespaceRequest { name, kind, expire_now } = request.into_inner();
        answer(async {
            check_name("name", &name)?;
            match kind.ok_or_else(no_kind)? {
                Update::Events(settings) => {
                    let patch =
                        unskew_events::SettingsPatch { expire_now, ..event_settings::patch(settings)? };
                    node.events.update_namespace(&name, patch).await.map(of_events)
                }
                _ if expire_now => Err(Error::invalid("expireNow", "is only for a namespace of events")),
                Update::Records(settings) => {
                    node.records.update_namespace(&name, &records::patch(settings)?).await.map(of_records)
                }
                Update::Feeds(settings) => {
                    node.feeds.update_namespace(&name, &feeds::patch(settings)?).await.map(of_feeds)
                }
                Update::Sets(settings) => {
                    node.sets.update_namespace(&name, sets::patch(settings)).await.map(of_sets)
                }
            }
        })
        .await
    }

    async fn delete(
        &self,
        request: Request<v1::DeleteNamespaceRequest>,
    ) -> Answer<v1::DeleteNamespaceResponse> {
        let node = &self.0;
        let name = &request.get_ref().name;
        answer(async {
            check_name("name", name)?;
            match node.backend.catalog().kind(name).await? {
                Kind::Events => node.events.delete_namespace(name).await?,
                Kind::Records => node.records.namespaces().delete(name).await?,
                Kind::Sets => node.sets.delete_namespace(name).await?,
                Kind::Feeds => node.feeds.delete_namespace(name).await?,
                other => return Err(not_served(name, other)),
            }
            Ok(v1::DeleteNamespaceResponse {})
        })
        .await
    }

    async fn block_series(&self, request: Request<v1::BlockSeriesRequest>) -> Answer<v1::Namespace> {
        answer(self.set_blocked(request.get_ref(), true)).await
    }

    async fn unblock_series(&self, request: Request<v1::BlockSeriesRequest>) -> Answer<v1::Namespace> {
        answer(self.set_blocked(request.get_ref(), false)).await
    }
}

impl Handler {
    async fn namespace(&self, name: &str, kind: Kind) -> Result<v1::Namespace> {
        match kind {
            Kind::Events => self.0.events.namespace(name).await.map(of_events),
            Kind::Records => self.0.records.namespaces().fetch(name).await.map(of_records),
            Kind::Sets => self.0.sets.namespaces().fetch(name).await.map(of_sets),
            Kind::Feeds => self.0.feeds.namespaces().fetch(name).await.map(of_feeds),
            other => Err(not_served(name, other)),
        }
    }

    async fn set_blocked(&self, request: &v1::BlockSeriesRequest, blocked: bool) -> Result<v1::Namespace> {
        check_name("name", &request.name)?;
        self.0.events.set_blocked(&request.name, &request.series, blocked).await.map(of_events)
    }
}

/// A timeline shows the records of the feed's `profiles`, so only a caller who may read those may name them.
fn check_profiles<T>(request: &Request<T>, settings: &v1::FeedsSettings) -> Result<(), Status> {
    match settings.profiles() {
        "" => Ok(()),
        profiles => check_read(request, profiles),
    }
}

fn no_kind() -> Error {
    Error::invalid(
        "events, records, sets, feeds",
        "one is needed; it holds the namespace's settings, and {} takes the defaults",
    )
}

fn not_served(name: &str, kind: Kind) -> Error {
    Error::new(ErrorKind::FailedPrecondition, format!("namespace {name:?} holds {}", kind.name()))
}

fn message(name: &str, created: i64, kind: Described) -> v1::Namespace {
    v1::Namespace {
        name: name.into(),
        kind: Some(kind),
        create_time: timestamp(created),
        blocked_series: Vec::new(),
    }
}

fn of_events(namespace: Arc<unskew_events::Namespace>) -> v1::Namespace {
    let kind = Described::Events(event_settings::settings_message(&namespace.settings));
    v1::Namespace {
        blocked_series: namespace.blocked.clone(),
        ..message(&namespace.name, namespace.created, kind)
    }
}

fn of_records(namespace: Arc<unskew_records::Namespace>) -> v1::Namespace {
    message(
        &namespace.name,
        namespace.created,
        Described::Records(records::settings_message(&namespace.settings)),
    )
}

fn of_sets(namespace: Arc<unskew_sets::Namespace>) -> v1::Namespace {
    message(&namespace.name, namespace.created, Described::Sets(sets::settings_message(&namespace.settings)))
}

fn of_feeds(namespace: Arc<unskew_feeds::Namespace>) -> v1::Namespace {
    message(
        &namespace.name,
        namespace.created,
        Described::Feeds(feeds::settings_message(&namespace.settings)),
    )
}
