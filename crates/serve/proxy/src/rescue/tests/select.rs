//! Random reads of the partition `room = 1`, in a table that is clustered by `id` and `seq`.

use unskew_cql::{Native, Type};
use unskew_fuzz::{Rng, pick};

use crate::statements::Table;
use crate::wire::{Put, Value, Values};

/// An encoded `id` and `seq`.
pub type Point = [Vec<u8>; 2];

/// Its terms are literals, or markers with their values.
pub struct RandomSelect {
    pub text: String,
    named: bool,
    count: u16,
    encoded: Vec<u8>,
}

impl RandomSelect {
    /// Its restrictions name some of `points`.
    pub fn new(rng: &mut Rng, head: &str, table: &Table, points: &[Point]) -> Self {
        let mut select = Self { text: head.into(), named: rng.u32(..4) == 0, count: 0, encoded: Vec::new() };
        let mut conditions = vec![("room", "=")];
        let shape = rng.u32(..8);
        conditions.extend([("id", "="), ("id", "IN")].get(shape as usize));
        let subjects: &[_] = if shape < 2 { &["seq", "(seq)"] } else { &["id", "(id, seq)"] };
        for operators in [[">", ">="], ["<", "<="]] {
            let bound = (pick(rng, subjects), pick(rng, &operators));
            conditions.extend((rng.u32(..3) == 0).then_some(bound));
        }
        rng.shuffle(&mut conditions);
        for (at, (subject, operator)) in conditions.into_iter().enumerate() {
            let operand = select.operand(rng, (subject, operator), table, points);
            select.text +=
                &format!(" {} {subject} {operator} {operand}", if at == 0 { "WHERE" } else { "AND" });
        }
        select.text += pick(rng, &["", "", " ORDER BY id ASC", " ORDER BY id DESC"]);
        for (clause, chance) in [("PER PARTITION LIMIT", 5), ("LIMIT", 2)] {
            if rng.u32(..chance) == 0 {
                let limit = select.limit(rng);
                select.text += &format!(" {clause} {limit}");
            }
        }
        select.text += pick(rng, &["", ";", " -- the end\n"]);
        select
    }

    pub fn values(&self) -> Values<'_> {
        Values { count: self.count, named: self.named && self.count > 0, encoded: &self.encoded }
    }

    fn operand(&mut self, rng: &mut Rng, condition: (&str, &str), table: &Table, points: &[Point]) -> String {
        let [id_type, seq_type] = [0, 1].map(|at| &table.clustering[at].kind);
        let some: Vec<_> = (0..3).map(|_| &points[rng.usize(..points.len())]).collect();
        let [id, seq] = some[0];
        match condition {
            ("room", _) => self.term(rng, &table.key[0].kind, &1i32.to_be_bytes()),
            (_, "IN") if rng.bool() => self.cells(&3i32.to_be_bytes(), some.iter().map(|[id, _]| id)),
            (_, "IN") => {
                let terms: Vec<_> = some.iter().map(|[id, _]| self.term(rng, id_type, id)).collect();
                format!("({})", terms.join(", "))
            }
            ("id", _) => self.term(rng, id_type, id),
            ("seq", _) => self.term(rng, seq_type, seq),
            ("(seq)", _) => format!("({})", self.term(rng, seq_type, seq)),
            _ if rng.bool() => self.cells(&[], [id, seq].into_iter()),
            _ => format!("({}, {})", self.term(rng, id_type, id), self.term(rng, seq_type, seq)),
        }
    }

    fn limit(&mut self, rng: &mut Rng) -> String {
        let limit = rng.i32(1..20).to_be_bytes();
        if rng.u32(..8) == 0 {
            self.marker(Value::Unset)
        } else {
            self.term(rng, &Type::Native(Native::Int), &limit)
        }
    }

    fn term(&mut self, rng: &mut Rng, kind: &Type, value: &[u8]) -> String {
        if rng.bool() { kind.literal(value).unwrap() } else { self.marker(Value::Set(value)) }
    }

    /// A marker for a list or a tuple.
    fn cells<'a>(&mut self, start: &[u8], cells: impl Iterator<Item = &'a Vec<u8>>) -> String {
        let mut value = start.to_vec();
        cells.for_each(|cell| value.put_cell(Some(cell)));
        self.marker(Value::Set(&value))
    }

    fn marker(&mut self, value: Value) -> String {
        let name = format!("v{}", self.count);
        if self.named {
            self.encoded.put_string(&name);
        }
        self.encoded.put_value(value);
        self.count += 1;
        if self.named { format!(":{name}") } else { "?".into() }
    }
}
