//! Ids that are dense, and that every node agrees on.

use std::collections::BTreeMap;

use futures::future::join_all;

use super::*;

#[tokio::test(start_paused = true)]
async fn racing_nodes_agree_on_every_id_through_crashes_and_lost_replies() {
    for seed in 0..25 {
        let (world, mut rng) = (World::simulated(seed), fastrand::Rng::with_seed(seed));
        let mut agreed = BTreeMap::new();
        for _ in 0..6 {
            // Each round's nodes are new, and the last round's died with whatever they were doing.
            let nodes = [world.node().await, world.node().await, world.node().await];
            let attempts = nodes.iter().map(|node| {
                let (mut chance, asked) = (rng.fork(), strings((0..60).map(|_| rng.usize(..300))));
                node.set_hook(move |call| match chance.u8(..30) {
                    0 => Verdict::unavailable(),
                    1..=3 if call.kind.is_change() => Verdict::LoseReply,
                    4 => Verdict::HoldReply(Box::pin(std::future::pending())),
                    5 => Verdict::Defer(Box::new(|late| drop(tokio::spawn(late)))),
                    _ => Verdict::Pass,
                });
                async move {
                    (tokio::time::timeout(SECOND, node.sets.intern(&node.namespace, &asked)).await, asked)
                }
            });
            for (outcome, asked) in join_all(attempts).await {
                for (string, id) in asked.into_iter().zip(outcome.into_iter().flatten().flatten()) {
                    assert_eq!(*agreed.entry(string).or_insert(id), id, "seed {seed}");
                }
            }
        }
        let (judge, all) = (world.node().await, strings(0..300));
        let ids = judge.sets.intern(&judge.namespace, &all).await.unwrap();
        assert!(
            all.iter().zip(&ids).all(|(string, id)| agreed.get(string).is_none_or(|known| known == id)),
            "seed {seed}"
        );
        assert_eq!(BTreeSet::from_iter(&ids).len(), 300, "seed {seed}");
        let resolved = judge.sets.resolve(&judge.namespace, &ids).await.unwrap();
        assert!(resolved.into_iter().flatten().eq(all), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn absence_is_not_cached_and_a_losers_id_belongs_to_no_string() {
    let world = World::simulated(1);
    let (a, b, one) = (world.node().await, world.node().await, strings([1]));
    assert_eq!(a.sets.look_up(&a.namespace, &one).await, Ok(vec![None]));
    a.set_hook(|call| {
        if call.kind == Kind::Write {
            Verdict::HoldReply(Box::pin(tokio::time::sleep(SECOND)))
        } else {
            Verdict::Pass
        }
    });
    let overtake = async {
        world.env.sleep(SECOND / 2).await;
        b.sets.intern(&b.namespace, &one).await.unwrap()
    };
    let (slow, quick) = tokio::join!(a.sets.intern(&a.namespace, &one), overtake);
    assert_eq!((slow.unwrap(), &quick[..]), (quick.clone(), &[131_072][..]));
    assert_eq!(
        a.sets.resolve(&a.namespace, &[1, 131_072, 0, u64::MAX]).await,
        Ok(vec![None, Some(one[0].clone()), None, None])
    );
}

#[tokio::test(start_paused = true)]
async fn ids_are_dense_across_blocks_and_sequences() {
    let node = World::simulated(1).node().await;
    let mut ids = Vec::new();
    for first in [0, 70_000] {
        ids.extend(node.sets.intern(&node.namespace, &strings(first..first + 70_000)).await.unwrap());
    }
    ids.sort_unstable();
    assert!(ids.into_iter().eq(1..=140_000));
    let refusal =
        node.sets.intern(&node.namespace, &[Bytes::new(), vec![0; 4_097].into()]).await.unwrap_err();
    assert_eq!(refusal.message, "strings[1]: 4097 bytes is past the limit of 4096");
}
