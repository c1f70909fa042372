//! Two servers on one keyspace: a change acknowledged by one is in the next read of the other.

use std::cell::Cell;
use std::time::Duration;

use futures::future::join_all;
use rustix::process::Signal;
use unskew_base::Env;
use unskew_client::time::timestamp;
use unskew_client::v1::{ReadRequest, SplitState};
use unskew_client::{Client, Encoding};

use crate::support::{Content, Key, Model, Seen, Site, content, eventually};

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_late_write_an_edit_and_a_delete_are_read_through_the_other_server() {
    let site = Site::shared().await;
    let (one, other) = tokio::join!(site.serve(), site.serve());
    let namespace = one.create("--split-threshold 1MiB");
    let mut model = Model::load(&one.client, &namespace, 9_000, 0..864_000_000_000).await;
    model.check(&one.client).await;
    other.published(&namespace).await;
    model.check_blocks(&one.client).await;
    model.check_blocks(&other.client).await;

    model.write(&one.client, &[((model.key(100).0 + 1, "late".into()), content(1))]).await.unwrap();
    assert!(model.check(&other.client).await > 0);
    model.write(&other.client, &[(model.key(3_000), content(2))]).await.unwrap();
    assert!(model.check(&one.client).await > 0);
    model.delete(&one.client, &model.key(6_000)).await.unwrap();
    assert!(model.check(&other.client).await > 0);
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_splitter_killed_while_waiting_loses_no_change() {
    kill_the_splitter(SplitState::Waiting).await;
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_splitter_killed_while_splitting_loses_no_change() {
    kill_the_splitter(SplitState::Splitting).await;
}

#[tokio::test]
#[ignore = "needs Cassandra"]
async fn a_splitter_killed_while_validating_loses_no_change() {
    kill_the_splitter(SplitState::Validating).await;
}

const EVENTS: usize = 12_000;
const WRITERS: usize = 2;

async fn kill_the_splitter(phase: SplitState) {
    let site = Site::shared().await;
    let splitter = site.serve_at_duty("0.03").await;
    // One bucket from 1970 to 2069 is live, and no test crosses its end.
    let namespace =
        splitter.create("--slice 36500d --bucket 36500d --split-live-lag 1s --split-threshold 1GiB");
    let mut model = Model::load(&splitter.client, &namespace, EVENTS as i64, 0..Env::system().now()).await;

    // Frozen while the split is claimed, the second server cannot become the splitter.
    let survivor = site.serve().await;
    survivor.signal(Signal::STOP);
    splitter.run(&format!("splits start {namespace} wide")).text();
    splitter.catch_phase(&namespace, SplitState::Waiting).await;
    survivor.signal(Signal::CONT);

    let traffic = Traffic::new([&splitter.client, &survivor.client]);
    let story = async {
        traffic.await_changes(4).await;
        splitter.catch_phase(&namespace, phase).await;
        traffic.killed.set(true);
        splitter.signal(Signal::KILL);
        assert_eq!(survivor.split(&namespace, |_| true).await.published, None);
        survivor.published(&namespace).await;
        eventually("a read of blocks", async || traffic.read_blocks.get().then_some(())).await;
        traffic.await_changes(20).await;
        traffic.done.set(true);
    };
    let (shares, ()) = tokio::join!(join_all((0..WRITERS).map(|writer| traffic.run(writer, &model))), story);

    model.events = shares.into_iter().flat_map(|share| share.events).collect();
    model.check_blocks(&survivor.client).await;
    model.check_blocks(&site.serve().await.client).await;
    survivor.run(&format!("verify {namespace}")).prints("no faults");
}

/// Steady changes through both servers, each read back at once through the other.
struct Traffic<'a> {
    /// The first is the one that gets killed.
    clients: [&'a Client; 2],
    changes: Cell<usize>,
    killed: Cell<bool>,
    read_blocks: Cell<bool>,
    done: Cell<bool>,
}

impl<'a> Traffic<'a> {
    fn new(clients: [&'a Client; 2]) -> Self {
        let (changes, killed, read_blocks, done) = Default::default();
        Self { clients, changes, killed, read_blocks, done }
    }

    async fn await_changes(&self, more: usize) {
        let target = self.changes.get() + more;
        eventually("changes", async || (self.changes.get() >= target).then_some(())).await;
    }

    /// Changes and checks the events whose id leaves the remainder `writer`, and returns what they should be.
    async fn run(&self, writer: usize, loaded: &Model) -> Model {
        let owns = |key: &Key| key.1.parse::<usize>().unwrap() % WRITERS == writer;
        let mut model = loaded.clone();
        model.events.retain(|key, _| owns(key));
        let old_keys: Vec<_> = model.events.keys().cloned().collect();
        for step in (0..).take_while(|_| !self.done.get()) {
            // Changes sweep slowly through the older half, so each phase meets untouched ranges and some stay so.
            let old = old_keys[step * 5 % (old_keys.len() / 2)].clone();
            let new_id = (EVENTS + step * WRITERS + writer).to_string();
            let (key, value) = match step / 2 % 4 {
                0 => ((Env::system().now(), new_id), Some(content(step as u64))),
                1 => ((old.0 + 1, new_id), Some(content(step as u64))),
                2 => (old, Some(content((EVENTS + step) as u64))),
                _ => (old, None),
            };
            self.either(step, async |client| change(&mut model, client, &key, &value).await).await;
            self.changes.set(self.changes.get() + 1);

            let times = if step % 25 == 24 { 0..i64::MAX >> 6 } else { key.0..key.0 + 1 };
            let request = ReadRequest {
                start: Some(timestamp(times.start)),
                end: Some(timestamp(times.end)),
                ..model.request()
            };
            let mut seen = self
                .either(step + 1, async |client| Seen::scan(client, request.clone(), Encoding::Packed).await)
                .await;
            self.read_blocks.set(self.read_blocks.get() || seen.blocks > 0);
            seen.events.retain(|(key, _)| owns(key));
            let expected = model.events.range((times.start, String::new())..(times.end, String::new()));
            seen.assert_is(expected, &format!("writer {writer}, step {step}"));
            tokio::time::sleep(Duration::from_millis(30)).await;
        }
        model
    }

    /// Calls the server whose turn it is. Only the killed one may fail, and then the other is asked.
    async fn either<T>(
        &self,
        turn: usize,
        mut call: impl AsyncFnMut(&Client) -> unskew_client::Result<T>,
    ) -> T {
        if turn.is_multiple_of(2) && !self.killed.get() {
            match call(self.clients[0]).await {
                Ok(answer) => return answer,
                Err(error) => assert!(self.killed.get(), "{error}"),
            }
        }
        match call(self.clients[1]).await {
            // It was relaying a scan from the killed one.
            Err(error) if self.killed.get() && error.message().contains("the owner's stream broke off") => {
                call(self.clients[1]).await.unwrap()
            }
            outcome => outcome.unwrap(),
        }
    }
}

async fn change(
    model: &mut Model,
    client: &Client,
    key: &Key,
    value: &Option<Content>,
) -> unskew_client::Result<()> {
    match value {
        Some(content) => model.write(client, &[(key.clone(), content.clone())]).await,
        None => model.delete(client, key).await,
    }
}
