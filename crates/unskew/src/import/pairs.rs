//! Files of pairs: a set and one of its members, or a follower and whom they follow.
//!
//! Adding a pair twice changes nothing, and their order does not matter.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc::{self, Receiver, Sender};
use unskew_client::v1::create_namespace_request::Kind;
use unskew_client::{Error, v1};
use unskew_cluster::Key;
use unskew_sets::limits::MEMBER_BYTES;
use unskew_transfer::files::export::{self, ExportEntry, Follow};
use unskew_transfer::files::{BadRow, Field, Role, Wanted, find, key_part};

use super::source::each_row;
use super::target::{Target, Written};
use super::{Import, Outcome, Tally};
use crate::units::count;

const BYTES: usize = 4 << 20;

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Sets")]
#[group(id = "sets", requires_all = ["key", "member"], conflicts_with_all = ["events", "follows"])]
pub struct SetColumns {
    /// The column that names a set
    #[arg(long, value_name = "COLUMN", required = false)]
    key: String,
    /// The column of members
    #[arg(long, value_name = "COLUMN", required = false)]
    member: String,
    /// Put this before each set's name, such as following:
    #[arg(long, value_name = "PREFIX")]
    key_prefix: Option<String>,
    /// Also add each key to a set named after the member, with this prefix, such as followers:
    #[arg(long, value_name = "PREFIX")]
    reverse: Option<String>,
}

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "Follows")]
#[group(id = "follows", requires_all = ["follower", "followee"], conflicts_with = "events")]
pub struct FollowColumns {
    /// The column of the accounts that follow
    #[arg(long, value_name = "COLUMN", required = false)]
    follower: String,
    /// The column of the accounts that are followed
    #[arg(long, value_name = "COLUMN", required = false)]
    followee: String,
    /// Take each row for a friendship, in which both follow each other
    #[arg(long)]
    both_ways: bool,
}

#[derive(Clone)]
pub enum Pairs {
    Sets(SetColumns),
    Follows(FollowColumns),
}

#[derive(Default)]
struct Chunk {
    pairs: Vec<(String, String)>,
    rows: u64,
    bytes: usize,
}

impl Chunk {
    fn add(&mut self, of_row: impl Iterator<Item = (String, String)>) {
        self.pairs.extend(of_row.inspect(|(key, member)| self.bytes += key.len() + member.len()));
        self.rows += 1;
    }
}

impl Pairs {
    fn columns(&self) -> [&str; 2] {
        match self {
            Self::Sets(sets) => [&sets.key, &sets.member],
            Self::Follows(follows) => [&follows.follower, &follows.followee],
        }
    }

    pub fn wanted(&self) -> [Wanted; 2] {
        self.columns().map(|name| Wanted::new(name, Role::Name))
    }

    /// Whether the flags say no more than an export does by itself.
    pub fn match_an_export(&self) -> bool {
        match self {
            Self::Sets(sets) => {
                self.columns() == ["key", "member"] && sets.key_prefix.is_none() && sets.reverse.is_none()
            }
            Self::Follows(follows) => self.columns() == ["follower", "followee"] && !follows.both_ways,
        }
    }

    /// The most pairs in one request.
    fn most(&self) -> usize {
        match self {
            Self::Sets(_) => 50_000,
            Self::Follows(_) => unskew_feeds::limits::BATCH_FOLLOWS,
        }
    }

