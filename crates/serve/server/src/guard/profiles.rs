//! A timeline shows records of a second namespace, its feed's `profiles`, which a caller may have no right to.
//!
//! Only a caller who may read that namespace may name it in a feed's settings. For a read, the node that knows the caller
//! writes what that caller may see into the request. Reads share an answer only if their requests are the same, and an
//! owner serves what it is sent, so the limit holds when a read is coalesced or forwarded.

use tonic::Status;
use unskew_base::access::{Right, Scope};
use unskew_feeds::Feeds;
use unskew_proto::v1::{self, create_namespace_request, update_namespace_request};

use super::{has_every_right, refusal};
use crate::call::{Call, Caller, Encoded};
use crate::status::status;

/// Gives the call back, limited to the profiles that its caller may read.
pub(crate) async fn authorize_profiles(call: Call, feeds: &Feeds) -> Result<Call, Status> {
    if has_every_right(call.caller.grant()) {
        return Ok(call);
    }
    match call.method.name {
        "Feeds/Timeline" => return limit_timeline(call, feeds).await,
        "Namespaces/Create" => {
            let request: v1::CreateNamespaceRequest = call.request.decode()?;
            if let Some(create_namespace_request::Kind::Feeds(settings)) = request.kind {
                check_settings(&call.caller, &settings)?;
            }
        }
        "Namespaces/Update" => {
            let request: v1::UpdateNamespaceRequest = call.request.decode()?;
            if let Some(update_namespace_request::Kind::Feeds(settings)) = request.kind {
                check_settings(&call.caller, &settings)?;
            }
        }
        _ => {}
    }
    Ok(call)
}

async fn limit_timeline(call: Call, feeds: &Feeds) -> Result<Call, Status> {
    let mut request: v1::TimelineRequest = call.request.decode()?;
    let wanted = match request.profiles_from.take() {
        Some(wanted) => wanted,
        None => feeds.namespaces().get(&request.namespace).await.map_err(status)?.settings.profiles.clone(),
    };
    request.profiles_from = Some(if call.caller.may_read(&wanted) { wanted } else { String::new() });
    Ok(Call { request: Encoded::of(&request), ..call })
}

fn check_settings(caller: &Caller, settings: &v1::FeedsSettings) -> Result<(), Status> {
    match settings.profiles() {
        "" => Ok(()),
        profiles => caller.grant().check(Right::Read, Scope::Namespace(profiles)).map_err(refusal),
    }
}
