//! The tokens that a server knows.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::{self, Debug};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use crate::{Error, Result, Secret};
use subtle::ConstantTimeEq;

use crate::access::{Denial, Grant};

const SECRET_LENGTHS: std::ops::RangeInclusive<usize> = 16..=512;

/// With none, everybody may do everything.
#[derive(Clone, Default)]
pub struct Tokens {
    /// By a keyed hash, so that the time of a search says nothing of the secrets.
    known: HashMap<u64, (Secret, Arc<Grant>)>,
    hasher: RandomState,
}

impl Tokens {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn add(&mut self, secret: Secret, grant: Grant) -> Result<()> {
        Self::check_secret(grant.name(), &secret)?;
        let clash = |problem: String| Err(Error::invalid(format_args!("token {:?}", grant.name()), problem));
        if self.known.values().any(|(_, other)| other.name() == grant.name()) {
            return clash("there is another of this name".into());
        }
        match self.known.entry(self.hasher.hash_one(secret.expose().as_bytes())) {
            Entry::Occupied(other) => {
                return clash(format!("has the same secret as {:?}", other.get().1.name()));
            }
            Entry::Vacant(place) => place.insert((secret, grant.into())),
        };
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

    /// The grant of a caller who presents this secret, or none.
    pub fn identify(&self, presented: Option<&[u8]>) -> Result<&Arc<Grant>, Denial> {
        static ANYONE: LazyLock<Arc<Grant>> = LazyLock::new(|| Grant::unlimited("anyone").into());
        if self.is_empty() {
            return Ok(&ANYONE);
        }
        let presented = presented.ok_or(Denial::NoToken)?;
        match self.known.get(&self.hasher.hash_one(presented)) {
            Some((secret, grant)) if secret.expose().as_bytes().ct_eq(presented).into() => Ok(grant),
            _ => Err(Denial::UnknownToken),
        }
    }
}

impl Debug for Tokens {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.known.values().map(|(_, grant)| grant.name())).finish()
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
        let name =
            |presented: Option<&str>| tokens.identify(presented.map(str::as_bytes)).map(|grant| grant.name());
        assert_eq!((name(Some(SECRET)), name(None)), (Ok("app"), Err(Denial::NoToken)));
        for wrong in ["", &SECRET[1..], "0123456789abcdef0"] {
            assert_eq!(name(Some(wrong)), Err(Denial::UnknownToken));
        }
        assert_eq!(format!("{tokens:?}"), r#"{"app"}"#);
    }

    #[test]
    fn weak_and_doubled_tokens_are_refused_without_their_secrets() {
        for (name, secret, cause) in [
            ("b", "hunter2", "16 to 512"),
            ("b", "0123456789 abcdef", "no space"),
            ("b", SECRET, "same secret as \"app\""),
            ("app", "fedcba9876543210", "another of this name"),
        ] {
            let message = one().add(Secret::new(secret), Grant::new(name)).unwrap_err().message;
            assert!(message.contains(cause) && !message.contains(secret), "{message}");
        }
    }
}
