//! The `Sets` service.

use std::sync::Arc;

use bytes::Bytes;
use tonic::Request;
use unskew_base::{Error, ErrorKind, Result};
use unskew_proto::v1;
use unskew_sets::{
    Bitmap, Combination, Contents, Edit, KeyChunk, MemberPage, Namespace, SetKey, Settings, SettingsPatch,
};

use super::{Answer, Handler, answer, changeable, convert};

#[tonic::async_trait]
impl v1::sets_server::Sets for Handler {
    async fn add(&self, request: Request<v1::ChangeSetRequest>) -> Answer<v1::AddResponse> {
        let v1::ChangeSetRequest { namespace, key, members } = request.into_inner();
        answer(async {
            Ok(v1::AddResponse {
                added: self
                    .0
                    .sets
                    .add(&self.set(changeable(&namespace)?, &key).await?, &bytes(members))
                    .await?,
            })
        })
        .await
    }

    async fn add_many(&self, request: Request<v1::AddManyRequest>) -> Answer<v1::AddResponse> {
        let v1::AddManyRequest { namespace, sets } = request.into_inner();
        answer(async {
            let namespace = self.0.sets.namespaces().get(changeable(&namespace)?).await?;
            Error::at_most("sets", sets.len(), unskew_sets::limits::BATCH_MEMBERS, "sets")?;
            let set =
                |set: v1::add_many_request::Set| Ok((set_key(&namespace, &set.key)?, bytes(set.members)));
            Ok(v1::AddResponse {
                added: self.0.sets.add_many(sets.into_iter().map(set).collect::<Result<_>>()?).await?,
            })
        })
        .await
    }

    async fn remove(&self, request: Request<v1::ChangeSetRequest>) -> Answer<v1::RemoveResponse> {
        let v1::ChangeSetRequest { namespace, key, members } = request.into_inner();
        answer(async {
            Ok(v1::RemoveResponse {
                removed: self
                    .0
                    .sets
                    .remove(&self.set(changeable(&namespace)?, &key).await?, &bytes(members))
                    .await?,
            })
        })
        .await
    }

    async fn delete(&self, request: Request<v1::SetRequest>) -> Answer<v1::DeleteSetResponse> {
        let v1::SetRequest { namespace, key } = request.get_ref();
        answer(async {
            let deleted = self
                .0
                .sets
                .edit(&self.set(changeable(namespace)?, key).await?, |entry| {
                    (Edit::Delete, entry.value.is_some())
                })
                .await?;
            Ok(v1::DeleteSetResponse { deleted })
        })
        .await
    }

    async fn contains(&self, request: Request<v1::ContainsRequest>) -> Answer<v1::ContainsResponse> {
        let v1::ContainsRequest { namespace, key, members } = request.into_inner();
        answer(async {
            Ok(v1::ContainsResponse {
                contains: self.0.sets.contains(&self.set(&namespace, &key).await?, &bytes(members)).await?,
            })
        })
        .await
    }

    async fn count(&self, request: Request<v1::SetRequest>) -> Answer<v1::CountResponse> {
        let v1::SetRequest { namespace, key } = request.get_ref();
        answer(async {
            Ok(v1::CountResponse { count: self.0.sets.count(&self.set(namespace, key).await?).await? })
        })
        .await
    }

    async fn describe(&self, request: Request<v1::SetRequest>) -> Answer<v1::DescribeSetResponse> {
        let v1::SetRequest { namespace, key } = request.get_ref();
        answer(async {
            let bitmap = self.0.sets.bitmap(&self.set(namespace, key).await?).await?;
            Ok(v1::DescribeSetResponse { count: bitmap.len(), bitmap_bytes: bitmap.bytes() })
        })
        .await
    }

    async fn members(&self, request: Request<v1::MembersRequest>) -> Answer<v1::MembersResponse> {
        let v1::MembersRequest { namespace, key, page_size, page_token } = request.get_ref();
        answer(async {
            let key = self.set(namespace, key).await?;
            self.page(key.namespace(), &*self.0.sets.bitmap(&key).await?, *page_size, page_token).await
        })
        .await
    }

    async fn intersect(&self, request: Request<v1::CombineRequest>) -> Answer<v1::MembersResponse> {
        answer(self.combine(Combination::Intersection, request.into_inner())).await
    }

