//! Reading the tokens and the certificates again, on SIGHUP.

use std::convert::Infallible;

use anyhow::Result;
use serde_json::json;
use unskew_base::ReloadSignal;
use unskew_base::audit::{Actor, Entry};

use super::{File, Security};
use crate::output;

pub struct Reloader {
    signal: ReloadSignal,
    flags: Security,
    /// As it was at the start.
    file: File,
}

impl Reloader {
    pub fn listen(flags: &Security, file: &File) -> Result<Self> {
        Ok(Self { signal: ReloadSignal::listen()?, flags: flags.clone(), file: file.clone() })
    }

    pub async fn run(
        mut self,
        apply: impl Fn(&unskew_server::Security) -> unskew_base::Result<()>,
    ) -> Infallible {
        loop {
            self.signal.next().await;
            let mut entry = Entry::begin("reload", Actor::default());
            let reloaded = self.read().await.and_then(|security| Ok(apply(&security).map(|()| security)?));
            match reloaded {
                Ok(security) => {
                    let names = Vec::from_iter(security.tokens.passes().iter().map(|pass| pass.grant.name()));
                    entry.new =
                        Some(json!({"secrets": names, "peerSecrets": security.peer_token.len()}).to_string());
                    entry.end("ok");
                }
                Err(error) => {
                    tracing::error!(
                        cause = output::describe(&error),
                        "the tokens and certificates in use stay"
                    );
                    entry.end("invalid_argument");
                }
            }
        }
    }

    async fn read(&self) -> Result<unskew_server::Security> {
        let flags = self.flags.clone();
        let first = self.file.clone();
        let read = move || {
            // A pipe was emptied by the first read.
            let is_pipe = first.path.metadata().is_ok_and(|about| !about.is_file());
            if is_pipe || first.path.as_os_str().is_empty() {
                return flags.config(&first);
            }
            let file = File::read(&first.path)?;
            if file.settings != first.settings {
                tracing::warn!(
                    "the configuration file has changed in more than its tokens, which takes a restart"
                );
            }
            flags.config(&file)
        };
        tokio::task::spawn_blocking(read).await?
    }
}
