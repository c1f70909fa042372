//! The `Records` service.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use tonic::{Code, Request};
use unskew_base::{Error, ErrorKind, Result};
use unskew_cluster::{Key, Member};
use unskew_proto::methods::{Effect, FORWARDED};
use unskew_proto::v1;
use unskew_records::{Condition, Found, Imported, Records, Settings, SettingsPatch, TtlClass, key};
use unskew_sets::SetKey;

use super::convert::{duration, micros};
use super::{Answer, Handler, answer, changeable};

#[tonic::async_trait]
impl v1::records_server::Records for Handler {
    async fn put(&self, request: Request<v1::PutRecordRequest>) -> Answer<v1::PutRecordResponse> {
        let put = request.into_inner();
        answer(async {
            let key = key(changeable(&put.namespace)?, &put.group, &put.key)?;
            let condition = condition(put.if_version, put.if_absent)?;
            Ok(v1::PutRecordResponse { version: self.0.records.put(key, put.value, condition).await? })
        })
        .await
    }

    async fn get(&self, request: Request<v1::GetRecordRequest>) -> Answer<v1::GetRecordResponse> {
        let get = request.get_ref();
        answer(async {
            let found =
                self.0.records.get(&key(&get.namespace, &get.group, &get.key)?, get.consistent).await?;
            // Clients tell this from a missing namespace by its first word.
            let absent = || Error::new(ErrorKind::NotFound, format!("record {:?} does not exist", get.key));
            found.map(|Found { value, version }| v1::GetRecordResponse { value, version }).ok_or_else(absent)
        })
        .await
    }

    async fn delete(&self, request: Request<v1::DeleteRecordRequest>) -> Answer<v1::DeleteRecordResponse> {
        let delete = request.get_ref();
        answer(async {
            let key = key(changeable(&delete.namespace)?, &delete.group, &delete.key)?;
            Ok(v1::DeleteRecordResponse {
                deleted: self.0.records.delete(key, condition(delete.if_version, false)?).await?,
            })
        })
        .await
    }

    async fn get_many(
        &self,
        request: Request<v1::GetManyRecordsRequest>,
    ) -> Answer<v1::GetManyRecordsResponse> {
        let is_forwarded = request.metadata().contains_key(FORWARDED);
        let request = request.into_inner();
        answer(async {
            Records::check_many(request.keys.len(), 0)?;
            let is_scattered = !is_forwarded && request.group.is_empty();
            let records =
                if is_scattered { self.get_scattered(&request).await } else { self.get_here(&request).await };
            Ok(v1::GetManyRecordsResponse { records: records? })
        })
        .await
    }

    async fn list(&self, request: Request<v1::ListRecordsRequest>) -> Answer<v1::ListRecordsResponse> {
        let list = request.get_ref();
        answer(async {
            let page = self
                .0
                .records
                .list(&list.namespace, &list.group, list.page_size as usize, &list.page_token)
                .await?;
            // A key that is not text came by the Redis protocol, and cannot be named here.
            let records = page.records.into_iter().filter_map(|(key, found)| message(&key, found)).collect();
            Ok(v1::ListRecordsResponse { records, next_page_token: page.next_page_token })
        })
        .await
    }

    async fn import(&self, request: Request<v1::ImportRecordsRequest>) -> Answer<v1::ImportRecordsResponse> {
        let v1::ImportRecordsRequest { namespace, records } = request.into_inner();
        answer(async {
            self.0.records.namespaces().get(changeable(&namespace)?).await?;
            let imported = |v1::Record { group, key: name, value, version }| {
                Ok((key(&namespace, &group, &name)?, Imported { value, version, expires: None }))
            };
            let records = records.into_iter().map(imported).collect::<Result<_>>()?;
            self.0.records.import(records).await.map(|()| v1::ImportRecordsResponse {})
        })
        .await
    }

