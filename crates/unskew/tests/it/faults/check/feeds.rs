//! A timeline never shows a post twice, out of order, deleted, outdated or of someone unfollowed. Once the backlog
//! has drained it lacks none either.

use super::cells::{Cells, check_order};
use crate::faults::history::{ACCOUNTS, Interval, POSTS, follow_cell};

/// The feed during one read of one user's timeline.
pub struct Feed<'a> {
    pub follows: &'a Cells<'a>,
    pub posts: &'a Cells<'a>,
    pub when: &'a Interval,
    pub user: u32,
}

impl Feed<'_> {
    pub fn check(&self, shown: &[(u32, u64)], drained: bool) -> Result<(), String> {
        let Self { follows, posts, when, user } = *self;
        check_order(shown.iter().rev().map(|(cell, _)| (cell % POSTS, cell / POSTS)))?;
        for &(cell, value) in shown {
            posts.check(cell, Some(value), when)?;
            if cell / POSTS != user && !follows.may_be_full(follow_cell(user, cell / POSTS), when) {
                return Err(format!(
                    "the timeline of {user} shows post {cell} of someone it does not follow"
                ));
            }
        }
        let is_followed = |author| drained && follows.must_be_full(follow_cell(user, author), when);
        let is_due = |cell: &u32| {
            (cell / POSTS == user || is_followed(cell / POSTS)) && posts.must_be_full(*cell, when)
        };
        match (0..ACCOUNTS * POSTS).filter(is_due).find(|due| shown.iter().all(|(cell, _)| cell != due)) {
            Some(cell) => Err(format!("the timeline of {user} lacks post {cell}")),
            None => Ok(()),
        }
    }
}
