//! The `Filter` message. The decoder bounds its depth, and the events crate checks the stated limits.

use std::ops::Bound;

use unskew_base::{Error, Result};
use unskew_events::{Filter, Interval, Number, limits};
use unskew_proto::v1;
use unskew_proto::v1::filter::Condition;

pub(super) fn filter(message: v1::Filter) -> Result<Filter> {
    let all = |list: v1::filter::List| list.filters.into_iter().map(filter).collect::<Result<_>>();
    let empty = || {
        Error::invalid("filter", "needs one of equals, textRange, numberRange, decimalRange, and, or, not")
    };
    Ok(match message.condition.ok_or_else(empty)? {
        Condition::Equals(equals) => Filter::Equals { item: equals.item, value: equals.value },
        Condition::TextRange(v1::filter::TextRange { item, gt, gte, lt, lte }) => {
            Filter::Text { item, range: interval("filter.textRange", [gt, gte, lt, lte])? }
        }
        Condition::NumberRange(v1::filter::NumberRange { item, gt, gte, lt, lte }) => {
            Filter::Number { item, range: numbers("filter.numberRange", [gt, gte, lt, lte], of_float)? }
        }
        Condition::DecimalRange(v1::filter::DecimalRange { item, gt, gte, lt, lte }) => {
            Filter::Number { item, range: numbers("filter.decimalRange", [gt, gte, lt, lte], of_text)? }
        }
        Condition::And(list) => Filter::And(all(list)?),
        Condition::Or(list) => Filter::Or(all(list)?),
        Condition::Not(inner) => Filter::Not(Box::new(filter(*inner)?)),
    })
}

fn numbers<T>(
    field: &str,
    bounds: [Option<T>; 4],
    number: fn(&str, T) -> Result<Number<'static>>,
) -> Result<Interval<Number<'static>>> {
    let [gt, gte, lt, lte] = bounds.map(|bound| bound.map(|limit| number(field, limit)).transpose());
    interval(field, [gt?, gte?, lt?, lte?])
}

fn of_float(field: &str, limit: f64) -> Result<Number<'static>> {
    if Number::is_rounded_integer(limit) {
        let problem =
            format!("a double cannot tell {limit} from its neighbours; give it as text, in decimalRange");
        return Err(Error::invalid(field, problem));
    }
    Ok(limit.into())
}

fn of_text(field: &str, limit: String) -> Result<Number<'static>> {
    Error::at_most(field, limit.len(), limits::BOUND_BYTES, "bytes in a bound")?;
    Number::parse(&limit).ok_or_else(|| Error::invalid(field, format!("{limit:?} is not a number")))
}

fn interval<T>(field: &str, [gt, gte, lt, lte]: [Option<T>; 4]) -> Result<Interval<T>> {
    let bound = |name: &str, without, with| match (without, with) {
        (Some(_), Some(_)) => Err(Error::invalid(field, format!("takes {name} or {name}e, not both"))),
        (Some(limit), None) => Ok(Bound::Excluded(limit)),
        (None, Some(limit)) => Ok(Bound::Included(limit)),
        (None, None) => Ok(Bound::Unbounded),
    };
    Ok((bound("gt", gt, gte)?, bound("lt", lt, lte)?))
}
