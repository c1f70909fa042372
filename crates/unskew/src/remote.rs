//! The server that a client command talks to.

use anyhow::Result;
use unskew_client::Client;

#[derive(clap::Args)]
pub struct Remote {
    /// The server's address
    #[arg(
        long,
        global = true,
        value_name = "URL",
        env = "UNSKEW_SERVER",
        default_value = "http://127.0.0.1:7070"
    )]
    server: String,
}

impl Remote {
    /// A command talks to the node that it was given, which may be the only one that it can reach.
    pub async fn connect(&self) -> Result<Client> {
        Ok(Client::connect_only(&self.server).await?)
    }
}

/// The answer of a generated client, with its error in the form that is fit to print.
pub fn answer<T>(outcome: Result<tonic::Response<T>, tonic::Status>) -> Result<T, unskew_client::Error> {
    Ok(outcome?.into_inner())
}
