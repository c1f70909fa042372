//! The order of the server's system calls: a change is written to the journal, then synced, and only then answered.
//!
//! A kill cannot show this, since the kernel keeps what was written and not synced. The changes are sent one at a time,
//! so each has its own stretch of the trace, from the request to the reply.

use rustix::process::Signal;

use super::changes::{Answer, Change, KINDS, Kind, ServerUnderTest};
use crate::support::eventually;

const ROUNDS: usize = 3;

fn is_journal_write(line: &str) -> bool {
    line.contains("write") && line.contains(".jnl>, ")
}

/// A call that is interrupted by another thread's ends on a later line, which does not name the file.
fn ends_journal_sync(line: &str) -> bool {
    line.contains(" = 0")
        && (line.contains("fdatasync(") && line.contains(".jnl>") || line.contains("fdatasync resumed"))
}

fn is_reply(line: &str) -> bool {
    ["\"HTTP/1.1 200", r#""+OK\r\n""#, r#"":1\r\n""#].iter().any(|reply| line.contains(reply))
}

/// Checks the next change to `name`, and tells whether the journal held nothing unsynced at its reply.
fn check_next<'a>(trace: &mut impl Iterator<Item = &'a str>, name: &str, change: Change) -> bool {
    trace.find(|line| line.contains("recvfrom") && line.contains(name)).expect("the request is in the trace");
    let stretch: Vec<_> = trace.take_while(|line| !is_reply(line)).collect();
    let (synced, unsynced) =
        stretch.split_at(stretch.iter().rposition(|line| ends_journal_sync(line)).unwrap_or(0));
    // The removal of a member or of a follow is stored by its id.
    let is_own_write =
        |line: &&str| is_journal_write(line) && (change == Change::Remove || line.contains(name));
    assert!(synced.iter().any(is_own_write), "{change:?} {name} was answered before a sync: {stretch:#?}");
    !unsynced.iter().any(|line| is_journal_write(line))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_kind_of_change_is_synced_before_its_reply() {
    let folder = tempfile::tempdir().unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    // A sync is made slow, so that a reply which did not wait for it would overtake it.
    let options = "strace -Dfy -s 9000 -e trace=recvfrom,write,writev,sendto,fdatasync -e inject=fdatasync:delay_enter=5000 -o";
    let strace: Vec<_> = options.split(' ').chain(file.path().to_str()).collect();
    let node = ServerUnderTest::create(folder.path(), &strace).await;
    let changes = || KINDS.into_iter().flat_map(|kind| [(kind, Change::Add), (kind, Change::Remove)]);
    let names = |kind: Kind| (0..ROUNDS).map(move |round| format!("the-{kind:?}-{round}"));
    for (kind, change) in changes() {
        names(kind)
            .for_each(|name| assert_eq!(node.caller.change(kind, change, &name), Answer::Acknowledged));
    }
    node.server.end_with(Signal::KILL).await;

    let whole = async || std::fs::read_to_string(&file).ok().filter(|trace| trace.contains("+++ killed"));
    let trace = eventually("the end of the trace", whole).await;
    let mut trace = trace.lines();
    for (kind, change) in changes() {
        let clean = names(kind).filter(|name| check_next(&mut trace, name, change)).count();
        // Work in the background may write at any moment, and that of feeds always does.
        let starts_a_job = matches!(kind, Kind::Post | Kind::Follow);
        assert!(clean > 0 || starts_a_job, "the last write of {change:?} {kind:?} is not synced");
    }
}
