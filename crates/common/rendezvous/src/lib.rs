//! Weighted rendezvous hashing: which nodes own a key.
//!
//! Each node gets a score for the key, and the highest scores win. A score depends on that node alone, so a node that
//! joins or leaves moves only its own share of the keys. The functions here are a published contract, so that
//! gateways in any language can route as the servers do.

use xxhash_rust::xxh3::xxh3_64;

/// XXH3-64 of the namespace, a zero byte and the key.
pub fn key_hash(namespace: &[u8], key: &[u8]) -> u64 {
    xxh3_64(&[namespace, &[0], key].concat())
}

/// XXH3-64 of the node's address.
pub fn node_hash(address: &str) -> u64 {
    xxh3_64(address.as_bytes())
}

/// A number strictly between 0 and 1, from the top 52 bits of XXH3-64 of the two hashes, each little-endian.
pub fn draw(key: u64, node: u64) -> f64 {
    let both = (u128::from(node) << 64 | u128::from(key)).to_le_bytes();
    ((xxh3_64(&both) >> 12) as f64 + 0.5) / (1u64 << 52) as f64
}

pub fn score(key: u64, node: u64, weight: f64) -> f64 {
    -weight / draw(key, node).ln()
}

/// The first `count` owners of a key, best first. `describe` gives a node's hash and weight; weight 0 owns nothing.
pub fn owners<N>(
    key: u64,
    count: usize,
    nodes: impl IntoIterator<Item = N>,
    describe: impl Fn(&N) -> (u64, f64),
) -> Vec<N> {
    let mut best: Vec<((f64, u64), N)> = Vec::new();
    for node in nodes {
        let (hash, weight) = describe(&node);
        if weight > 0.0 {
            let rank = (score(key, hash, weight), hash);
            let place = best.partition_point(|(other, _)| *other > rank);
            if place < count {
                best.truncate(count - 1);
                best.insert(place, (rank, node));
            }
        }
    }
    best.into_iter().map(|(_, node)| node).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: usize = 200_000;

    fn placement(weights: &[f64]) -> Vec<usize> {
        let hashes: Vec<_> =
            (0..weights.len()).map(|node| node_hash(&format!("10.0.0.{node}:7070"))).collect();
        let owner = |key: usize| {
            let key = key_hash(b"chat", key.to_string().as_bytes());
            owners(key, 1, 0..weights.len(), |&node| (hashes[node], weights[node]))[0]
        };
        (0..KEYS).map(owner).collect()
    }

    #[test]
    fn shares_follow_weights_within_three_percent() {
        let weights = [1.0, 0.0, 2.0, 0.5, 4.5];
        let placed = placement(&weights);
        for (node, weight) in weights.iter().enumerate() {
            let share = placed.iter().filter(|owner| **owner == node).count() as f64 / KEYS as f64;
            assert!((share - weight / 8.0).abs() <= 0.03 * weight / 8.0, "node {node} has {share}");
        }
    }

    #[test]
    fn a_join_or_a_leave_moves_only_that_nodes_keys() {
        let without = placement(&[1.0, 2.0, 1.0]);
        let with = placement(&[1.0, 2.0, 1.0, 1.0]);
        assert!(without.iter().zip(&with).all(|(before, after)| before == after || *after == 3));
        assert_ne!(without, with);
    }

    #[test]
    fn the_published_vectors_hold() {
        let rows = include_str!("../vectors.tsv").lines().skip(1);
        for row in rows.map(|line| line.split('\t').collect::<Vec<_>>()) {
            let [namespace, key, address, weight, key_hex, node_hex, expected] = row[..] else {
                panic!("{row:?}")
            };
            let key = key_hash(namespace.as_bytes(), key.as_bytes());
            let node = node_hash(address);
            assert_eq!([key, node].map(|hash| format!("{hash:016x}")), [key_hex, node_hex]);
            let found = score(key, node, weight.parse().unwrap());
            assert!((found / expected.parse::<f64>().unwrap() - 1.0).abs() < 1e-12, "{row:?}: {found}");
        }
    }

    #[test]
    fn more_owners_extend_the_list_of_fewer() {
        let top = |count| owners(7, count, 0..9u64, |&node| (node, 1.0));
        assert_eq!(top(20).len(), 9);
        assert_eq!(top(4), top(20)[..4]);
        assert!(top(0).is_empty());
    }
}
