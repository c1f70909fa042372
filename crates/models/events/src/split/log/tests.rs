use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use unskew_base::{Env, Tasks};
use unskew_store::Store;
use unskew_store::testing::{Call, Intercepted, Kind, MemoryStore, Verdict};

use super::*;
use crate::split::Split;

async fn backend(store: Arc<dyn Store>, env: &Env) -> Backend {
    Backend::open(store, env.clone(), &Tasks::default()).await.unwrap()
}

/// Logs a bucket as store version 1 does, and returns its hash.
async fn log(log: &Log, namespace_id: i64, bucket_start: i64) -> u64 {
    let entry = NamedLogEntry { namespace_id, series: "secret".into(), bucket_start };
    log.append_entry(&entry, &mut |_, _| {}).await.unwrap();
    keys::bucket_hash(namespace_id, "secret", bucket_start)
}

async fn register(backend: &Backend, namespace_id: i64, bucket_start: i64) {
    backend
        .registers
        .insert(&keys::split(namespace_id, "secret", bucket_start), &Split::default())
        .await
        .unwrap();
}

async fn unread(log: &Log) -> BTreeSet<u64> {
    let mut hashes = BTreeSet::new();
    log.read(&mut |bucket, _| _ = hashes.insert(bucket.hash)).await.unwrap();
    hashes
}

#[tokio::test(start_paused = true)]
async fn trimming_keeps_just_the_registered_buckets_without_names_and_no_reader_misses_one() {
    for first in [0, LOG_SEGMENT - 300, LOG_SEGMENT - 601] {
        let env = Env::simulated(1);
        let backend = backend(MemoryStore::new(&env), &env).await;
        let start = LogStart { first, removed: first, checked: 0 };
        backend.registers.insert(&keys::log_start(), &start).await.unwrap();
        let behind = Log::open(backend.clone()).await.unwrap();
        let writer = Log::open(backend.clone()).await.unwrap();
        let mut kept = BTreeSet::new();
        // Namespace 1 has lost its first half to retention, and namespace 2 is deleted.
        register(&backend, 1, 300).await;
        for bucket_start in 0..600 {
            let hash = log(&writer, 1, bucket_start).await;
            kept.extend((bucket_start >= 300).then_some(hash));
        }
        log(&writer, 2, 500).await;

        for _ in 0..2 {
            trim_log(&backend).await.unwrap();
        }
        assert_eq!(unread(&behind).await, kept);
        assert_eq!(unread(&Log::open(backend.clone()).await.unwrap()).await, kept);
        let mut stored = Vec::new();
        for segment in 0..2 {
            let query = Query::new(&Registers::table(), keys::log_stub(segment).partition);
            stored.extend(backend.scan(query).collect().await.unwrap());
        }
        assert_eq!(stored.len(), 2 + usize::from(first > 0), "two entries, and the stub of a whole segment");
        assert!(stored.iter().all(|row| !row.value.windows(6).any(|bytes| bytes == b"secret")));
    }
}

#[tokio::test(start_paused = true)]
async fn an_entry_that_lands_in_a_place_that_was_trimmed_meanwhile_is_appended_again() {
    let env = Env::simulated(2);
    let store = MemoryStore::new(&env);
    let hold_first_entry = |call: Call| async move {
        let is_first = call.span == Some(Span::only(keys::log_entry(0).position));
        if call.kind == Kind::CompareAndSet && is_first {
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
        Verdict::Pass
    };
    let quick = backend(store.clone(), &env).await;
    let slow = Log::open(backend(Intercepted::new(store, hold_first_entry), &env).await).await.unwrap();
    let meanwhile = async {
        env.sleep(Duration::from_secs(1)).await;
        log(&Log::open(quick.clone()).await.unwrap(), 2, 0).await;
        trim_log(&quick).await.unwrap();
    };
    let (hash, ()) = tokio::join!(log(&slow, 1, 0), meanwhile);
    assert_eq!(unread(&Log::open(quick).await.unwrap()).await, [hash].into());
}
