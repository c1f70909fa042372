//! Deleting a namespace of any kind.
//!
//! Its entry is first marked, which hides it. Once no node can be using it, its data is removed, and last the entry.
//! Every step can be repeated, so any node finishes a deletion that has been marked for long.

use std::future::ready;
use std::time::Duration;

use foldhash::HashMap;
use unskew_base::gate::Class;
use unskew_base::{Error, Result};

use super::{Definition, Namespaces};
use crate::NamespaceEntry;

/// What a kind does for its namespaces beyond creating and dropping their [fixed tables](Definition::tables).
pub trait Maintenance<N>: Sync {
    /// The time between rounds.
    const INTERVAL: Duration = Duration::from_secs(10);
    /// For so many rounds, a deletion is left to the node that took the request.
    const PATIENT_ROUNDS: u32 = 1;
    /// The data stays for so many times [`VALIDITY`](crate::VALIDITY): one for the caches, and one for the requests
    /// that began meanwhile.
    const GRACE_PERIODS: u32 = 2;

    /// Gets each live namespace of the kind in every round.
    fn maintain(&self, _entry: &NamespaceEntry) -> impl Future<Output = Result<()>> + Send {
        ready(Ok(()))
    }

    /// Stops this node's work on a deleted namespace, before the grace periods.
    fn stop(&self, _namespace: &N) {}

    /// Removes what a deleted namespace has outside its fixed tables. It may run more than once, on any nodes.
    fn remove_data(&self, namespace: &N) -> impl Future<Output = Result<()>> + Send;
}

/// For a kind whose fixed tables hold all its data.
struct TablesOnly;

impl<N> Maintenance<N> for TablesOnly {
    fn remove_data(&self, _: &N) -> impl Future<Output = Result<()>> + Send {
        ready(Ok(()))
    }
}

impl<N: Definition> Namespaces<N> {
    /// Deletes a namespace whose fixed tables hold all its data.
    pub async fn delete(&self, name: &str) -> Result<()> {
        self.delete_with(name, &TablesOnly).await
    }

    pub async fn delete_with(&self, name: &str, kind: &impl Maintenance<N>) -> Result<()> {
        let entry = self.catalog.mark_deleting(name, N::KIND).await;
        self.forget();
        let work = self.backend.work(Class::Background, name);
        work.run(self.finish_deleting(&entry?, kind)).await.map_err(Error::uncertain)
    }

    /// [`Self::maintain_forever`], for a kind whose fixed tables hold all its data.
    pub async fn tidy_forever(&self) {
        self.maintain_forever(&TablesOnly).await;
    }

    /// Maintains the live namespaces, and finishes the deletions that their nodes did not.
    pub async fn maintain_forever<M: Maintenance<N>>(&self, kind: &M) {
        let mut rounds = HashMap::default();
        loop {
            self.backend.env.sleep(M::INTERVAL).await;
            let Ok(mut entries) = self.catalog.list().await else { continue };
            entries.retain(|entry| entry.kind() == N::KIND);
            rounds = count_round(&rounds, &entries);
            for entry in &entries {
                let work = self.backend.work(Class::Background, &entry.name);
                let outcome = match rounds.get(&entry.id) {
                    None => work.run(kind.maintain(entry)).await,
                    Some(waited) if *waited >= M::PATIENT_ROUNDS => {
                        work.run(self.finish_deleting(entry, kind)).await
                    }
                    Some(_) => continue,
                };
                if let Err(error) = outcome {
                    warn(entry, &error);
                }
            }
        }
    }

    async fn finish_deleting<M: Maintenance<N>>(&self, entry: &NamespaceEntry, kind: &M) -> Result<()> {
        let namespace = N::parse(entry)?;
        kind.stop(&namespace);
        self.backend.outlast_caches(M::GRACE_PERIODS).await;
        kind.remove_data(&namespace).await?;
        self.drop_tables(&namespace).await?;
        self.catalog.remove(entry).await
    }
}

/// In how many earlier rounds each entry that is being deleted has been seen, by its id.
fn count_round(before: &HashMap<i64, u32>, entries: &[NamespaceEntry]) -> HashMap<i64, u32> {
    let deleting = entries.iter().filter(|entry| entry.deleting);
    deleting.map(|entry| (entry.id, before.get(&entry.id).map_or(0, |rounds| rounds + 1))).collect()
}

fn warn(entry: &NamespaceEntry, error: &Error) {
    let NamespaceEntry { name: namespace, deleting, .. } = entry;
    tracing::warn!(namespace, deleting, %error, "could not remove old tables; will try again");
}
