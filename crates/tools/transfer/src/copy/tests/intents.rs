//! Keys on which a server that stopped has left the intent of a transaction.

use prost::Message;

use super::*;

/// What matters here of a key's register, as `unskew_records` stores it.
#[derive(Clone, PartialEq, Message)]
struct StoredKey {
    #[prost(message, optional, boxed, tag = "5")]
    intent: Option<Box<Intent>>,
}

#[derive(Clone, PartialEq, Message)]
struct Intent {
    #[prost(bytes = "bytes", tag = "2")]
    primary: Bytes,
    #[prost(message, optional, tag = "5")]
    next: Option<StoredKey>,
}

impl Record for StoredKey {
    const NAME: &'static str = "record";
}

async fn leave_intent(world: &World, namespace_of_primary: &str) {
    let primary = unskew_records::key(namespace_of_primary, "", "primary").unwrap().bytes().clone();
    let intent = Some(Box::new(Intent { primary, next: Some(StoredKey::default()) }));
    put(&world.source, &tables(&world.source).await[0], 1, 0, StoredKey { intent }.to_bytes()).await;
}

#[tokio::test(start_paused = true)]
async fn an_intent_is_copied_only_if_its_primary_is_in_the_same_namespace() {
    let world = World::new(8).await;
    leave_intent(&world, "other").await;
    let refusal = world.copy().await.unwrap_err();
    assert_eq!(refusal.kind, ErrorKind::FailedPrecondition);
    assert!(refusal.message.contains("stopped in a transaction on \"likes\""), "{refusal}");
    assert!(world.target.catalog().list().await.unwrap().is_empty());

    leave_intent(&world, NAME).await;
    world.copy().await.unwrap();
    world.assert_copied().await;
}
