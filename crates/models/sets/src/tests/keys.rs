//! Keys as wholes: plain values, expiry, and what is left behind.

use unskew_base::ErrorKind;
use unskew_base::format::{PageToken, Record};

use super::*;
use crate::transfer::Token;
use crate::{Edit, KeyEntry, Value};

impl TestNode {
    pub(super) async fn edit(&self, name: &str, edit: Edit) -> KeyEntry {
        self.sets.edit(&self.key(name), move |entry| (edit.clone(), entry.clone())).await.unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_key_holds_one_thing_and_an_empty_set_is_no_key() {
    let world = World::simulated(1);
    let node = world.node().await;
    let one = strings([1]);
    let key = node.key("k");
    let soon = Some(world.env.now() / 1_000 + 5_000);
    node.edit("k", Edit::Put { value: "v".into(), expires: soon }).await;
    assert_eq!(node.sets.add(&key, &one).await.unwrap_err().kind, ErrorKind::WrongType);
    assert_eq!(node.sets.count(&key).await.unwrap_err().kind, ErrorKind::WrongType);
    let record = node.sets.0.records.get(&unskew_records::key("n", "", "k").unwrap(), false).await;
    assert_eq!(record.unwrap().unwrap().value, "v");

    world.env.sleep(5 * SECOND).await;
    assert_eq!(node.sets.add(&key, &one).await, Ok(1));
    assert_eq!(
        node.edit("k", Edit::Expire(Some(i64::MAX))).await,
        KeyEntry { value: Some(Value::Set(1)), expires: None }
    );
    node.sets.remove(&key, &one).await.unwrap();
    assert_eq!(node.sets.entry(&key).await, Ok(KeyEntry::default()));
    node.sets.add(&key, &one).await.unwrap();
    assert_eq!(node.sets.entry(&key).await.unwrap().expires, None);
}

#[tokio::test(start_paused = true)]
async fn keys_of_any_bytes_are_walked() {
    let node = World::simulated(1).node().await;
    let names = BTreeSet::from([&b""[..], b"\xff\0", b"x", b"xff00"]);
    for name in &names {
        node.sets.add(&SetKey::new(&node.namespace, name).unwrap(), &strings([1])).await.unwrap();
    }
    let page = node.sets.keys(&node.namespace, None, 10).await.unwrap();
    assert_eq!(page.entries.iter().map(|(key, _)| key.name()).collect::<BTreeSet<_>>(), names);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_left_of_sets_that_were_deleted_expired_or_half_stored() {
    let world = World::simulated(1);
    let node = world.node().await;
    let ids = || (0..2_000).map(|id| id << 13);
    for name in ["kept", "deleted", "expired"] {
        node.store_ids(name, ids()).await;
    }
    node.edit("deleted", Edit::Delete).await;
    node.edit("expired", Edit::Expire(Some(world.env.now() / 1_000 + 1))).await;
    for name in ["kept", "unborn"] {
        let mut swaps = 0;
        node.set_hook(move |call| {
            swaps += u8::from(call.kind == Kind::CompareAndSet);
            if swaps == 2 { Verdict::unavailable() } else { Verdict::Pass }
        });
        assert!(node.sets.store(&node.key(name), Arc::new(ids().skip(9).collect())).await.is_err());
    }
    node.set_hook(|_| Verdict::Pass);
    assert!(world.rows(&node.key("unborn")).await > 0);

    world.env.sleep(4_500 * SECOND).await;
    let rows = futures::future::join_all(
        ["kept", "deleted", "expired", "unborn"].map(|name| node.key(name)).iter().map(|key| world.rows(key)),
    )
    .await;
    assert_eq!(rows, [251, 0, 0, 0]);
    assert!(world.node().await.ids("kept").await.into_iter().eq(ids()));
}

#[tokio::test(start_paused = true)]
async fn an_export_resumes_in_the_longest_key_and_refuses_a_token_with_a_longer_one() {
    let node = World::simulated(1).node().await;
    let key = crate::SetKey::new(&node.namespace, &[0xff; 1_024]).unwrap();
    node.sets.add(&key, &super::strings(0..4_097)).await.unwrap();
    let export = async |token: &str| node.sets.export(&node.namespace, token, |_| true).await;
    let text = export("").await.unwrap().next_page_token;
    assert!(
        matches!(&export(&text).await.unwrap().chunks[0].contents, crate::Contents::Members(rest) if rest.len() == 1)
    );

    // The last of two values of a field counts.
    let token = Token::from_text(&text, "", Some).unwrap().unwrap().to_bytes();
    let forged = Token::from_bytes(&[&token[..], &[0x22, 0x81, 0x08], &[b'k'; 1_025]].concat()).unwrap();
    assert_eq!(
        export(&forged.to_text()).await.unwrap_err().message,
        "pageToken: is not a token of this export"
    );
}
