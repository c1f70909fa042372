//! The tokens in force, which can be replaced while callers are connected.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use arc_swap::ArcSwap;

use crate::access::{Denial, Pass, Tokens};
use crate::{Error, Result};

#[derive(Debug, Default)]
pub struct LiveTokens(ArcSwap<Tokens>);

fn secret_of(pass: &Pass) -> Option<&[u8]> {
    pass.secret.as_ref().map(|secret| secret.expose().as_bytes())
}

impl LiveTokens {
    pub fn new(tokens: Tokens) -> Self {
        Self(ArcSwap::from_pointee(tokens))
    }

    pub fn current(&self) -> Arc<Tokens> {
        self.0.load_full()
    }

    pub fn identify(&self, presented: Option<&[u8]>) -> Result<Arc<Pass>, Denial> {
        self.0.load().identify(presented).cloned()
    }

    /// Brings the pass of a connection or a stream up to date. It fails once its secret has been removed.
    pub fn renew(&self, pass: &mut Arc<Pass>) -> Result<(), Denial> {
        if pass.is_retired.load(SeqCst) {
            *pass = self.identify(secret_of(pass))?;
        }
        Ok(())
    }

    /// What a server is checked for at its start depends on whether it has tokens. And a file that is found empty must
    /// not let everybody in.
    pub fn check_replacement(&self, new: &Tokens) -> Result<()> {
        if new.is_empty() == self.current().is_empty() {
            return Ok(());
        }
        let change = if new.is_empty() { "do without any" } else { "begin to ask for them" };
        Err(Error::invalid("tokens", format!("it takes a restart to {change}")))
    }

    /// A secret that keeps its token and its place keeps its count of requests.
    pub fn replace(&self, mut new: Tokens) {
        let old = self.current();
        for pass in new.known.values_mut() {
            let is_same =
                |before: &&Arc<Pass>| (before.grant.name(), before.place) == (pass.grant.name(), pass.place);
            let before = old.identify(secret_of(pass)).ok().filter(is_same);
            *pass = Arc::new(Pass {
                grant: pass.grant.clone(),
                place: pass.place,
                secret: pass.secret.clone(),
                requests: before.map(|before| before.requests.clone()).unwrap_or_default(),
                is_retired: false.into(),
            });
        }
        self.0.store(new.into());
        old.known.values().for_each(|pass| pass.is_retired.store(true, SeqCst));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Secret;
    use crate::access::{Grant, Right, Scope};

    const OLD: &str = "the-old-secret-0123";
    const NEW: &str = "the-new-secret-0123";

    fn tokens(grant: &Grant, secrets: &[&str]) -> Tokens {
        let mut tokens = Tokens::default();
        secrets.iter().for_each(|secret| tokens.add(Secret::new(*secret), grant.clone()).unwrap());
        tokens
    }

    #[test]
    fn a_pass_follows_its_secret_until_that_is_removed() {
        let live = LiveTokens::new(tokens(&Grant::unlimited("app"), &[OLD]));
        let mut pass = live.identify(Some(OLD.as_bytes())).unwrap();
        pass.count_request();

        live.replace(tokens(&Grant::new("app"), &[OLD, NEW]));
        live.renew(&mut pass).unwrap();
        assert!(!pass.grant.allows(Right::Read, Scope::Namespace("chat")));
        assert_eq!(Vec::from_iter(live.current().passes().iter().map(|pass| pass.requests())), [1, 0]);

        live.replace(tokens(&Grant::new("app"), &[NEW]));
        assert_eq!(live.renew(&mut pass), Err(Denial::UnknownToken));
        assert!(live.check_replacement(&Tokens::default()).is_err());
    }
}
