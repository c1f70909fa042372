//! The `Records` service.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::TryStreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use tonic::Code;
use unskew_base::{Error, ErrorKind, Result};
use unskew_cluster::{Key, Member};
use unskew_proto::methods::Effect;
use unskew_proto::v1;
use unskew_records::{Condition, Found, Imported, Records, Settings, SettingsPatch, TtlClass, key};
use unskew_sets::SetKey;

use super::changeable;
use super::convert::{duration, micros};
use crate::call::Caller;
use crate::methods::Handlers;
use crate::node::LocalNode;

pub(super) fn register(handlers: &mut Handlers, node: &Arc<LocalNode>) {
    handlers.unary("Records/Put", node, put);
    handlers.unary("Records/Get", node, get);
    handlers.unary("Records/Delete", node, delete);
    handlers.unary_with_caller("Records/GetMany", node, get_many);
    handlers.unary("Records/List", node, list);
    handlers.unary("Records/Import", node, import);
    handlers.unary_with_caller("Records/Prefetch", node, prefetch);
}

async fn put(node: Arc<LocalNode>, request: v1::PutRecordRequest) -> Result<v1::PutRecordResponse> {
    let key = key(changeable(&request.namespace)?, &request.group, &request.key)?;
    let condition = condition(request.if_version, request.if_absent)?;
    Ok(v1::PutRecordResponse { version: node.records.put(key, request.value, condition).await? })
}

async fn get(node: Arc<LocalNode>, request: v1::GetRecordRequest) -> Result<v1::GetRecordResponse> {
    let found =
        node.records.get(&key(&request.namespace, &request.group, &request.key)?, request.consistent).await?;
    // Clients tell this from a missing namespace by its first word.
    let absent = || Error::new(ErrorKind::NotFound, format!("record {:?} does not exist", request.key));
    found.map(|Found { value, version }| v1::GetRecordResponse { value, version }).ok_or_else(absent)
}

async fn delete(node: Arc<LocalNode>, request: v1::DeleteRecordRequest) -> Result<v1::DeleteRecordResponse> {
    let key = key(changeable(&request.namespace)?, &request.group, &request.key)?;
    Ok(v1::DeleteRecordResponse {
        deleted: node.records.delete(key, condition(request.if_version, false)?).await?,
    })
}

async fn get_many(
    node: Arc<LocalNode>,
    caller: Caller,
    request: v1::GetManyRecordsRequest,
) -> Result<v1::GetManyRecordsResponse> {
    Records::check_many(request.keys.len(), 0)?;
    let is_scattered = !caller.is_forwarded && request.group.is_empty();
    let records =
        if is_scattered { get_scattered(&node, &request).await } else { get_here(&node, &request).await };
    Ok(v1::GetManyRecordsResponse { records: records? })
}

async fn list(node: Arc<LocalNode>, request: v1::ListRecordsRequest) -> Result<v1::ListRecordsResponse> {
    let page = node
        .records
        .list(&request.namespace, &request.group, request.page_size as usize, &request.page_token)
        .await?;
    // A key that is not text came by the Redis protocol, and cannot be named here.
    let records = page.records.into_iter().filter_map(|(key, found)| message(&key, found)).collect();
    Ok(v1::ListRecordsResponse { records, next_page_token: page.next_page_token })
}

async fn import(
    node: Arc<LocalNode>,
    request: v1::ImportRecordsRequest,
) -> Result<v1::ImportRecordsResponse> {
    let v1::ImportRecordsRequest { namespace, records } = request;
    node.records.namespaces().get(changeable(&namespace)?).await?;
    let imported = |v1::Record { group, key: name, value, version }| {
        Ok((key(&namespace, &group, &name)?, Imported { value, version, expires: None }))
    };
    let records = records.into_iter().map(imported).collect::<Result<_>>()?;
    node.records.import(records).await.map(|()| v1::ImportRecordsResponse {})
}

async fn prefetch(
    node: Arc<LocalNode>,
    caller: Caller,
    request: v1::PrefetchRequest,
) -> Result<v1::PrefetchResponse> {
    let usual = node.records.namespaces().get(&request.namespace).await?.settings.owners as usize;
    let view = node.cluster.view();
    let route = unskew_cluster::route(&request.namespace, &request.group);
    let mut owners = view.owners(route, view.owner_count(route, usual));
    owners.retain(|owner| owner.is_self || !caller.is_forwarded);
    let on_peer = async |owner: &Member| {
        let asked = node.peers.ask(&owner.address, "/unskew.v1.Records/Prefetch", &request);
        let answer = node.router.owners.unless_lost(owner, Effect::Read, asked).await.ok()?;
        answer.ok().map(|done: v1::PrefetchResponse| done.records)
    };
    let peers = join_all(owners.iter().filter(|owner| !owner.is_self).map(|owner| on_peer(owner)));
    let (here, there) = tokio::join!(node.records.prefetch(&request.namespace, &request.group), peers);
    Ok(v1::PrefetchResponse { records: there.into_iter().flatten().fold(here?, u64::max) })
}

async fn get_here(node: &LocalNode, request: &v1::GetManyRecordsRequest) -> Result<Vec<v1::Record>> {
    let namespace = node.records.namespaces().get(&request.namespace).await?;
    let keys = request
        .keys
        .iter()
        .map(|name| key(&request.namespace, &request.group, name))
        .collect::<Result<Vec<_>>>()?;
    let found = match namespace.is_of_sets && request.group.is_empty() {
        true => get_at_one_moment(node, request, &keys).await?,
        false => node.records.get_many(keys.clone(), request.consistent).await?,
    };
    Ok(keys.iter().zip(found).filter_map(|(key, found)| message(key, found?)).collect())
}

