//! The few kinds of statement that the relay itself must know of.
//!
//! A prepared statement's kind is noted when its `PREPARE` passes. One that was prepared elsewhere is sent on all the
//! same, and its answer shows its kind. Only a read of the topology is then turned back with `UNPREPARED`, because
//! its text is needed to put the addresses right.

use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::Call;
use crate::topology::{self, TopologyRead};
use crate::wire::{Envelope, Outcome, Response};

const CACHE_BYTES: u64 = 8 << 20;

#[derive(Clone)]
pub enum Kind {
    Ordinary,
    Use,
    SchemaChange,
    Topology(Arc<TopologyRead>),
}

impl Kind {
    /// `keyspace` is that of a table whose name has none.
    pub fn of(text: &str, keyspace: Option<&str>) -> Self {
        let word = unskew_cql::first_word(text);
        let is = |wanted| word.eq_ignore_ascii_case(wanted);
        match () {
            () if is("select") => {
                TopologyRead::parse(text, keyspace).map_or(Self::Ordinary, |read| Self::Topology(read.into()))
            }
            () if is("use") => Self::Use,
            () if is("create") || is("alter") || is("drop") => Self::SchemaChange,
            () => Self::Ordinary,
        }
    }
}

/// By the id of a prepared statement.
pub struct PreparedKinds(Cache<Box<[u8]>, Kind, Size>);

#[derive(Clone)]
struct Size;

impl Weighter<Box<[u8]>, Kind> for Size {
    fn weight(&self, id: &Box<[u8]>, kind: &Kind) -> u64 {
        (96 + id.len() + if let Kind::Topology(read) = kind { read.size() } else { 0 }) as u64
    }
}

impl PreparedKinds {
    pub fn new() -> Self {
        Self(Cache::with_weighter(4096, CACHE_BYTES, Size))
    }

    pub fn get(&self, id: &[u8]) -> Option<Kind> {
        self.0.get(id)
    }

    fn insert(&self, id: &[u8], kind: Kind) {
        self.0.insert(id.into(), kind);
    }
}

/// What the relay does with a call's answer, whoever gives it.
pub enum Duty {
    /// The call prepares a statement of this kind.
    NoteKind(Kind),
    /// The call runs a statement of an unknown kind, and asks for the description of its columns. That stays in the
    /// answer even if the client did not want it: the columns of a conditional write are not those that were prepared.
    FindKind(Box<[u8]>),
    AwaitAgreement,
}

impl Duty {
    pub fn perform(self, call: Call, answer: Envelope) {
        let Ok(Response { outcome, .. }) = Response::parse(&answer) else { return call.answer(answer) };
        let kinds = &call.link.relay.prepared;
        match (self, outcome) {
            (Self::NoteKind(kind), Outcome::Prepared(prepared)) => kinds.insert(prepared.id, kind),
            (Self::FindKind(id), Outcome::Rows(rows)) if topology::is_read_of_it(&rows) => {
                return call.answer(Envelope::unprepared(answer.version, &id));
            }
            (Self::FindKind(id), Outcome::Rows(_) | Outcome::Void) => kinds.insert(&id, Kind::Ordinary),
            (Self::FindKind(id), Outcome::SetKeyspace(_)) => kinds.insert(&id, Kind::Use),
            (_, Outcome::SchemaChange { .. }) => return topology::answer_once_agreed(call, answer),
            _ => {}
        }
        call.answer(answer);
    }
}