    async fn prefetch(&self, request: Request<v1::PrefetchRequest>) -> Answer<v1::PrefetchResponse> {
        let node = &self.0;
        let prefetch = request.get_ref();
        answer(async {
            let usual = node.records.namespaces().get(&prefetch.namespace).await?.settings.owners as usize;
            let view = node.cluster.view();
            let route = unskew_cluster::route(&prefetch.namespace, &prefetch.group);
            let mut owners = view.owners(route, view.owner_count(route, usual));
            let is_forwarded = request.metadata().contains_key(FORWARDED);
            owners.retain(|owner| owner.is_self || !is_forwarded);
            let on_peer = async |owner: &Member| {
                let asked = node.peers.ask(&owner.address, "/unskew.v1.Records/Prefetch", prefetch);
                node.unless_lost(owner, Effect::Read, asked)
                    .await
                    .ok()?
                    .ok()
                    .map(|done: v1::PrefetchResponse| done.records)
            };
            let peers = join_all(owners.iter().filter(|owner| !owner.is_self).map(|owner| on_peer(owner)));
            let (here, there) =
                tokio::join!(node.records.prefetch(&prefetch.namespace, &prefetch.group), peers);
            Ok(v1::PrefetchResponse { records: there.into_iter().flatten().fold(here?, u64::max) })
        })
        .await
    }
}

impl Handler {
    async fn get_here(&self, request: &v1::GetManyRecordsRequest) -> Result<Vec<v1::Record>> {
        let namespace = self.0.records.namespaces().get(&request.namespace).await?;
        let keys = request
            .keys
            .iter()
            .map(|name| key(&request.namespace, &request.group, name))
            .collect::<Result<Vec<_>>>()?;
        let found = match namespace.is_of_sets && request.group.is_empty() {
            true => self.get_at_one_moment(request, &keys).await?,
            false => self.0.records.get_many(keys.clone(), request.consistent).await?,
        };
        Ok(keys.iter().zip(found).filter_map(|(key, found)| message(key, found?)).collect())
    }

    /// For the keys of a sets namespace, which transactions change together.
    async fn get_at_one_moment(
        &self,
        request: &v1::GetManyRecordsRequest,
        keys: &[Key],
    ) -> Result<Vec<Option<Found>>> {
        if request.consistent {
            // That settles the writes of unknown outcome.
            self.0.records.get_many(keys.to_vec(), true).await?;
        }
        let namespace = self.0.sets.namespaces().get(&request.namespace).await?;
        let keys = keys.iter().map(|key| SetKey::new(&namespace, key.name())).collect::<Result<Vec<_>>>()?;
        let found = self.0.sets.records(&keys).await?;
        Records::check_many(0, found.iter().flatten().map(|found| found.value.len()).sum())?;
        Ok(found)
    }

    /// Keys with no group have owners of their own, and each owner is asked for its part.
    async fn get_scattered(&self, request: &v1::GetManyRecordsRequest) -> Result<Vec<v1::Record>> {
        let namespace = self.0.records.namespaces().get(&request.namespace).await?;
        if namespace.is_of_sets {
            return self.get_here(request).await;
        }
        let usual = namespace.settings.owners;
        let mut parts = BTreeMap::<Option<Arc<str>>, (Option<Member>, Vec<String>)>::new();
        for name in &request.keys {
            let owner = self.0.owner_elsewhere(unskew_cluster::route(&request.namespace, name), Some(usual));
            parts
                .entry(owner.as_ref().map(|owner| owner.address.clone()))
                .or_insert((owner, Vec::new()))
                .1
                .push(name.clone());
        }
        if parts.keys().all(Option::is_none) {
            return self.get_here(request).await;
        }
        let part = |keys| v1::GetManyRecordsRequest {
            namespace: request.namespace.clone(),
            keys,
            consistent: request.consistent,
            ..Default::default()
        };
        let answers =
            try_join_all(parts.into_values().map(|(owner, keys)| self.get_from(owner, part(keys)))).await?;
        let found: HashMap<_, _> = answers.iter().flatten().map(|record| (&record.key, record)).collect();
        let records: Vec<_> =
            request.keys.iter().filter_map(|name| found.get(name).copied().cloned()).collect();
        Records::check_many(0, records.iter().map(|record| record.value.len()).sum())?;
        Ok(records)
    }

    async fn get_from(
        &self,
        owner: Option<Member>,
        request: v1::GetManyRecordsRequest,
    ) -> Result<Vec<v1::Record>> {
        let Some(owner) = owner else { return self.get_here(&request).await };
        let asked = self.0.peers.ask(&owner.address, "/unskew.v1.Records/GetMany", &request);
        match self.0.unless_lost(&owner, Effect::Read, asked).await {
            Ok(Ok(v1::GetManyRecordsResponse { records })) => Ok(records),
            Ok(Err(status)) if status.code() == Code::ResourceExhausted => {
                Err(Error::new(ErrorKind::Overloaded, status.message()))
            }
            _ => self.get_here(&request).await,
        }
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