    async fn union(&self, request: Request<v1::CombineRequest>) -> Answer<v1::MembersResponse> {
        answer(self.combine(Combination::Union, request.into_inner())).await
    }

    async fn difference(&self, request: Request<v1::CombineRequest>) -> Answer<v1::MembersResponse> {
        answer(self.combine(Combination::Difference, request.into_inner())).await
    }

    async fn export(&self, request: Request<v1::ExportSetsRequest>) -> Answer<v1::ExportSetsResponse> {
        let v1::ExportSetsRequest { namespace, page_token } = request.get_ref();
        answer(async {
            let namespace = self.0.sets.namespaces().get(namespace).await?;
            let page = self.0.sets.export(&namespace, page_token, |_| true).await?;
            let entries = page.chunks.into_iter().map(entry_message).collect();
            Ok(v1::ExportSetsResponse { entries, next_page_token: page.next_page_token })
        })
        .await
    }

    async fn import(&self, request: Request<v1::ImportSetsRequest>) -> Answer<v1::ImportSetsResponse> {
        let v1::ImportSetsRequest { namespace, mut entries, keep_versions } = request.into_inner();
        answer(async {
            let namespace = self.0.sets.namespaces().get(changeable(&namespace)?).await?;
            if !keep_versions {
                entries.iter_mut().for_each(|entry| entry.version = 0);
            }
            let chunks = entries.into_iter().enumerate().map(|(at, entry)| chunk(&namespace, at, entry));
            let chunks = chunks.collect::<Result<Vec<_>>>()?;
            self.0.sets.import(chunks).await.map(|()| v1::ImportSetsResponse {})
        })
        .await
    }

    async fn export_ids(&self, request: Request<v1::ExportIdsRequest>) -> Answer<v1::ExportIdsResponse> {
        let v1::ExportIdsRequest { namespace, page_token } = request.get_ref();
        answer(async {
            let namespace = self.0.sets.namespaces().get(namespace).await?;
            let page = self.0.sets.export_ids(&namespace, page_token).await?;
            let strings = page.strings.into_iter().map(|(string, id)| v1::InternedString { string, id });
            Ok(v1::ExportIdsResponse { strings: strings.collect(), next_page_token: page.next_page_token })
        })
        .await
    }

    /// It also takes the follows of a feed, where a string that has an id and is in no set does no harm.
    async fn import_ids(&self, request: Request<v1::ImportIdsRequest>) -> Answer<v1::ImportIdsResponse> {
        let v1::ImportIdsRequest { namespace, strings, origin } = request.into_inner();
        answer(async {
            let namespace = self.0.sets.namespaces().get(&namespace).await?;
            let strings = strings.into_iter().map(|interned| (interned.string, interned.id)).collect();
            self.0.sets.import_ids(&namespace, &origin, strings).await.map(|()| v1::ImportIdsResponse {})
        })
        .await
    }

    async fn intern(&self, request: Request<v1::InternRequest>) -> Answer<v1::InternResponse> {
        let v1::InternRequest { namespace, strings } = request.into_inner();
        answer(async {
            let namespace = self.0.sets.namespaces().get(changeable(&namespace)?).await?;
            Ok(v1::InternResponse { ids: self.0.sets.intern(&namespace, &bytes(strings)).await? })
        })
        .await
    }

    async fn lookup(&self, request: Request<v1::InternRequest>) -> Answer<v1::InternResponse> {
        let v1::InternRequest { namespace, strings } = request.into_inner();
        answer(async {
            let ids = self
                .0
                .sets
                .look_up(&self.0.sets.namespaces().get(&namespace).await?, &bytes(strings))
                .await?;
            Ok(v1::InternResponse { ids: ids.into_iter().map(Option::unwrap_or_default).collect() })
        })
        .await
    }

    async fn resolve(&self, request: Request<v1::ResolveRequest>) -> Answer<v1::ResolveResponse> {
        let v1::ResolveRequest { namespace, ids } = request.get_ref();
        answer(async {
            let strings = self.0.sets.resolve(&self.0.sets.namespaces().get(namespace).await?, ids).await?;
            let text = |(id, string): (&u64, Option<Bytes>)| {
                let string = string
                    .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("no string has the id {id}")))?;
                let binary = |_| {
                    Error::new(
                        ErrorKind::FailedPrecondition,
                        format!("the string with the id {id} is not UTF-8"),
                    )
                };
                String::from_utf8(string.into()).map_err(binary)
            };
            Ok(v1::ResolveResponse { strings: ids.iter().zip(strings).map(text).collect::<Result<_>>()? })
        })
        .await
    }
}

