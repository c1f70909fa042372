//! Cuts a part of a partition into smaller ones.
//!
//! The first clustering column that the caller has not fixed is cut into ranges, or into the values after its `IN`. A
//! single value is cut along the next column, and so on. Each slice is exactly a part of the one that it came from.

use unskew_cql::{Native, Operator, Type, quoted};

use super::axis::{self, Axis, Span};
use crate::statements::Column;

/// What the caller asks of a clustering column.
pub enum Rule {
    Equal,
    /// Literals, ascending, each once.
    In(Vec<String>),
    Range(Axis, Bounds),
}

/// The lower and the upper.
pub type Bounds = [Option<Bound>; 2];

#[derive(Clone)]
pub struct Bound {
    /// Of one column, or of that and the next ones in a tuple.
    values: Vec<Vec<u8>>,
    is_inclusive: bool,
}

#[derive(Clone, Default)]
pub struct Slice {
    /// The conditions that give each of the first `depth` columns one value, but for the caller's own `=`.
    fixed: Vec<String>,
    depth: usize,
    /// On the next column.
    bounds: Bounds,
    /// Whether `bounds` take the place of the caller's.
    is_cut: bool,
}

pub struct Slicer<'a> {
    pub columns: &'a [Column],
    /// For as many of the columns as can be cut.
    pub rules: Vec<Rule>,
    /// Whether the caller reads against the table's order.
    pub is_reversed: bool,
    pub now_micros: i64,
}

impl Rule {
    pub fn one_of(kind: &Type, values: Vec<Vec<u8>>) -> Option<Self> {
        let is_text = matches!(kind, Type::Native(Native::Text | Native::Ascii | Native::Blob));
        let keyed = |value: Vec<u8>| {
            let literal = kind.literal(&value)?;
            Some((if is_text { (0, value) } else { Axis::of(kind)?.sort_key(&value)? }, literal))
        };
        let mut values = values.into_iter().map(keyed).collect::<Option<Vec<_>>>()?;
        values.sort();
        values.dedup();
        Some(Self::In(values.into_iter().map(|(_, literal)| literal).collect()))
    }

    /// Of comparisons, each with its value or the values of its tuple.
    pub fn range(kind: &Type, comparisons: Vec<(Operator, Vec<Vec<u8>>)>) -> Option<Self> {
        let mut bounds = Bounds::default();
        for (operator, values) in comparisons {
            let (side, is_inclusive) = match operator {
                Operator::Greater => (0, false),
                Operator::GreaterOrEqual => (0, true),
                Operator::Less => (1, false),
                Operator::LessOrEqual => (1, true),
                _ => return None,
            };
            if bounds[side].replace(Bound { values, is_inclusive }).is_some() {
                return None;
            }
        }
        Some(Self::Range(Axis::of(kind)?, bounds))
    }
}

impl Bound {
    fn at(value: Vec<u8>, is_inclusive: bool) -> Option<Self> {
        Some(Self { values: vec![value], is_inclusive })
    }

    /// What is left of a tuple where its first column has its first value.
    fn rest(&self) -> Option<Self> {
        let values = self.values.get(1..).filter(|rest| !rest.is_empty())?.to_vec();
        Some(Self { values, is_inclusive: self.is_inclusive })
    }

    fn condition(&self, columns: &[Column], operator: &str) -> Option<String> {
        let columns = columns.get(..self.values.len())?;
        let names: Vec<_> = columns.iter().map(|column| quoted(&column.name)).collect();
        let literals = columns.iter().zip(&self.values).map(|(column, value)| column.kind.literal(value));
        let literals = literals.collect::<Option<Vec<_>>>()?.join(", ");
        let operator = format!("{operator}{}", if self.is_inclusive { "=" } else { "" });
        Some(match &names[..] {
            [name] => format!("{name} {operator} {literals}"),
            _ => format!("({}) {operator} ({literals})", names.join(", ")),
        })
    }
}

impl Slice {
    /// Of so many clustering columns, its conditions replace the caller's `IN` and comparisons.
    pub fn replaced_columns(&self) -> usize {
        self.depth + usize::from(self.is_cut)
    }

    pub fn conditions(&self, columns: &[Column]) -> Option<Vec<String>> {
        let mut conditions = self.fixed.clone();
        for (bound, operator) in self.bounds.iter().zip([">", "<"]) {
            if let Some(bound) = bound {
                conditions.push(bound.condition(&columns[self.depth..], operator)?);
            }
        }
        Some(conditions)
    }

