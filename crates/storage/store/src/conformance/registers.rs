use futures::future::join_all;

use super::*;
use crate::{Cas, Expect, StoreError, Swap, Version, Versioned};

impl Case {
    pub async fn get(&self, position: &Position) -> Option<Versioned> {
        self.store.get(&self.registers, &self.partition, position).await.unwrap()
    }

    /// The new version, unless there was a conflict.
    async fn set(
        &self,
        position: &Position,
        expected: Option<Version>,
        value: Option<&str>,
    ) -> Option<Version> {
        let value = value.map(|value| value.to_owned().into());
        match self.store.compare_and_set(&self.registers, &self.partition, position, expected, value).await {
            Ok(Cas::Applied(version)) => Some(version),
            Ok(Cas::Conflict) => None,
            Err(error) => panic!("{error}"),
        }
    }
}

pub async fn a_register_changes_only_from_the_expected_version(case: Case) {
    let place = at(0, "");
    assert_eq!(case.set(&place, Some(Version(1)), Some("a")).await, None);
    assert!(case.set(&place, None, None).await.is_some());
    assert_eq!(case.get(&place).await, None);
    let first = case.set(&place, None, Some("a")).await.unwrap();
    assert_eq!(case.set(&place, None, Some("b")).await, None);
    assert_eq!(case.set(&place, None, None).await, None);
    let second = case.set(&place, Some(first), Some("b")).await.unwrap();
    assert_eq!(case.set(&place, Some(first), Some("c")).await, None);
    assert_eq!(case.set(&place, Some(first), None).await, None);
    assert_eq!(case.get(&place).await, Some(Versioned { version: second, value: "b".into() }));
    assert_eq!(case.store.settle(&case.registers, &case.partition, &place).await, Ok(case.get(&place).await));
    assert!(case.set(&place, Some(second), None).await.is_some());
    assert_eq!(case.get(&place).await, None);
    assert_eq!(case.store.settle(&case.registers, &case.partition, &place).await, Ok(None));
    assert!(case.set(&place, None, Some("a")).await.is_some_and(|third| third != first));
}

pub async fn racing_increments_are_all_counted(case: Case) {
    let place = &at(0, "counter");
    let case = &case;
    // Each racer appends its own bytes, so it can see for itself what became of an uncertain attempt.
    let append = async |store: &Arc<dyn Store>, byte: u8| loop {
        let held = store.get(&case.registers, &case.partition, place).await.unwrap();
        let (version, value) = held.map(|held| (held.version, held.value)).unzip();
        let value = value.unwrap_or_default();
        if value.contains(&byte) {
            return;
        }
        let longer = Some([&value[..], &[byte]].concat().into());
        match store.compare_and_set(&case.registers, &case.partition, place, version, longer).await {
            Ok(Cas::Applied(_)) => return,
            Ok(Cas::Conflict) | Err(StoreError::Uncertain(_)) => {}
            Err(error) => panic!("{error}"),
        }
    };
    join_all(case.handles.iter().cycle().zip(0..12).map(|(store, byte)| append(store, byte))).await;
    let mut bytes = case.get(place).await.unwrap().value.to_vec();
    bytes.sort_unstable();
    assert_eq!(bytes, Vec::from_iter(0..12));
}

pub async fn registers_are_read_and_deleted_by_span(case: Case) {
    for time in 0..4 {
        case.set(&at(time, "r"), None, Some("v")).await.unwrap();
    }
    // The stamp of a node whose clock trails the database's.
    let stamp = Stamp(Env::system().now() - 250_000);
    case.store.delete_span(&case.registers, stamp, &case.partition, &Span::times(1, 3)).await.unwrap();
    let rows = case.scan(Query::new(&case.registers, case.partition.clone())).await;
    assert_eq!(rows, [row(at(0, "r"), "v"), row(at(3, "r"), "v")]);
    assert_eq!(case.get(&at(1, "r")).await, None);
}

pub async fn a_swap_changes_all_its_registers_or_none(case: Case) {
    let swap = async |swaps: &[(&str, Expect, Option<&'static str>)]| {
        let part = |&(id, expected, value): &(&str, Expect, Option<&'static str>)| Swap {
            position: at(1, id),
            expected,
            value: value.map(Bytes::from),
        };
        case.store.swap(&case.registers, &case.partition, swaps.iter().map(part).collect()).await
    };
    let held = async || {
        let places = [at(1, "c"), at(1, "a"), at(2, "a"), at(1, "b")];
        let mut rows = case.store.pick(&case.registers, &case.partition, &places).await.unwrap();
        rows.sort_by(|a, b| a.position.cmp(&b.position));
        rows
    };
    let outcome = swap(&[("a", Expect::Absent, Some("1")), ("b", Expect::Anything, Some("2"))]).await;
    let Ok(Cas::Applied(version)) = outcome else { panic!("{outcome:?}") };
    assert_eq!(case.get(&at(1, "b")).await, Some(Versioned { version, value: "2".into() }));

    let refused = swap(&[("c", Expect::Absent, Some("3")), ("b", Expect::Absent, Some("4"))]).await;
    assert_eq!(refused, Ok(Cas::Conflict));
    assert_eq!(held().await, [row(at(1, "a"), "1"), row(at(1, "b"), "2")]);

    let mixed = [
        ("a", Expect::Version(version), None),
        ("b", Expect::Anything, None),
        ("c", Expect::Absent, Some("3")),
    ];
    assert!(matches!(swap(&mixed).await, Ok(Cas::Applied(_))));
    assert_eq!(held().await, [row(at(1, "c"), "3")]);
    assert!(matches!(swap(&[("a", Expect::Anything, None)]).await, Err(StoreError::Refused(_))));
}
