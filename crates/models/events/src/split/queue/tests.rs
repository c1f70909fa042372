use unskew_base::{Env, ErrorKind, Tasks};
use unskew_catalog::Registers;
use unskew_store::Query;
use unskew_store::testing::MemoryStore;

use super::*;
use crate::keys;

async fn queue() -> Queue {
    let env = Env::simulated(1);
    let store = MemoryStore::new(&env);
    Queue::new(Backend::open(store, env, &Tasks::default()).await.unwrap())
}

async fn enter(queue: &Queue, request: &SplitRequest) -> Result<()> {
    stored::update(&queue.backend, request, |stored| *stored = Some(request.clone())).await
}

#[tokio::test(start_paused = true)]
async fn a_poll_reads_the_same_rows_and_no_deleted_one_however_many_entries_have_passed() {
    let queue = queue().await;
    let mut before = Vec::new();
    for round in 0..4 {
        for bucket_start in round * 5_000..(round + 1) * 5_000 {
            let request = SplitRequest { series: "s".into(), bucket_start, ..SplitRequest::default() };
            enter(&queue, &request).await.unwrap();
            queue.remove_if_unchanged(&request).await.unwrap();
        }
        // A shard that had been removed would be missing here.
        let rows =
            queue.backend.scan(Query::new(&Registers::table(), keys::queue())).collect().await.unwrap();
        assert!(rows.len() == 256 && rows.iter().all(|row| row.value.len() == 1));
        assert!(round == 0 || rows == before);
        before = rows;
    }
    assert_eq!(queue.list(None).await.unwrap(), []);
}

#[tokio::test(start_paused = true)]
async fn a_full_shard_refuses_a_new_entry_and_lets_go_of_an_old_one() {
    let queue = queue().await;
    let shard = |start: &i64| keys::queue_shard(0, "", *start).position;
    let namespace = "n".repeat(crate::limits::QUEUE_SHARD_BYTES);
    let mut alike = (0..).filter(|start| shard(start) == shard(&0));
    let [first, second] = [(); 2].map(|()| SplitRequest {
        namespace: namespace.clone(),
        bucket_start: alike.next().unwrap(),
        ..SplitRequest::default()
    });
    enter(&queue, &first).await.unwrap();
    assert_eq!(enter(&queue, &second).await.unwrap_err().kind, ErrorKind::Overloaded);
    queue.remove_if_unchanged(&first).await.unwrap();
    enter(&queue, &second).await.unwrap();
}