    fn between(&self, bounds: Bounds) -> Self {
        Self { fixed: self.fixed.clone(), depth: self.depth, bounds, is_cut: true }
    }

    /// The numbers of the values that it may hold. An open end also holds the values that have none.
    fn span(&self, axis: &Axis) -> Option<Span> {
        let end = |bound: &Option<Bound>, open: i64| match bound {
            Some(bound) => axis.number(bound.values.first()?),
            None => Some(open),
        };
        Some(end(&self.bounds[0], *axis.whole.start())?..=end(&self.bounds[1], *axis.whole.end())?)
    }

    /// The outermost parts keep its own bounds.
    fn parts(&self, axis: &Axis, spans: &[Span]) -> Vec<Self> {
        let part = |(at, span): (usize, &Span)| {
            let [lower, upper] = self.bounds.clone();
            let lower = if at == 0 { lower } else { Bound::at(axis.least(*span.start()), true) };
            let upper =
                if at + 1 == spans.len() { upper } else { Bound::at(axis.greatest(*span.end()), true) };
            self.between([lower, upper])
        };
        spans.iter().enumerate().map(part).collect()
    }
}

impl Slicer<'_> {
    /// The parts of `slice`, in the order in which the caller gets their rows.
    pub fn cut(&self, slice: &Slice) -> Option<Vec<Slice>> {
        let is_bounded = slice.bounds.iter().any(Option::is_some);
        match self.rules.get(slice.depth)? {
            Rule::Range(axis, _) if slice.is_cut => {
                self.cut_range(slice, axis, axis::parts(&slice.span(axis)?))
            }
            Rule::Range(axis, bounds) if !is_bounded || bounds.iter().all(Option::is_none) => {
                let whole = slice.between(if is_bounded { &slice.bounds } else { bounds }.clone());
                let span = whole.span(axis)?;
                let spans = axis.first_parts(&span, self.now_micros);
                self.cut_range(&whole, axis, if spans.len() > 1 { spans } else { axis::parts(&span) })
            }
            Rule::Equal if !is_bounded => self.cut(&Slice { depth: slice.depth + 1, ..slice.clone() }),
            Rule::In(literals) if !is_bounded => Some(
                self.ordered(slice, literals.iter().map(|literal| self.within(slice, literal)).collect()),
            ),
            _ => None,
        }
    }

    fn cut_range(&self, slice: &Slice, axis: &Axis, spans: Vec<Span>) -> Option<Vec<Slice>> {
        match &spans[..] {
            [single] if single.start() == single.end() => self.cut_value(slice, axis.only(*single.start())?),
            [_] => None,
            _ => Some(self.ordered(slice, slice.parts(axis, &spans))),
        }
    }

    /// Of a slice whose bounds, where it has them, begin with `value`.
    fn cut_value(&self, slice: &Slice, value: Vec<u8>) -> Option<Vec<Slice>> {
        if slice.bounds.iter().flatten().any(|bound| !bound.is_inclusive && bound.values.len() == 1) {
            return None;
        }
        let bounds = slice.bounds.each_ref().map(|bound| bound.as_ref()?.rest());
        let literal = self.columns[slice.depth].kind.literal(&value)?;
        let inner = self.cut(&Slice { bounds, ..self.within(slice, &literal) })?;
        let outside = Bound::at(value, false);
        let below = slice.bounds[0].is_none().then(|| slice.between([None, outside.clone()]));
        let above = slice.bounds[1].is_none().then(|| slice.between([outside, None]));
        let groups = self.ordered(slice, vec![Vec::from_iter(below), inner, Vec::from_iter(above)]);
        Some(groups.concat())
    }

    /// The part of `slice` whose next column has one value.
    fn within(&self, slice: &Slice, literal: &str) -> Slice {
        let mut fixed = slice.fixed.clone();
        fixed.push(format!("{} = {literal}", quoted(&self.columns[slice.depth].name)));
        Slice { fixed, depth: slice.depth + 1, ..Slice::default() }
    }

    fn ordered<T>(&self, slice: &Slice, mut ascending: Vec<T>) -> Vec<T> {
        if self.columns[slice.depth].is_descending != self.is_reversed {
            ascending.reverse();
        }
        ascending
    }
}
