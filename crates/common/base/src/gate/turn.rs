//! A few queries in a row that wait at the gate only once, before they begin.

use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;

use super::{Gate, Permit, Work};
use crate::Result;

tokio::task_local! {
    static IN_TURN: ();
}

impl Gate {
    /// Waits for the turn of the task's work. The `queries` then count as any others, but do not wait again. It is for those
    /// that are timed, or sent under a lock that other flows need. Something else must bound how many run at once.
    pub async fn in_one_turn<T>(self: &Arc<Self>, queries: impl Future<Output = T>) -> Result<T> {
        let permit = self.permit(1).await?;
        let mut queries = pin!(IN_TURN.scope((), queries));
        // The first query must count before the permit goes to the next in line.
        if let Poll::Ready(output) = futures::poll!(queries.as_mut()) {
            return Ok(output);
        }
        drop(permit);
        Ok(queries.await)
    }

    pub(super) fn permit_in_turn(&self, work: &Work, cost: usize) -> Option<Permit> {
        IN_TURN.try_with(|()| ()).ok()?;
        let cost = self.state.lock().shares.clamp_cost(work.class(), cost);
        Some(Permit::regardless(work, cost))
    }
}
