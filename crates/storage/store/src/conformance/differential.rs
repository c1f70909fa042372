use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::*;

const IDS: [&[u8]; 4] = [b"", b"\0", b"a", b"a\xff"];

/// For each position, the greatest of its changes: stamp, whether it is a delete, value.
type Model = BTreeMap<Position, (Stamp, bool, Bytes)>;

fn position(rng: &mut Rng) -> Position {
    at(rng.i64(-4..4), IDS[rng.usize(..IDS.len())])
}

fn span(rng: &mut Rng) -> Span {
    Span { start: position(rng), end: position(rng) }
}

pub async fn random_changes_agree_with_a_plain_map(case: Case) {
    for seed in 0..3 {
        let case = Case { partition: Partition { bucket: seed, ..case.partition.clone() }, ..case.clone() };
        let mut rng = Rng::with_seed(seed.cast_unsigned());
        let mut model = Model::new();
        for step in 0..150 {
            // Stamps mostly rise, with ties and stragglers.
            change(&case, &mut rng, &mut model, step / 2).await;
            let span = if rng.bool() { Span::ALL } else { span(&mut rng) };
            let order = ORDERS[rng.usize(..2)];
            let live = model.iter().filter(|(position, (_, deleted, _))| !deleted && span.contains(position));
            let mut expected: Vec<_> =
                live.map(|(position, (.., value))| row(position.clone(), value)).collect();
            expected.sort_by(|a, b| order.compare(&a.position, &b.position));
            let query =
                Query { span, order, rows: rng.usize(3..30), bytes: rng.usize(..400), ..case.query() };
            assert_eq!(case.scan(query).await, expected, "seed {seed}, step {step}");
        }
    }
}

async fn change(case: &Case, rng: &mut Rng, model: &mut Model, now: i64) {
    let stamp = stamp(now + rng.i64(-8..2));
    let stamp = if rng.u8(..10) == 0 { stamp.backfill() } else { stamp };
    let mut positions: BTreeSet<_> = (0..rng.usize(1..8)).map(|_| position(rng)).collect();
    let mut change = (stamp, true, Bytes::new());
    match rng.u8(..4) {
        0 => case.delete(stamp, positions.clone()).await,
        1 => {
            let span = span(rng);
            let all = (-4..4).flat_map(|time| IDS.map(|id| at(time, id)));
            positions = all.filter(|position| span.contains(position)).collect();
            case.delete_span(stamp, span).await;
        }
        _ => {
            change = (stamp, false, vec![rng.u8(..); rng.usize(1..3)].into());
            case.write(stamp, positions.iter().map(|position| row(position.clone(), &change.2))).await;
        }
    }
    for position in positions {
        let held = model.entry(position).or_insert(change.clone());
        *held = change.clone().max(held.clone());
    }
}
