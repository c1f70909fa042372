//! One partition of `t (room, id, seq, PRIMARY KEY (room, id, seq))`, read as Cassandra reads it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::BufMut;
use parking_lot::Mutex;
use unskew_cql::{Native, Operator, Restriction, Select, Subject, Term, Type};

use crate::statements::{Bindings, Parsed};
use crate::wire::{Cursor, Envelope, Metadata, Parameters, Put, Request, Rows, Value, code};

/// The table `k.t`, and the `blob` column `v`.
const SPECS: &[u8] = b"\0\x01k\0\x01t\0\x01v\0\x03";
const FAILURE: &str = "Operation failed - received 0 responses and 1 failures: READ_TOO_MANY_TOMBSTONES";

pub type Position = (i64, i64);

pub struct Model {
    /// Whether each row is live.
    pub rows: Mutex<BTreeMap<Position, bool>>,
    pub is_descending: bool,
    pub threshold: usize,
    pub queries: AtomicUsize,
}

impl Model {
    pub fn new(
        rows: impl IntoIterator<Item = (Position, bool)>,
        is_descending: bool,
        threshold: usize,
    ) -> Self {
        Self { rows: Mutex::new(rows.into_iter().collect()), is_descending, threshold, queries: 0.into() }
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
        let (cells, state) = match text.strip_prefix("SELECT (bigint) ") {
            Some(rest) => {
                let term = rest.split(' ').next().unwrap();
                let parsed = Parsed::new(&format!("SELECT * FROM t WHERE id = {term}"), None);
                let term = &parsed.select().unwrap().restrictions[0].terms[0];
                (vec![bigint(&Bindings::new(&parsed, parameters.values), term).to_be_bytes().to_vec()], None)
            }
            None => match self.read(parsed.select().expect(text), &bindings, &parameters) {
                Some(page) => page,
                None => return Envelope::error(request.version, code::READ_FAILURE, FAILURE),
            },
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
        let descends = select.order_by.first().map_or(self.is_descending, |order| order.1);
        let mut rows: Vec<_> = self.rows.lock().iter().map(|(at, is_live)| (*at, *is_live)).collect();
        let mut sides = Vec::new();
        for Restriction { subject, operator, terms, .. } in clustering(select) {
            let Subject::Column(name) = subject else { panic!("{subject:?}") };
            let bound = bigint(bindings, &terms[0]);
            let side = (name, matches!(operator, Operator::Less | Operator::LessOrEqual));
            assert!(!sides.contains(&side), "the database takes one bound on each side");
            sides.push(side);
            rows.retain(|((id, seq), _)| holds(*operator, if name == "id" { *id } else { *seq }, bound));
        }
        if descends {
            rows.reverse();
        }
        rows.retain(|(at, _)| after.is_none_or(|after| if descends { *at < after } else { *at > after }));
        rows
    }
}

fn clustering(select: &Select) -> impl Iterator<Item = &Restriction> {
    select.restrictions.iter().filter(|restriction| restriction.subject != Subject::Column("room".into()))
}

fn holds(operator: Operator, value: i64, bound: i64) -> bool {
    match operator {
        Operator::Equal => value == bound,
        Operator::Less => value < bound,
        Operator::LessOrEqual => value <= bound,
        Operator::Greater => value > bound,
        Operator::GreaterOrEqual => value >= bound,
        _ => panic!("{operator:?}"),
    }
}

fn bigint(bindings: &Bindings, term: &Term) -> i64 {
    Cursor(&bindings.value(term, "", &Type::Native(Native::BigInt)).unwrap()).long().unwrap()
}

fn limit(bindings: &Bindings, term: &Option<Term>, name: &str) -> i32 {
    let term = term.as_ref().filter(|term| bindings.bound(term, name) != Some(Value::Unset));
    term.map_or(i32::MAX, |term| {
        Cursor(&bindings.value(term, name, &Type::Native(Native::Int)).unwrap()).int().unwrap()
    })
}