    /// One pair, or that and its reverse.
    pub fn of_row(
        &self,
        fields: &[Field<'_>],
    ) -> Result<impl Iterator<Item = (String, String)> + use<>, BadRow> {
        let names = fields.iter().map(|field| &*field.0);
        let [first, second] = self.columns().map(|column| find(column, names.clone()).map(|at| &fields[at]));
        let first = first?;
        let second = second?;
        let (forward, back) = match self {
            Self::Sets(sets) => (sets.key_prefix.as_deref().unwrap_or_default(), sets.reverse.as_deref()),
            Self::Follows(follows) => ("", follows.both_ways.then_some("")),
        };
        let forward = self.pair(forward, first, second)?;
        let back = back.map(|prefix| self.pair(prefix, second, first)).transpose()?;
        Ok([forward].into_iter().chain(back))
    }

    pub fn entry<'a>(&self, (key, member): &'a (String, String)) -> ExportEntry<'a> {
        match self {
            Self::Sets(_) => {
                ExportEntry::Key(export::Key::with_member(key.as_bytes(), member.as_bytes(), None))
            }
            Self::Follows(_) => ExportEntry::Follow(Follow { follower: key.into(), followee: member.into() }),
        }
    }

    fn pair(&self, prefix: &str, key: &Field<'_>, member: &Field<'_>) -> Result<(String, String), BadRow> {
        let [key_bytes, member_bytes] = match self {
            Self::Sets(_) => [Key::MAX_BYTES.saturating_sub(prefix.len()), MEMBER_BYTES],
            Self::Follows(_) if key.1.contains('\0') || member.1.contains('\0') => {
                return Err(BadRow::new("a name has a zero byte"));
            }
            Self::Follows(_) => [unskew_feeds::limits::NAME_BYTES; 2],
        };
        Ok((format!("{prefix}{}", key_part(key, key_bytes)?), key_part(member, member_bytes)?.to_owned()))
    }

    fn kind(&self) -> Kind {
        match self {
            Self::Sets(_) => Kind::Sets(Default::default()),
            Self::Follows(_) => Kind::Feeds(Default::default()),
        }
    }

    async fn write(&self, target: &Target, pairs: &[(String, String)]) -> Result<(), Error> {
        let namespace = target.namespace.clone();
        if let Self::Follows(_) = self {
            let follows = pairs
                .iter()
                .cloned()
                .map(|(follower, followee)| v1::FeedFollow { follower, followee })
                .collect();
            target.client.feeds().follow(v1::FollowRequest { namespace, follows }).await?;
            return Ok(());
        }
        let mut sets = BTreeMap::<&str, Vec<String>>::new();
        pairs.iter().for_each(|(key, member)| sets.entry(key).or_default().push(member.clone()));
        let sets = sets
            .into_iter()
            .map(|(key, members)| v1::add_many_request::Set { key: key.into(), members })
            .collect();
        target.client.sets().add_many(v1::AddManyRequest { namespace, sets }).await?;
        Ok(())
    }
}

pub(super) async fn import(
    Import { name, mut rows, skip_bad_rows, target }: Import,
    pairs: Pairs,
) -> Outcome {
    let (sender, chunks) = mpsc::channel(1);
    let bar = target.bar.clone();
    let kind = pairs.clone();
    let reader = std::thread::spawn(move || {
        let mut chunk = Chunk::default();
        let skipped = each_row(&mut *rows, skip_bad_rows, &bar, |fields, _| {
            let added = kind.of_row(fields).map(|pairs| chunk.add(pairs));
            if chunk.pairs.len() + 2 > kind.most() || chunk.bytes >= BYTES {
                send(&sender, &mut chunk)?;
            }
            Ok(added)
        });
        // The rows before a fault are still sent.
        if skipped.is_ok() || chunk.rows > 0 { send(&sender, &mut chunk).and(skipped) } else { skipped }
    });
    let mut stored = 0;
    let tally = upload(&target, &pairs, chunks, &mut stored).await.and_then(|()| {
        let skipped = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context(name)?;
        Ok(Tally { skipped, ..Tally::default() })
    });
    target.bar.finish_and_clear();
    Outcome { written: Written { rows: stored, deleted: 0 }, tally }
}

fn send(sender: &Sender<Chunk>, chunk: &mut Chunk) -> Result<()> {
    sender.blocking_send(std::mem::take(chunk)).map_err(|_| anyhow!("the upload has ended"))
}

/// One chunk at a time: the server works on all its sets at once, and two chunks would only contend for them.
async fn upload(target: &Target, pairs: &Pairs, mut chunks: Receiver<Chunk>, stored: &mut u64) -> Result<()> {
    while let Some(chunk) = chunks.recv().await {
        if *stored == 0 {
            target.ensure_namespace(pairs.kind()).await?;
        }
        if chunk.rows > 0 {
            target.retrying(|| pairs.write(target, &chunk.pairs)).await?;
        }
        *stored += chunk.rows;
        target.bar.set_message(count(*stored, "row"));
    }
    Ok(())
}