impl Handler {
    async fn set(&self, namespace: &str, name: &str) -> Result<SetKey> {
        set_key(&self.0.sets.namespaces().get(namespace).await?, name)
    }

    async fn combine(&self, how: Combination, request: v1::CombineRequest) -> Result<v1::MembersResponse> {
        let sets = &self.0.sets;
        let namespace = self.0.sets.namespaces().get(&request.namespace).await?;
        let keys = request.keys.iter().map(|name| set_key(&namespace, name)).collect::<Result<Vec<_>>>()?;
        let count = if !request.store_as.is_empty() {
            changeable(&request.namespace)?;
            sets.store_combined(how, &keys, &set_key(&namespace, &request.store_as)?).await?
        } else if request.count_only {
            sets.count_combined(how, &keys).await?
        } else {
            return self
                .page(&namespace, &*sets.combine(how, &keys).await?, request.page_size, &request.page_token)
                .await;
        };
        Ok(v1::MembersResponse { count, ..Default::default() })
    }

    async fn page(
        &self,
        namespace: &Namespace,
        bitmap: &Bitmap,
        size: u32,
        token: &str,
    ) -> Result<v1::MembersResponse> {
        let page =
            self.0.sets.page(namespace, bitmap, MemberPage::start(namespace, token)?, size as usize).await?;
        let mut response = v1::MembersResponse {
            next_page_token: page.token(namespace),
            count: bitmap.len(),
            ..Default::default()
        };
        for member in page.members {
            match str::from_utf8(&member) {
                Ok(text) => response.members.push(text.into()),
                Err(_) => response.binary_members.push(member),
            }
        }
        Ok(response)
    }
}

/// Here an empty key is far more likely a field that was left out.
fn set_key(namespace: &Arc<Namespace>, name: &str) -> Result<SetKey> {
    if name.is_empty() {
        return Err(Error::invalid("key", "is empty; a key has 1 to 1024 bytes"));
    }
    SetKey::new(namespace, name.as_bytes())
}

fn entry_message(KeyChunk { key, contents, expires }: KeyChunk) -> v1::SetEntry {
    let (members, value, version) = match contents {
        Contents::Members(members) => (members, None, 0),
        Contents::Plain(value, version) => (Vec::new(), Some(value), version.unwrap_or_default()),
    };
    // Redis takes an expiry beyond the year 9999, which a timestamp cannot hold.
    let last = unskew_events::limits::END_TIME / 1_000 - 1;
    let expire_time = expires.and_then(|millis| convert::timestamp(millis.min(last) * 1_000));
    v1::SetEntry { key: Bytes::copy_from_slice(key.name()), members, value, expire_time, version }
}

fn chunk(namespace: &Arc<Namespace>, index: usize, entry: v1::SetEntry) -> Result<KeyChunk> {
    let contents = match entry.value {
        None => Contents::Members(entry.members),
        Some(value) if entry.members.is_empty() => {
            Contents::Plain(value, Some(entry.version).filter(|version| *version > 0))
        }
        Some(_) => return Err(Error::invalid(format_args!("entries[{index}]"), "has a value and members")),
    };
    let micros = |time| convert::time(format_args!("entries[{index}].expireTime"), Some(time));
    let expires = entry.expire_time.map(micros).transpose()?.map(|micros| micros.div_euclid(1_000));
    Ok(KeyChunk { key: SetKey::new(namespace, &entry.key)?, contents, expires })
}

fn bytes(strings: Vec<String>) -> Vec<Bytes> {
    strings.into_iter().map(Bytes::from).collect()
}

pub(super) fn patch(
    v1::SetsSettings { sequences, dictionary_partitions }: v1::SetsSettings,
) -> SettingsPatch {
    SettingsPatch { sequences, dictionary_partitions }
}

pub(super) fn settings_message(settings: &Settings) -> v1::SetsSettings {
    v1::SetsSettings {
        sequences: Some(settings.sequences),
        dictionary_partitions: Some(settings.dictionary_partitions),
    }
}
