//! A timeline shows records of a second namespace, which its reader may have no right to.
//!
//! The node that knows the caller writes what that caller may see into the request. Reads share an answer only if their
//! requests are the same, and an owner serves what it is sent, so the limit holds when a read is coalesced or forwarded.

use prost::Message;
use tonic::Status;
use unskew_base::access::{Right, Scope};
use unskew_client::link::Call;
use unskew_feeds::Feeds;
use unskew_proto::v1::TimelineRequest;

use super::Admitted;
use crate::api::{frame, status};

const TIMELINE: &str = "/unskew.v1.Feeds/Timeline";

impl Admitted {
    /// Limits a read of a timeline to the profiles that its caller may read.
    pub async fn limit_profiles(self, feeds: &Feeds) -> Result<Self, Status> {
        let (call, grant) = match self {
            Self::Read(call, grant) if call.uri.path() == TIMELINE => (call, grant),
            // A timeline is let in unread only under a token that has every right.
            other => return Ok(other),
        };
        let request = call.message().and_then(|message| TimelineRequest::decode(message).ok());
        let mut request = request.ok_or_else(|| Status::invalid_argument("request: cannot be decoded"))?;
        let wanted = match request.profiles_from.take() {
            Some(wanted) => wanted,
            None => {
                feeds.namespaces().get(&request.namespace).await.map_err(status)?.settings.profiles.clone()
            }
        };
        let may_read = grant.allows(Right::Read, Scope::Namespace(&wanted));
        request.profiles_from = Some(if may_read { wanted } else { String::new() });
        Ok(Self::Read(Call { frame: frame(&request.encode_to_vec()), ..call }, grant))
    }
}
