//! What a server has answered, and so what it must hold.

use std::collections::BTreeMap;

use unskew_fuzz::{Rng, pick};

use super::changes::{Answer, Caller, Change, KINDS, Kind};

/// Of one kind of data.
pub struct Ledger {
    pub kind: Kind,
    /// Whether each name is there. `None` where it may or may not be.
    names: BTreeMap<String, Option<bool>>,
}

impl Ledger {
    /// One for each kind, which has had a few changes acknowledged.
    pub fn begin(caller: &Caller) -> [Self; KINDS.len()] {
        let mut ledgers = KINDS.map(|kind| Self { kind, names: BTreeMap::new() });
        for ledger in &mut ledgers {
            for change in [Change::Add, Change::Add, Change::Remove] {
                assert_eq!(ledger.change(caller, change), Answer::Acknowledged, "{:?}", ledger.kind);
            }
        }
        ledgers
    }

    pub fn random_change(&mut self, caller: &Caller, rng: &mut Rng) -> Answer {
        self.change(caller, pick(rng, &[Change::Add, Change::Add, Change::Remove, Change::AddWrongly]))
    }

    /// Adds a new name, or removes one that is known to be there.
    pub fn change(&mut self, caller: &Caller, change: Change) -> Answer {
        let (name, before) = match self.names.iter().find(|(_, is_there)| **is_there == Some(true)) {
            Some((name, _)) if change == Change::Remove => (name.clone(), true),
            None if change == Change::Remove => return self.change(caller, Change::Add),
            _ => (format!("name{}", self.names.len()), false),
        };
        let answer = caller.change(self.kind, change, &name);
        assert!(change != Change::AddWrongly || answer != Answer::Acknowledged, "{:?}", self.kind);
        let after = match answer {
            Answer::Acknowledged => Some(!before),
            Answer::Uncertain(_) if change != Change::AddWrongly => None,
            _ => Some(before),
        };
        self.names.insert(name, after);
        answer
    }

    /// All that was acknowledged is there, and nothing that was refused or never sent.
    pub fn check(&self, caller: &Caller) {
        let kind = self.kind;
        let mut found = caller.names(self.kind);
        for (name, expected) in &self.names {
            let is_there = found.remove(name);
            assert!(
                expected.is_none_or(|expected| expected == is_there),
                "{kind:?} {name} is there: {is_there}"
            );
        }
        assert!(found.is_empty(), "{kind:?}: {found:?} were never sent");
    }
}

/// Checks every ledger, and that the server takes changes.
pub fn check_and_go_on(ledgers: &mut [Ledger], caller: &Caller) {
    for ledger in ledgers {
        ledger.check(caller);
        assert_eq!(ledger.change(caller, Change::Add), Answer::Acknowledged, "{:?}", ledger.kind);
    }
}
