//! Which owner a request goes to, and how long this node waits for it.

use std::sync::Arc;

use unskew_base::Env;
use unskew_catalog::KNOWN_STORE_VERSION;
use unskew_client::link::Failure;
use unskew_cluster::{Cluster, Member, View};
use unskew_proto::methods::Effect;

use super::peers::Peers;

const SILENT: &str = "it does not answer";

pub(crate) struct Owners {
    env: Env,
    cluster: Arc<Cluster>,
    peers: Arc<Peers>,
}

impl Owners {
    pub fn new(env: Env, cluster: Arc<Cluster>, peers: Arc<Peers>) -> Self {
        Self { env, cluster, peers }
    }

    /// The owner to send a key's request to, unless this node is one or none can be reached. A record comes with the
    /// `usual` number of owners of its namespace.
    pub fn elsewhere(&self, route: u64, usual: Option<u32>) -> Option<Member> {
        let view = self.cluster.view();
        let mut owners = view.owners(route, usual.map_or(1, |usual| view.owner_count(route, usual as usize)));
        if owners.iter().any(|owner| owner.is_self) {
            return None;
        }
        // An older owner would serve the call by its own rules, and ignore the fields that it does not know.
        owners.retain(|owner| {
            owner.store_version >= KNOWN_STORE_VERSION && !self.peers.is_down(&owner.address)
        });
        // Keeping to one owner spares the others' caches, until the key is too hot for one.
        let own = view.members.iter().find(|member| member.is_self)?.incarnation;
        let pick = if view.widened.contains(&route) { self.env.random() } else { route ^ own };
        Some(owners[pick.checked_rem(owners.len() as u64)? as usize].clone())
    }

    /// Sends a call to an owner that answers, and gives it up when the owner is lost: a read soon, since this node
    /// can serve it, and a change later, since its outcome is then unknown.
    pub async fn unless_lost<T>(
        &self,
        owner: &Member,
        effect: Effect,
        sent: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let link = self.peers.link(&owner.address)?;
        let is_read = effect == Effect::Read;
        let is_lost = |view: &View| view.member(&owner.address).is_none_or(|now| now.is_late && is_read);
        let is_up = if is_read { !link.is_down() } else { link.answers().await };
        let outcome = if is_up {
            tokio::select! {
                biased;
                outcome = sent => outcome,
                () = self.cluster.wait_for(is_lost) => Err(Failure::abandoned("its heartbeat has stopped")),
                () = link.silence(), if is_read => Err(Failure::abandoned(SILENT)),
                () = link.long_silence(), if !is_read => Err(Failure::abandoned(SILENT)),
            }
        } else {
            Err(Failure::unsent(SILENT))
        };
        outcome.inspect_err(|failure| self.peers.mark_down(&owner.address, &failure.cause))
    }
}
