//! One partition of `t (room, id, seq, PRIMARY KEY (room, id, seq))`, read as Cassandra reads it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::BufMut;
use parking_lot::Mutex;
use unskew_cql::{Native, Operator, Restriction, Select, Subject, Term, Type};

use crate::statements::{Bindings, Parsed};
use crate::wire::{Cursor, Envelope, Metadata, Parameters, Put, Request, Rows, Value};

/// The table `k.t`, and the `blob` column `v`.
const SPECS: &[u8] = b"\0\x01k\0\x01t\0\x01v\0\x03";

pub type Position = (i64, i64);

pub struct Model {
    /// Whether each row is live.
    pub rows: Mutex<BTreeMap<Position, bool>>,
    /// By `id`, and by `seq`.
    pub descends: [bool; 2],
    pub threshold: usize,
    pub queries: AtomicUsize,
    pub failures: AtomicUsize,
}

impl Model {
    pub fn new(
        rows: impl IntoIterator<Item = (Position, bool)>,
        descends: [bool; 2],
        threshold: usize,
    ) -> Self {
        Self {
            rows: Mutex::new(rows.into_iter().collect()),
            descends,
            threshold,
            queries: 0.into(),
            failures: 0.into(),
        }
    }

    pub fn answer(&self, request: &Envelope) -> Envelope {
        self.queries.fetch_add(1, Ordering::Relaxed);
        let Ok(Request::Query { text, parameters }) = Request::parse(request) else { panic!("not a query") };
        let parsed = Parsed::new(text, None);
        assert!(
            parameters.values.named || parsed.statement.markers == usize::from(parameters.values.count),
            "{text}"
        );
        let bindings = Bindings::new(&parsed, parameters.values);
        let Some((cells, state)) = self.read(parsed.select().expect(text), &bindings, &parameters) else {
            self.failures.fetch_add(1, Ordering::Relaxed);
            return super::tombstone_failure(request.version);
        };
        let mut encoded = Vec::new();
        cells.iter().for_each(|cell| encoded.put_cell(Some(cell)));
        let paging_state = state.as_deref();
        let metadata =
            Metadata { column_count: 1, paging_state, one_table: true, specs: SPECS, new_metadata_id: None };
        Envelope::rows(request.version, &Rows { metadata, count: cells.len(), cells: &encoded }, &[])
    }

    #[expect(clippy::type_complexity, reason = "the rows and the paging state")]
    fn read(
        &self,
        select: &Select,
        bindings: &Bindings,
        parameters: &Parameters,
    ) -> Option<(Vec<Vec<u8>>, Option<Vec<u8>>)> {
        let limit = limit(bindings, &select.limit, "[limit]");
        let page_size = parameters.page_size.filter(|size| *size > 0 && *size < limit);
        let mut state = parameters.paging_state.filter(|_| page_size.is_some()).map(Cursor);
        let after = state.as_mut().map(|state| (state.long().unwrap(), state.long().unwrap()));
        let at_first = limit.min(self::limit(bindings, &select.per_partition_limit, "[per_partition_limit]"));
        let mut remaining = state.map_or(at_first, |mut state| state.int().unwrap());

        let mut cells = Vec::new();
        let mut tombstones = 0;
        for ((id, seq), is_live) in self.candidates(select, bindings, after) {
            tombstones += usize::from(!is_live);
            if tombstones > self.threshold {
                return None;
            }
            if !is_live {
                continue;
            }
            let mut mark = [id, seq].map(i64::to_be_bytes).concat();
            cells.push(mark.clone());
            remaining -= 1;
            if remaining == 0 {
                break;
            }
            if Some(cells.len() as i32) == page_size {
                mark.put_i32(remaining);
                return Some((cells, Some(mark)));
            }
        }
        Some((cells, None))
    }

    fn candidates(
        &self,
        select: &Select,
        bindings: &Bindings,
        after: Option<Position>,
    ) -> Vec<(Position, bool)> {
        let is_reversed = select.order_by.first().is_some_and(|order| order.1 != self.descends[0]);
        let key = |(id, seq): Position| {
            let turn = |number: i64, descends| if descends == is_reversed { number } else { !number };
            (turn(id, self.descends[0]), turn(seq, self.descends[1]))
        };
        let mut rows: Vec<_> = self.rows.lock().iter().map(|(at, is_live)| (*at, *is_live)).collect();
        let mut sides = Vec::new();
        for restriction in &select.restrictions {
            let names = match &restriction.subject {
                Subject::Column(name) if name == "room" => continue,
                Subject::Column(name) => vec![name.clone()],
                Subject::Columns(names) => names.clone(),
                Subject::Other => panic!("{restriction:?}"),
            };
            let side =
                (names[0].clone(), matches!(restriction.operator, Operator::Less | Operator::LessOrEqual));
            assert!(!sides.contains(&side), "the database takes one bound on each side");
            sides.push(side);
            let operands = operands(bindings, restriction, names.len());
            rows.retain(|((id, seq), _)| {
                let own: Vec<_> = names.iter().map(|name| if name == "id" { *id } else { *seq }).collect();
                holds(restriction.operator, &own, &operands)
            });
        }
        rows.retain(|(at, _)| after.is_none_or(|after| key(*at) > key(after)));
        rows.sort_by_key(|(at, _)| key(*at));
        rows
    }
}

fn holds(operator: Operator, own: &[i64], operands: &[i64]) -> bool {
    match operator {
        Operator::Equal => own == operands,
        Operator::Less => own < operands,
        Operator::LessOrEqual => own <= operands,
        Operator::Greater => own > operands,
        Operator::GreaterOrEqual => own >= operands,
        Operator::In | Operator::InList => operands.contains(&own[0]),
        Operator::Other => panic!("{operator:?}"),
    }
}

fn operands(bindings: &Bindings, restriction: &Restriction, columns: usize) -> Vec<i64> {
    let bigint = Type::Native(Native::BigInt);
    let kind = match (&restriction.subject, restriction.operator) {
        (Subject::Columns(_), _) => Type::Tuple(vec![bigint; columns]),
        (_, Operator::InList) => Type::List(bigint.into()),
        _ => bigint,
    };
    let numbers = |term| {
        // Each number ends a cell of 12 bytes, or stands alone.
        let value = bindings.value(term, "", &kind).unwrap();
        let cells = value.rchunks(12).filter_map(|cell| cell.last_chunk());
        cells.rev().map(|number| i64::from_be_bytes(*number)).collect::<Vec<_>>()
    };
    restriction.terms.iter().flat_map(numbers).collect()
}

fn limit(bindings: &Bindings, term: &Option<Term>, name: &str) -> i32 {
    let term = term.as_ref().filter(|term| bindings.bound(term, name) != Some(Value::Unset));
    term.map_or(i32::MAX, |term| {
        Cursor(&bindings.value(term, name, &Type::Native(Native::Int)).unwrap()).int().unwrap()
    })
}
