//! `unskew cluster`: the Cluster service.

use anyhow::Result;
use unskew_client::v1::{self, HotKey, Member};

use crate::output::{self, word};
use crate::remote::{Remote, answer};
use crate::{json, times};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print the answer as the JSON API does
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the members, their weights, their shares of the keys and the store versions that they know. This is the default
    Members,
    /// Set a member's weight, which then outlasts its restarts. 0 drains it
    Weight {
        /// As the list of members shows it
        address: String,
        #[arg(required_unless_present = "reset", allow_negative_numbers = true)]
        weight: Option<f64>,
        /// Go back to the weight that the node was started with
        #[arg(long, conflicts_with = "weight")]
        reset: bool,
    },
    /// Show the keys that the cluster reads and writes most
    HotKeys {
        /// Only those of this namespace
        #[arg(long, short)]
        namespace: Option<String>,
        /// How many, up to 1,000
        #[arg(long, default_value_t = 20)]
        limit: u32,
        /// Order them by one of the two [default: by both together]
        #[arg(long, value_parser = ["reads", "writes"])]
        by: Option<String>,
    },
    /// Show what the node has coalesced, forwarded and cached since it started
    Stats,
}

pub async fn run(args: Args) -> Result<()> {
    let mut service = args.remote.connect().await?.cluster();
    let members = answer(match args.action.unwrap_or(Action::Members) {
        Action::Members => service.members(v1::ListMembersRequest {}).await,
        Action::Weight { address, weight, .. } => {
            service
                .set_weight(v1::SetWeightRequest {
                    address: address.trim_start_matches("http://").trim_start_matches("https://").into(),
                    weight,
                })
                .await
        }
        Action::HotKeys { namespace, limit, by } => {
            let order = match by.as_deref() {
                Some("reads") => v1::HotKeyOrder::Reads,
                Some(_) => v1::HotKeyOrder::Writes,
                None => v1::HotKeyOrder::Unspecified,
            };
            let hot = answer(
                service
                    .hot_keys(v1::HotKeysRequest {
                        namespace: namespace.unwrap_or_default(),
                        limit,
                        order: order.into(),
                    })
                    .await,
            )?;
            return if args.json {
                json::print("HotKeysResponse", &hot)
            } else {
                output::table(hot_rows(&hot.keys))
            };
        }
        Action::Stats => {
            let stats = answer(service.stats(v1::NodeStatsRequest {}).await)?;
            return if args.json { json::print("NodeStats", &stats) } else { show_stats(&stats) };
        }
    })?;
    if args.json { json::print("ListMembersResponse", &members) } else { show_members(&members) }
}

fn show_members(listed: &v1::ListMembersResponse) -> Result<()> {
    let row = |member: &Member| {
        [
            member.address.clone(),
            word(member.state().as_str_name()),
            member.weight.to_string(),
            format!("{:.1}%", 100.0 * member.share),
            member.data_centre.clone(),
            times::format_field(member.start_time),
            member.store_version.max(1).to_string(),
            if member.is_unreachable { "off: unreachable" } else { "on" }.into(),
        ]
    };
    let heading =
        ["ADDRESS", "STATE", "WEIGHT", "SHARE", "DATA CENTRE", "STARTED", "KNOWS", "CACHE"].map(String::from);
    output::table([heading].into_iter().chain(listed.members.iter().map(row)))?;
    for member in &listed.members {
        for v1::FailedCall { address, cause } in &member.cannot_call {
            output::say(output::escape(&format!("{} cannot call {address}: {cause}", member.address)))?;
        }
    }
    // A node of the first release names no versions.
    output::note(format_args!("The store is at version {}", listed.store_version.max(1)));
    Ok(())
}

/// With their heading.
pub fn hot_rows(keys: &[HotKey]) -> impl Iterator<Item = [String; 7]> {
    let row = |hot: &HotKey| {
        let owners = if hot.widened { "doubled" } else { "usual" };
        let [reads, writes] = [hot.reads_per_second, hot.writes_per_second].map(|rate| format!("{rate:.1}"));
        let kind = word(hot.kind().as_str_name());
        [reads, writes, kind, owners.into(), hot.namespace.clone(), hot.group.clone(), hot.key.clone()]
    };
    let heading = ["READS/S", "WRITES/S", "KIND", "OWNERS", "NAMESPACE", "GROUP", "KEY"].map(String::from);
    [heading].into_iter().chain(keys.iter().map(row))
}

fn show_stats(stats: &v1::NodeStats) -> Result<()> {
    let counts = [
        ("reads that could share a query", stats.coalescable_reads),
        ("reads that did", stats.coalesced_reads),
        ("forwarded to an owner", stats.forwarded),
        ("served for an owner that failed", stats.served_for_owner),
        ("cache hits", stats.cache_hits),
        ("cache misses", stats.cache_misses),
        ("cached records", stats.cache_entries),
        ("cached bytes", stats.cache_bytes),
        ("keys loaded at the start", stats.prewarmed),
    ];
    let kafka = stats.kafka.iter().flat_map(|kafka| {
        [
            ("published to Kafka", kafka.published),
            ("received from Kafka", kafka.received),
            ("lost on the way to Kafka", kafka.dropped),
        ]
    });
    output::table(counts.into_iter().chain(kafka).map(|(name, count)| [name.into(), count.to_string()]))
}
