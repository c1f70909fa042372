use futures::future::join_all;

use super::*;
use crate::StoreError;

pub async fn a_walk_lists_each_live_partition_once(case: Case) {
    let case = Case { rows: case.blobs.clone(), ..case };
    let mut live: Vec<_> =
        (0..40).map(|n| Partition::new(format!("walk{}", n / 4), n % 2 - 1, n as i32 % 4)).collect();
    let groups = live.iter().map(|key| (key.clone(), vec![row(at(0, ""), "v"), row(at(1, ""), "v")]));
    case.store.write(&case.rows, stamp(0), groups.collect()).await.unwrap();
    case.store.delete_span(&case.rows, stamp(1), &live.remove(0), &Span::ALL).await.unwrap();
    case.store
        .delete(&case.rows, stamp(1), vec![(live.remove(0), vec![at(0, ""), at(1, "")])])
        .await
        .unwrap();
    live.sort();
    for limit in [1, 7, 1_000] {
        let mut found = Vec::new();
        let mut after = None;
        loop {
            let page = case.store.partitions(&case.rows, after.as_ref(), limit).await.unwrap();
            assert!(page.partitions.len() <= limit);
            found.extend(page.partitions.into_iter().filter(|found| found.key.starts_with("walk")));
            let Some(next) = page.next else { break };
            after = Some(next);
        }
        found.sort();
        assert_eq!(found, live);
        let mut found = case.last_rows(limit).await;
        found.retain(|(partition, _)| partition.key.starts_with("walk"));
        assert_eq!(found, live.iter().map(|key| (key.clone(), row(at(1, ""), "v"))).collect::<Vec<_>>());
    }
}

pub async fn racing_creates_make_one_table_and_a_drop_removes_it(case: Case) {
    let case = &Case { rows: Table::new(unique("contract"), Shape::Rows), ..case };
    let missing = Err(StoreError::MissingTable(case.rows.name.to_string()));
    let write = async |store: &Arc<dyn Store>, time| {
        store.write(&case.rows, stamp(0), vec![(case.partition.clone(), vec![row(at(time, ""), "v")])]).await
    };
    assert_eq!(case.store.read(&case.query()).await.map(drop), missing);
    join_all(case.handles.iter().zip(0..).map(async |(store, time)| {
        store.create_table(&case.rows).await.unwrap();
        write(store, time).await.unwrap();
    }))
    .await;
    case.store.create_table(&case.rows).await.unwrap();
    assert_eq!(case.all().await.len(), 3);

    case.handles[1].drop_table(&case.rows).await.unwrap();
    case.handles[1].drop_table(&case.rows).await.unwrap();
    for store in &case.handles {
        assert_eq!(store.read(&case.query()).await.map(drop), missing);
        assert_eq!(store.partitions(&case.rows, None, 1).await.map(drop), missing);
        assert_eq!(write(store, 0).await, missing);
    }
}
