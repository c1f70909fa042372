//! Runs neighbouring commands of one connection together, so that they share their waits for the store.
//!
//! They must take effect in the order sent. Changes of one kind to one key keep it by joining the key's queue in that
//! order, where they share a write with those of other clients too. Any other group runs at one moment.
//! That is only for speed, so it never takes locks: after a conflict its halves run in turn.

use std::task::Poll;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use unskew_base::{Error, ErrorKind, Result};
use unskew_sets::{OnConflict, SetKey};

use crate::admission;
use crate::atomic::{self, Job};
use crate::commands::{Access, Answer, Command};
use crate::database::Database;
use crate::failure::Failure;
use crate::reply::Reply;
use crate::server::Server;
use crate::watch::Watched;

/// The arguments of a group, and its commands whose reply may be large. All replies are held until the group ends.
const GROUP_ARGUMENTS: usize = 8_192;
const GROUP_LARGE_REPLIES: usize = 32;
/// Fewer commands of a group that has failed run one by one.
const LEAST_PART: usize = 4;

/// How many of the first commands can form a group. A command that passes the bounds, or is not allowed, is left out.
pub fn group(commands: &[Command], is_allowed: impl Fn(&Command) -> bool) -> usize {
    let mut arguments = 0;
    let mut large = 0;
    let fits = |command: &&Command| {
        arguments += command.arguments.len();
        large += command.large_replies();
        arguments <= GROUP_ARGUMENTS
            && large <= GROUP_LARGE_REPLIES
            && command.spec.has_keys()
            && is_allowed(command)
    };
    commands.iter().take_while(fits).count()
}

pub enum GroupOutcome {
    /// In the order of the commands.
    Answers(Vec<Answer>),
    /// Nothing was run. The commands are to run in groups of at most this many.
    Split(usize),
}

impl GroupOutcome {
    fn failed(group: &[Command], error: Error) -> Self {
        let failure = Failure::from(error);
        Self::Answers(group.iter().map(|_| Reply::Error(failure.clone()).into()).collect())
    }
}

pub async fn run(server: &Server, database: usize, group: &[Command]) -> GroupOutcome {
    let writes = group.iter().any(|command| command.spec.writes());
    let in_line =
        shared_access(group).filter(|access| matches!(access, Access::Edit | Access::Add | Access::Remove));
    let gains = if writes { server.sets.changes_keys_together() } else { !server.sets.is_alone() };
    if in_line.is_none() && !gains {
        return GroupOutcome::Split(1);
    }
    let work = match admission::admit(server, database, group) {
        Ok(work) => work,
        Err(refusal) => return GroupOutcome::failed(group, refusal),
    };
    let outcome = match in_line {
        Some(access) => work.run(run_in_line(server, database, group, access)).await,
        None => {
            let jobs: Vec<_> = group.iter().map(|command| Job { database, command }).collect();
            let answers =
                work.run(atomic::run_or(OnConflict::Fail, server, &jobs, &Watched::default())).await;
            answers.map(Option::unwrap_or_default)
        }
    };
    match outcome {
        Ok(answers) => GroupOutcome::Answers(answers),
        Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::Uncertain) => {
            GroupOutcome::failed(group, error)
        }
        // A limit or a conflict, which a part may not meet.
        Err(_) if group.len() >= 2 * LEAST_PART => GroupOutcome::Split(group.len().div_ceil(2)),
        Err(_) => GroupOutcome::Split(1),
    }
}

/// What all the commands do, if they do the same to the same first key.
fn shared_access(group: &[Command]) -> Option<Access> {
    let first = group.first()?;
    let is_alike = |command: &Command| {
        command.spec.access == first.spec.access && command.arguments[1] == first.arguments[1]
    };
    group.iter().all(is_alike).then_some(first.spec.access)
}

async fn run_in_line(
    server: &Server,
    database: usize,
    group: &[Command],
    access: Access,
) -> Result<Vec<Answer>> {
    let database = Database::open(server, database, true).await?;
    let Some(namespace) = database.namespace.as_ref().filter(|_| access != Access::Edit) else {
        return Ok(edit(&database, group).await);
    };
    let key = SetKey::new(namespace, &group[0].arguments[1])?;
    let lists: Vec<_> = group.iter().map(|command| &command.arguments[2..]).collect();
    let counts =
        server.sets.change_each(&key, &lists, access == Access::Add).await.map_err(Error::not_applied)?;
    Ok(counts
        .into_iter()
        .map(|count| Reply::of(count.map(Reply::count).map_err(Into::into)).into())
        .collect())
}

async fn edit(database: &Database<'_>, group: &[Command]) -> Vec<Answer> {
    let mut answers = Vec::with_capacity(group.len());
    let mut waiting = FuturesUnordered::new();
    for (index, command) in group.iter().enumerate() {
        let mut running = database.run(command);
        // The first polls are in order, which is what keeps the edits in order.
        match futures::poll!(&mut running) {
            Poll::Ready(answer) => answers.push((index, answer)),
            Poll::Pending => waiting.push(async move { (index, running.await) }),
        }
    }
    while let Some(answer) = waiting.next().await {
        answers.push(answer);
    }
    answers.sort_unstable_by_key(|(index, _)| *index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