/// For the keys of a sets namespace, which transactions change together.
async fn get_at_one_moment(
    node: &LocalNode,
    request: &v1::GetManyRecordsRequest,
    keys: &[Key],
) -> Result<Vec<Option<Found>>> {
    if request.consistent {
        // That settles the writes of unknown outcome.
        node.records.get_many(keys.to_vec(), true).await?;
    }
    let namespace = node.sets.namespaces().get(&request.namespace).await?;
    let keys = keys.iter().map(|key| SetKey::new(&namespace, key.name())).collect::<Result<Vec<_>>>()?;
    let found = node.sets.records(&keys).await?;
    Records::check_many(0, found.iter().flatten().map(|found| found.value.len()).sum())?;
    Ok(found)
}

/// Keys with no group have owners of their own, and each owner is asked for its part.
async fn get_scattered(node: &LocalNode, request: &v1::GetManyRecordsRequest) -> Result<Vec<v1::Record>> {
    let namespace = node.records.namespaces().get(&request.namespace).await?;
    if namespace.is_of_sets {
        return get_here(node, request).await;
    }
    let usual = namespace.settings.owners;
    let mut parts = BTreeMap::<Option<Arc<str>>, (Option<Member>, Vec<String>)>::new();
    for name in &request.keys {
        let owner =
            node.router.owners.elsewhere(unskew_cluster::route(&request.namespace, name), Some(usual));
        parts
            .entry(owner.as_ref().map(|owner| owner.address.clone()))
            .or_insert((owner, Vec::new()))
            .1
            .push(name.clone());
    }
    if parts.keys().all(Option::is_none) {
        return get_here(node, request).await;
    }
    let part = |keys| v1::GetManyRecordsRequest {
        namespace: request.namespace.clone(),
        keys,
        consistent: request.consistent,
        ..Default::default()
    };
    let mut parts: FuturesUnordered<_> =
        parts.into_values().map(|(owner, keys)| get_from(node, owner, part(keys))).collect();
    let mut answers = Vec::new();
    let mut bytes = 0;
    let memory = node.backend.store.gate().tally();
    while let Some(answer) = parts.try_next().await? {
        let size: usize = answer.iter().map(|record| record.value.len()).sum();
        bytes += size;
        Records::check_many(0, bytes)?;
        memory.add(size)?;
        answers.push(answer);
    }
    let found: HashMap<_, _> = answers.iter().flatten().map(|record| (&record.key, record)).collect();
    Ok(request.keys.iter().filter_map(|name| found.get(name).copied().cloned()).collect())
}

async fn get_from(
    node: &LocalNode,
    owner: Option<Member>,
    request: v1::GetManyRecordsRequest,
) -> Result<Vec<v1::Record>> {
    let Some(owner) = owner else { return get_here(node, &request).await };
    let asked = node.peers.ask(&owner.address, "/unskew.v1.Records/GetMany", &request);
    match node.router.owners.unless_lost(&owner, Effect::Read, asked).await {
        Ok(Ok(v1::GetManyRecordsResponse { records })) => Ok(records),
        Ok(Err(status)) if status.code() == Code::ResourceExhausted => {
            Err(Error::new(ErrorKind::Overloaded, status.message()))
        }
        Ok(Err(status)) if status.code() == Code::InvalidArgument => {
            Err(Error::new(ErrorKind::InvalidArgument, status.message()))
        }
        _ => get_here(node, &request).await,
    }
}

fn condition(if_version: Option<u64>, if_absent: bool) -> Result<Condition> {
    match (if_version, if_absent) {
        (None, false) => Ok(Condition::None),
        (None, true) => Ok(Condition::Absent),
        (Some(version), false) => Ok(Condition::Version(version)),
        (Some(_), true) => Err(Error::invalid("ifVersion, ifAbsent", "a write takes one condition at most")),
    }
}

fn message(key: &Key, Found { value, version }: Found) -> Option<v1::Record> {
    Some(v1::Record {
        group: key.group().into(),
        key: str::from_utf8(key.name()).ok()?.into(),
        value,
        version,
    })
}

pub(super) fn patch(settings: v1::RecordsSettings) -> Result<SettingsPatch> {
    let class = |(index, class): (usize, v1::TtlClass)| {
        let field = format!("records.ttlClasses[{index}].ttl");
        let ttl = micros(&field, class.ttl)?.ok_or_else(|| Error::invalid(&field, "is missing"))?;
        Ok(TtlClass { pattern: class.pattern, group_pattern: class.group_pattern, ttl })
    };
    let classes = settings.ttl_classes.into_iter().enumerate().map(class).collect::<Result<Vec<_>>>()?;
    let ttl_classes = (!classes.is_empty()).then_some(classes);
    Ok(SettingsPatch { owners: settings.owners, ttl: micros("records.ttl", settings.ttl)?, ttl_classes })
}

pub(super) fn settings_message(settings: &Settings) -> v1::RecordsSettings {
    let class = |class: &TtlClass| v1::TtlClass {
        pattern: class.pattern.clone(),
        group_pattern: class.group_pattern.clone(),
        ttl: duration(class.ttl),
    };
    let ttl_classes = settings.ttl_classes.iter().map(class).collect();
    v1::RecordsSettings { owners: Some(settings.owners), ttl: duration(settings.ttl), ttl_classes }
}
