//! Finds the members that this node cannot call, so that operators see it before any request has to.
//!
//! Each round calls the next member in turn, and those that failed last time. So the load does not grow with the square
//! of a healthy cluster.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use unskew_base::Env;
use unskew_cluster::{Cluster, FailedCall, Member, State};
use unskew_proto::v1;

use super::Peers;

const ROUND: Duration = Duration::from_secs(2);
const TIMEOUT: Duration = Duration::from_secs(3);
const MOST_REPORTED: usize = 16;
const CAUSE_BYTES: usize = 200;

pub(crate) async fn probe_forever(cluster: Arc<Cluster>, peers: Arc<Peers>, env: Env) {
    let mut failing = BTreeMap::<Arc<str>, String>::new();
    for turn in env.random() as u32 as usize.. {
        env.sleep(ROUND).await;
        let view = cluster.view();
        let is_callable =
            |member: &&Member| !member.is_self && !member.is_late && member.state == State::Serving;
        let others =
            Vec::from_iter(view.members.iter().filter(is_callable).map(|member| member.address.clone()));
        let is_due =
            |(at, address): &(usize, &Arc<str>)| *at == turn % others.len() || failing.contains_key(*address);
        let due =
            Vec::from_iter(others.iter().enumerate().filter(is_due).map(|(_, address)| address.clone()));
        let failed = join_all(due.into_iter().map(|address| failure_of(&peers, address))).await;
        let failed: BTreeMap<_, _> = failed.into_iter().flatten().take(MOST_REPORTED).collect();
        // One failure may be a node that is just stopping. The first cause stays, since every change is news to all.
        failing.retain(|address, _| failed.contains_key(address));
        let report = |(address, cause): (&Arc<str>, &String)| FailedCall {
            address: address.to_string(),
            cause: cause.clone(),
        };
        cluster.report_failed_calls(failing.iter().map(report).collect());
        failed.into_iter().for_each(|(address, cause)| _ = failing.entry(address).or_insert(cause));
    }
}

/// An invalidation of nothing needs the peer token, and no store.
async fn failure_of(peers: &Peers, address: Arc<str>) -> Option<(Arc<str>, String)> {
    let nothing = v1::InvalidateRequest::default();
    let call = peers.ask::<v1::InvalidateResponse>(&address, "/unskew.v1.Cluster/Invalidate", &nothing);
    let mut cause = match tokio::time::timeout(TIMEOUT, call).await {
        Ok(Ok(Ok(_))) => return None,
        Ok(Ok(Err(status))) => status.message().into(),
        Ok(Err(failure)) => failure.cause,
        Err(_) => "it does not answer".into(),
    };
    cause.truncate(cause.floor_char_boundary(CAUSE_BYTES));
    Some((address, cause))
}
