//! The `Namespaces` service, which hands each call to the service of the namespace's kind.

use std::sync::Arc;

use unskew_base::{Error, ErrorKind, Result};
use unskew_catalog::{Kind, check_name};
use unskew_proto::v1;
use unskew_proto::v1::create_namespace_request::Kind as Create;
use unskew_proto::v1::namespace::Kind as Described;
use unskew_proto::v1::update_namespace_request::Kind as Update;

use super::convert::timestamp;
use super::{event_settings, feeds, records, sets, sizing};
use crate::call::Caller;
use crate::methods::Handlers;
use crate::node::LocalNode;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Namespaces/Create", node, create);
    handlers.unary("Namespaces/Get", node, get);
    handlers.unary_with_caller("Namespaces/List", node, list);
    handlers.unary("Namespaces/Update", node, update);
    handlers.unary("Namespaces/Delete", node, delete);
    handlers.unary("Namespaces/BlockSeries", node, block_series);
    handlers.unary("Namespaces/UnblockSeries", node, unblock_series);
}

async fn create(node: Arc<LocalNode>, request: v1::CreateNamespaceRequest) -> Result<v1::Namespace> {
    let v1::CreateNamespaceRequest { name, kind, workload } = request;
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
}

async fn get(node: Arc<LocalNode>, request: v1::GetNamespaceRequest) -> Result<v1::Namespace> {
    find(&node, &request.name).await
}

async fn list(
    node: Arc<LocalNode>,
    caller: Caller,
    _: v1::ListNamespacesRequest,
) -> Result<v1::ListNamespacesResponse> {
    let mut namespaces: Vec<_> = node.events.namespaces().await?.into_iter().map(of_events).collect();
    namespaces.extend(node.records.namespaces().list().await?.into_iter().map(of_records));
    namespaces.extend(node.sets.namespaces().list().await?.into_iter().map(of_sets));
    namespaces.extend(node.feeds.namespaces().list().await?.into_iter().map(of_feeds));
    // The parts of a feed have names that no user can give.
    namespaces.retain(|namespace| check_name("name", &namespace.name).is_ok());
    namespaces.retain(|namespace| caller.may_read(&namespace.name));
    namespaces.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(v1::ListNamespacesResponse { namespaces })
}

async fn update(node: Arc<LocalNode>, request: v1::UpdateNamespaceRequest) -> Result<v1::Namespace> {
    let v1::UpdateNamespaceRequest { name, kind, expire_now } = request;
    check_name("name", &name)?;
    match kind.ok_or_else(no_kind)? {
        Update::Events(settings) => {
            let patch = unskew_events::SettingsPatch { expire_now, ..event_settings::patch(settings)? };
            node.events.update_namespace(&name, patch).await.map(of_events)
        }
        _ if expire_now => Err(Error::invalid("expireNow", "is only for a namespace of events")),
        Update::Records(settings) => {
            node.records.update_namespace(&name, &records::patch(settings)?).await.map(of_records)
        }
        Update::Feeds(settings) => {
            node.feeds.update_namespace(&name, &feeds::patch(settings)?).await.map(of_feeds)
        }
        Update::Sets(settings) => node.sets.update_namespace(&name, sets::patch(settings)).await.map(of_sets),
    }
}

async fn delete(
    node: Arc<LocalNode>,
    request: v1::DeleteNamespaceRequest,
) -> Result<v1::DeleteNamespaceResponse> {
    let name = &request.name;
    check_name("name", name)?;
    match node.backend.catalog().kind(name).await? {
        Kind::Events => node.events.delete_namespace(name).await?,
        Kind::Records => node.records.namespaces().delete(name).await?,
        Kind::Sets => node.sets.delete_namespace(name).await?,
        Kind::Feeds => node.feeds.delete_namespace(name).await?,
        other => return Err(not_served(name, other)),
    }
    Ok(v1::DeleteNamespaceResponse {})
}

async fn block_series(node: Arc<LocalNode>, request: v1::BlockSeriesRequest) -> Result<v1::Namespace> {
    set_blocked(&node, &request, true).await
}

async fn unblock_series(node: Arc<LocalNode>, request: v1::BlockSeriesRequest) -> Result<v1::Namespace> {
    set_blocked(&node, &request, false).await
}

pub(crate) async fn find(node: &LocalNode, name: &str) -> Result<v1::Namespace> {
    match node.backend.catalog().get(name).await?.kind() {
        Kind::Events => node.events.namespace(name).await.map(of_events),
        Kind::Records => node.records.namespaces().fetch(name).await.map(of_records),
        Kind::Sets => node.sets.namespaces().fetch(name).await.map(of_sets),
        Kind::Feeds => node.feeds.namespaces().fetch(name).await.map(of_feeds),
        other => Err(not_served(name, other)),
    }
}

async fn set_blocked(
    node: &LocalNode,
    request: &v1::BlockSeriesRequest,
    blocked: bool,
) -> Result<v1::Namespace> {
    check_name("name", &request.name)?;
    node.events.set_blocked(&request.name, &request.series, blocked).await.map(of_events)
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
