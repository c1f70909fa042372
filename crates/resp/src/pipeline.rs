//! Runs neighbouring commands of one connection together, so that their writes share a disk sync.
//!
//! A group of commands is sorted into waves. The waves run one after another, and the commands of a wave at once. A
//! command goes into the first wave that is after every earlier command on its keys, except that it may join the
//! latest of those if their order cannot matter, or is kept anyway (see [`Access`]). So every reply and the final
//! state are as if the commands had run singly. Only other clients can see different keys change out of order.

use std::task::Poll;

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures::StreamExt;
use futures::stream::FuturesUnordered;

use crate::commands::{Access, Answer, Command, Handler};
use crate::database::Database;

/// The arguments of a group, and its commands whose reply may be large. All replies are held until the group ends.
const GROUP_ARGUMENTS: usize = 8_192;
const GROUP_LARGE_REPLIES: usize = 32;

/// The first commands that can form a group, with their handlers. A command that passes the bounds, or is not
/// allowed, is left out.
pub fn group(commands: &[Command], is_allowed: impl Fn(&Command) -> bool) -> Vec<(Handler, &Command)> {
    let (mut arguments, mut large) = (0, 0);
    let fits = |command: &&Command| {
        arguments += command.arguments.len();
        large += command.large_replies();
        arguments <= GROUP_ARGUMENTS
            && large <= GROUP_LARGE_REPLIES
            && command.spec.has_keys()
            && is_allowed(command)
    };
    commands.iter().take_while(fits).map_while(|command| Some((command.spec.handler()?, command))).collect()
}

/// The answers, in the order of the commands.
pub async fn run(database: &Database<'_>, group: &[(Handler, &Command)]) -> Vec<Answer> {
    let mut answers = Vec::with_capacity(group.len());
    for wave in waves(group) {
        let mut waiting = FuturesUnordered::new();
        for index in wave {
            let (handler, command) = group[index];
            let mut running = handler(database, &command.arguments[1..]);
            // The first polls are in order, which is what keeps the edits of one key in order.
            match futures::poll!(&mut running) {
                Poll::Ready(answer) => answers.push((index, answer)),
                Poll::Pending => waiting.push(async move { (index, running.await) }),
            }
        }
        while let Some(answer) = waiting.next().await {
            answers.push(answer);
        }
    }
    answers.sort_unstable_by_key(|(index, _)| *index);
    answers.into_iter().map(|(_, answer)| answer).collect()
}

/// The latest wave that uses a key.
struct Use<'a> {
    wave: usize,
    access: Access,
    members: HashSet<&'a Bytes>,
}

impl Use<'_> {
    fn first_wave_for(&self, access: Access, members: &[Bytes]) -> usize {
        let joins = access == self.access
            && access != Access::Other
            && !members.iter().any(|member| self.members.contains(member));
        self.wave + usize::from(!joins)
    }
}

fn waves(group: &[(Handler, &Command)]) -> Vec<Vec<usize>> {
    if !group.iter().any(|(_, command)| command.spec.writes()) {
        return vec![(0..group.len()).collect()];
    }
    let (mut waves, mut uses) = (Vec::<Vec<_>>::new(), HashMap::<&Bytes, Use>::default());
    for (index, (_, command)) in group.iter().enumerate() {
        let access = command.spec.access;
        let members =
            if matches!(access, Access::Add | Access::Remove) { &command.arguments[2..] } else { &[] };
        let wave = command
            .keys()
            .filter_map(|key| uses.get(key))
            .map(|last| last.first_wave_for(access, members))
            .max()
            .unwrap_or(0);
        for key in command.keys() {
            let fresh = || Use { wave, access, members: HashSet::default() };
            let last = uses.entry(key).or_insert_with(fresh);
            if last.wave != wave {
                *last = fresh();
            }
            last.members.extend(members);
        }
        waves.resize_with(waves.len().max(wave + 1), Vec::new);
        waves[wave].push(index);
    }
    waves
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waves_of(lines: &str) -> Vec<Vec<usize>> {
        let command = |line: &str| Command::new(crate::inline::split(line.as_bytes()).unwrap()).ok().unwrap();
        waves(&group(&lines.split(',').map(command).collect::<Vec<_>>(), |_| true))
    }

    #[test]
    fn only_what_depends_on_an_earlier_command_waits() {
        assert_eq!(waves_of("set a 1, incr a, set b 1, get a, get c"), [vec![0, 1, 2, 4], vec![3]]);
        assert_eq!(waves_of("sadd a x, sadd a y, sadd a x, srem a z"), [vec![0, 1], vec![2], vec![3]]);
        assert_eq!(waves_of("sadd a x, expire a 9, sadd b x, expire b 9"), [[0, 2], [1, 3]]);
        assert_eq!(
            waves_of("set a 1, mset a 2 b 2, del b, del c, ping, del d"),
            [vec![0, 3], vec![1], vec![2]]
        );
    }
}
