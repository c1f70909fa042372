//! The tokens that a server knows at one time.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use subtle::ConstantTimeEq;

use crate::access::{Denial, Grant};
use crate::{Error, Result, Secret};

const SECRET_LENGTHS: std::ops::RangeInclusive<usize> = 16..=512;
/// The old and the new.
const SECRETS_OF_A_TOKEN: usize = 2;

/// What a caller is known by: one secret of one token.
#[derive(Debug)]
pub struct Pass {
    pub grant: Grant,
    /// Which of its token's secrets it is, from 1. Unlike a hash, that says nothing about the secret.
    pub place: Option<u64>,
    pub(super) secret: Option<Secret>,
    pub(super) requests: Arc<AtomicU64>,
    /// Whether the tokens that it is one of have been replaced.
    pub(super) is_retired: AtomicBool,
}

impl Pass {
    /// Of a caller who has shown no secret.
    pub fn without_secret(grant: Grant) -> Arc<Self> {
        Arc::new(Self {
            grant,
            place: None,
            secret: None,
            requests: Arc::default(),
            is_retired: false.into(),
        })
    }

    pub fn count_request(&self) {
        if self.secret.is_some() {
            self.requests.fetch_add(1, Relaxed);
        }
    }

    pub fn requests(&self) -> u64 {
        self.requests.load(Relaxed)
    }
}

/// With none, everybody may do everything.
#[derive(Clone)]
pub struct Tokens {
    /// By a keyed hash, so that the time of a search says nothing of the secrets.
    pub(super) known: HashMap<u64, Arc<Pass>>,
    hasher: RandomState,
    anyone: Arc<Pass>,
}

impl Default for Tokens {
    fn default() -> Self {
        let anyone = Pass::without_secret(Grant::unlimited("anyone"));
        Self { known: HashMap::new(), hasher: RandomState::new(), anyone }
    }
}

impl Tokens {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// A name that is known gets a second secret.
    pub fn add(&mut self, secret: Secret, grant: Grant) -> Result<()> {
        Self::check_secret(grant.name(), &secret)?;
        let clash = |problem: String| Err(Error::invalid(format_args!("token {:?}", grant.name()), problem));
        let earlier = self.known.values().filter(|other| other.grant.name() == grant.name()).count();
        if earlier == SECRETS_OF_A_TOKEN {
            return clash(format!("has more than {SECRETS_OF_A_TOKEN} secrets"));
        }
        let hash = self.hasher.hash_one(secret.expose().as_bytes());
        if let Some(other) = self.known.get(&hash) {
            return clash(format!("has the same secret as {:?}", other.grant.name()));
        }
        let place = Some(earlier as u64 + 1);
        let pass =
            Pass { grant, place, secret: Some(secret), requests: Arc::default(), is_retired: false.into() };
        self.known.insert(hash, pass.into());
        Ok(())
    }

    /// Refuses a secret that could be guessed, or that no header can carry.
    pub fn check_secret(name: &str, secret: &Secret) -> Result<()> {
        let text = secret.expose();
        if SECRET_LENGTHS.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Ok(());
        }
        let problem =
            "its secret must have 16 to 512 ASCII characters and no space; `openssl rand -hex 32` makes one";
        Err(Error::invalid(format_args!("token {name:?}"), problem))
    }

    /// The pass of a caller who presents this secret, or none.
    pub fn identify(&self, presented: Option<&[u8]>) -> Result<&Arc<Pass>, Denial> {
        if self.is_empty() {
            return Ok(&self.anyone);
        }
        let presented = presented.ok_or(Denial::NoToken)?;
        let is_same = |secret: &Secret| secret.expose().as_bytes().ct_eq(presented).into();
        let found = self.known.get(&self.hasher.hash_one(presented));
        found.filter(|pass| pass.secret.as_ref().is_some_and(is_same)).ok_or(Denial::UnknownToken)
    }

    /// By name and place.
    pub fn passes(&self) -> Vec<&Arc<Pass>> {
        let mut passes = Vec::from_iter(self.known.values());
        passes.sort_by(|a, b| (a.grant.name(), a.place).cmp(&(b.grant.name(), b.place)));
        passes
    }
}

impl Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.passes().iter().map(|pass| pass.grant.name())).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "0123456789abcdef";

    fn one() -> Tokens {
        let mut tokens = Tokens::default();
        tokens.add(Secret::new(SECRET), Grant::new("app")).unwrap();
        tokens
    }

    #[test]
    fn only_the_whole_secret_is_taken() {
        let tokens = one();
        let name = |presented: Option<&str>| {
            tokens.identify(presented.map(str::as_bytes)).map(|pass| pass.grant.name())
        };
        assert_eq!((name(Some(SECRET)), name(None)), (Ok("app"), Err(Denial::NoToken)));
        for wrong in ["", &SECRET[1..], "0123456789abcdef0"] {
            assert_eq!(name(Some(wrong)), Err(Denial::UnknownToken));
        }
        assert_eq!(format!("{tokens:?}"), r#"["app"]"#);
    }

    #[test]
    fn a_token_has_two_secrets_at_most() {
        let mut tokens = one();
        tokens.add(Secret::new("the-second-secret"), Grant::new("app")).unwrap();
        assert_eq!(tokens.identify(Some(b"the-second-secret")).unwrap().place, Some(2));
        let refusal = tokens.add(Secret::new("the-third-secret"), Grant::new("app")).unwrap_err();
        assert!(refusal.message.contains("more than 2 secrets"), "{refusal}");
    }

    #[test]
    fn weak_and_doubled_tokens_are_refused_without_their_secrets() {
        for (name, secret, cause) in [
            ("b", "hunter2", "16 to 512"),
            ("b", "0123456789 abcdef", "no space"),
            ("b", SECRET, "same secret as \"app\""),
        ] {
            let message = one().add(Secret::new(secret), Grant::new(name)).unwrap_err().message;
            assert!(message.contains(cause) && !message.contains(secret), "{message}");
        }
    }
}
