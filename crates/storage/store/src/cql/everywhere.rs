//! Reads that must see the writers of every data centre.
//!
//! Cassandra has `EACH_QUORUM` for that. ScyllaDB takes it only for writes, and `ALL` fails on one dead node. So there
//! each data centre is read at its own quorum. The answers cannot be merged, since a row that one lacks may be new or
//! deleted. But each has every change that was acknowledged there, so as far as they agree they are right. Where they
//! go on differing, only `ALL` can tell, and it repairs them too.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::try_join_all;
use scylla::policies::load_balancing::DefaultPolicy;
use scylla::statement::Consistency;

use super::Cql;
use super::fault::refuses_each_quorum;
use crate::{Page, Query, Result};

const COMPARISONS: u32 = 3;
/// Time for a change to reach the other data centres. It doubles.
const FIRST_PAUSE: Duration = Duration::from_millis(100);

impl Cql {
    pub(super) async fn read_everywhere(&self, query: &Query) -> Result<Page> {
        if !self.refuses_each_quorum.load(Ordering::Relaxed) {
            match self.read_at(query, Consistency::EachQuorum, None).await {
                Err(error) if refuses_each_quorum(&error) => {
                    self.refuses_each_quorum.store(true, Ordering::Relaxed);
                }
                page => return page,
            }
        }
        let data_centres = self.replicated_in(&*self.link.session()?);
        for comparison in 0..COMPARISONS {
            let pages = try_join_all(data_centres.iter().map(|dc| self.read_in(dc, query))).await?;
            if let Some(page) = agreed(query, pages) {
                return Ok(page);
            }
            self.link.env.sleep(FIRST_PAUSE * (1 << comparison)).await;
        }
        self.read_at(query, Consistency::All, None).await
    }

    /// A local quorum is that of the coordinator's data centre, and this policy knows no other's nodes.
    async fn read_in(&self, dc: &str, query: &Query) -> Result<Page> {
        let routing = DefaultPolicy::builder().prefer_datacenter(dc.into()).permit_dc_failover(false).build();
        let page = self.read_at(query, Consistency::LocalQuorum, Some(routing)).await;
        page.map_err(|error| error.during(format_args!("in the data centre {dc:?}")))
    }
}

/// The rows with which all the pages begin, unless that tells nothing.
fn agreed(query: &Query, mut pages: Vec<Page>) -> Option<Page> {
    let mut page = pages.pop()?;
    if pages.iter().all(|other| other.rows == page.rows && other.rest == page.rest) {
        return Some(page);
    }
    let shared = |other: &Page| other.rows.iter().zip(&page.rows).take_while(|(a, b)| a == b).count();
    page.rows.truncate(pages.iter().map(shared).min()?);
    let rest = query.span.after(&page.rows.last()?.position, query.order);
    Some(Page { rest: Some(rest).filter(|rest| !rest.is_empty()), ..page })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::conformance::{at, row};
    use crate::{Order, Partition, Shape, Span, Table};

    #[test]
    fn data_centres_are_believed_as_far_as_they_agree() {
        let query = Query::new(&Table::new("t", Shape::Rows), Partition::new("p", 0, 0));
        let page = |rows: &[(i64, &str)]| Page {
            rows: rows.iter().map(|(time, value)| row(at(*time, ""), value)).collect(),
            rest: None,
        };
        let compare = |a, b| agreed(&query, vec![page(a), page(b)]).map(|page| (page.rows.len(), page.rest));
        let after_first = Some((1, Some(Span::ALL.after(&at(1, ""), Order::Ascending))));
        assert_eq!(compare(&[], &[]), Some((0, None)));
        assert_eq!(compare(&[(1, "a"), (2, "b")], &[(1, "a"), (2, "b")]), Some((2, None)));
        assert_eq!(compare(&[(1, "a"), (2, "b")], &[(1, "a")]), after_first);
        assert_eq!(compare(&[(1, "a"), (2, "b")], &[(1, "a"), (2, "edited")]), after_first);
        assert_eq!(compare(&[(1, "a"), (2, "b")], &[(2, "b")]), None);
        assert_eq!(compare(&[(1, "a")], &[]), None);
    }
}
