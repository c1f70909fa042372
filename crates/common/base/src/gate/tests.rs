use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures::stream::{self, FuturesUnordered};
use futures::{FutureExt, StreamExt};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::*;

const QUERY: Duration = Duration::from_millis(10);
const SECOND: Duration = Duration::from_secs(1);

fn gate() -> Arc<Gate> {
    Arc::default()
}

fn flow(class: Class, namespace: &str, key: u64) -> Flow<'_> {
    Flow { class, namespace, key }
}

async fn query(gate: &Arc<Gate>, cost: usize) -> Result<()> {
    gate.query(cost, async { sleep(QUERY).await }).await
}

/// Keeps so many queries wanted until it is dropped, and counts those that end.
fn hog(tasks: &mut JoinSet<()>, gate: &Arc<Gate>, flow: Flow, at_once: usize) -> Arc<AtomicUsize> {
    let served = Arc::new(AtomicUsize::new(0));
    let count = served.clone();
    let work = gate.work(flow);
    let gate = gate.clone();
    tasks.spawn(work.run(async move {
        let one = async |()| {
            query(&gate, 4).await.unwrap();
            count.fetch_add(1, Relaxed);
        };
        stream::repeat(()).for_each_concurrent(at_once, one).await;
    }));
    served
}

async fn time(gate: &Arc<Gate>, flow: Flow<'_>) -> Duration {
    let began = Instant::now();
    gate.admit(flow, 0, None).unwrap().run(query(gate, 1)).await.unwrap();
    began.elapsed()
}

#[tokio::test(start_paused = true)]
async fn beside_a_hog_of_any_class_no_other_key_waits() {
    for class in Class::ALL {
        let gate = gate();
        let mut tasks = JoinSet::new();
        hog(&mut tasks, &gate, flow(class, "a", 0), 1_000);
        sleep(QUERY * 5 / 2).await;
        for other in Class::ALL {
            for neighbour in [flow(other, "a", 1), flow(other, "b", 0)] {
                assert_eq!(time(&gate, neighbour).await, QUERY, "{neighbour:?} beside {class:?}");
            }
        }
        tasks.shutdown().await;
        assert_eq!(gate.loads(), BTreeMap::new());
    }
}

#[tokio::test(start_paused = true)]
async fn classes_share_by_weight_and_namespaces_equally_whatever_their_keys() {
    let gate = gate();
    let mut tasks = JoinSet::new();
    let mut hogs = |class, namespace, keys| -> Vec<_> {
        (0..keys)
            .map(|key| hog(&mut tasks, &gate, flow(class, namespace, key), 500 / keys as usize))
            .collect()
    };
    let all = [
        hogs(Class::Write, "a", 250),
        hogs(Class::Write, "b", 4),
        hogs(Class::LargeRead, "a", 50),
        hogs(Class::LargeRead, "b", 4),
    ];
    sleep(SECOND).await;
    assert_eq!(time(&gate, Flow::of(Class::Reserved)).await, QUERY);
    assert!(time(&gate, flow(Class::Write, "c", 0)).await <= 2 * QUERY);
    let [many, few, large, _] =
        all.each_ref().map(|hogs| hogs.iter().map(|count| count.load(Relaxed)).sum::<usize>() as f64);
    assert!(
        (0.9..1.1).contains(&(many / few)) && (1.7..2.3).contains(&(many / large)),
        "{many} {few} {large}"
    );
    assert!(all[0].iter().all(|count| count.load(Relaxed) >= 10), "a key starves");
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_is_not_read_holds_nothing_even_from_its_own_key() {
    let gate = gate();
    let work = async {
        let mut ahead: FuturesUnordered<_> = (0..20).map(|_| query(&gate, 64)).collect();
        ahead.next().await.unwrap().unwrap();
        let began = Instant::now();
        query(&gate, 1).await.unwrap();
        assert!(began.elapsed() < SECOND);
        sleep(SECOND).await;
        assert!(time(&gate, flow(Class::LargeRead, "a", 0)).await < 2 * QUERY);
        assert_eq!(ahead.filter(|done| std::future::ready(done.is_ok())).count().await, 19);
    };
    gate.admit(flow(Class::LargeRead, "a", 0), 0, None).unwrap().run(work).await;
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_served_and_a_lasting_excess_is_refused_at_once_and_at_full_throughput() {
    // The capacity is about 1,300 queries a second.
    let offer = async |each_milli: u64, millis: u64, keys: u64| {
        let gate = gate();
        gate.set_capacity(16);
        let mut requests = JoinSet::new();
        for number in 0..each_milli * millis {
            if let Ok(work) = gate.admit(flow(Class::SmallRead, "a", number % keys), 0, None) {
                let gate = gate.clone();
                let began = Instant::now();
                requests
                    .spawn(work.run(async move { query(&gate, 1).await.map(|()| began.elapsed()).unwrap() }));
            }
            if number % each_milli == 0 {
                sleep(Duration::from_millis(1)).await;
            }
        }
        assert!(time(&gate, flow(Class::SmallRead, "b", 0)).await <= 2 * QUERY);
        let served = requests.join_all().await;
        let refused = gate.loads().values().map(|load| load.refused).sum::<u64>();
        assert_eq!(served.len() as u64 + refused, each_milli * millis);
        (served.len(), served.into_iter().max().unwrap())
    };
    assert_eq!(offer(1_000, 10, u64::MAX).await.0, 10_000);
    for keys in [1, 50, u64::MAX] {
        let (served, longest) = offer(10, 8_000, keys).await;
        assert!((8_500..14_000).contains(&served) && longest < 4 * SECOND, "{served} {longest:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn once_a_request_was_refused_the_queue_stays_short_until_the_excess_is_over() {
    let gate = gate();
    gate.set_capacity(16);
    let busy = flow(Class::Write, "a", 0);
    let mut requests = JoinSet::new();
    for _ in 0..5_000 {
        for work in (0..10).filter_map(|_| gate.admit(busy, 0, None).ok()) {
            let gate = gate.clone();
            requests.spawn(work.run(async move { query(&gate, 1).await.unwrap() }));
        }
        sleep(Duration::from_millis(1)).await;
        let quiet = flow(Class::Write, "b", 0);
        assert!(gate.screen(quiet, 1 << 20).is_ok());
        assert_eq!(gate.screen(busy, 0).is_ok(), gate.admit(busy, 0, None).is_ok());
    }
    let began = Instant::now();
    while requests.join_next().await.is_some() {}
    assert!(began.elapsed() < SECOND / 2, "{:?}", began.elapsed());
    assert!(gate.screen(busy, 0).is_ok() && gate.loads().values().all(|load| load.requests == 0));
}

#[tokio::test(start_paused = true)]
async fn a_query_is_dropped_at_its_deadline_unless_its_request_has_begun_to_write() {
    let gate = gate();
    for (class, goes_on) in [(Class::SmallRead, false), (Class::Write, true)] {
        let work = gate.admit(flow(class, "a", 0), 0, Some(Instant::now() + QUERY / 2)).unwrap();
        work.clone().run(query(&gate, 1)).await.unwrap();
        assert_eq!(work.run(query(&gate, 1)).await.is_ok(), goes_on);
    }
    let read = || gate.admit(flow(Class::LargeRead, "a", 0), 0, Some(Instant::now() + QUERY / 2)).unwrap();
    assert!(read().run(Work::until_deadline(sleep(QUERY))).await.is_err());
    let locking = read();
    locking.begin_to_write();
    assert!(locking.run(Work::until_deadline(sleep(QUERY))).await.is_ok());
    gate.set_capacity(0);
    let work = gate.admit(flow(Class::Write, "a", 0), 0, Some(Instant::now() + SECOND)).unwrap();
    assert!(work.run(query(&gate, 1)).await.unwrap_err().message.contains("deadline"));
    assert_eq!(gate.loads(), BTreeMap::new());
}

#[tokio::test]
async fn a_key_and_then_its_namespace_run_out_of_memory_while_others_have_room() {
    let gate = gate();
    let admit = |namespace, key| gate.admit(flow(Class::Write, namespace, key), 1 << 20, None);
    let one_key: Vec<_> = std::iter::from_fn(|| admit("a", 0).ok()).collect();
    assert!(admit("a", 0).err().unwrap().message.contains("this key"));
    let more_keys: Vec<_> = (1..).map_while(|key| admit("a", key).ok()).collect();
    assert!(admit("a", 999).err().unwrap().message.contains(r#"namespace "a""#));
    assert_eq!((one_key.len(), more_keys.len()), (96, 31));

    let mut page = admit("b", 0).unwrap().reservation();
    assert!(page.try_grow(4 << 20) && !page.try_grow(MEMORY));
    let answer = page.attach(bytes::Bytes::from_static(b"answer")).slice(1..);
    drop((one_key, more_keys));
    assert_eq!(gate.loads().values().map(|load| load.bytes).sum::<usize>(), 4 << 20);
    drop(answer);
    assert!(gate.admit(flow(Class::LargeRead, "a", 0), usize::MAX, None).is_ok());
}

#[tokio::test(start_paused = true)]
async fn work_that_outlives_its_caller_keeps_its_bytes() {
    let gate = gate();
    let tasks = crate::Tasks::default();
    let own = gate.clone();
    let change = tasks.finish(async move { query(&own, 1).await });
    let work = gate.admit(flow(Class::Write, "a", 0), 1 << 20, None).unwrap();
    assert!(work.run(change).now_or_never().is_none());
    sleep(QUERY / 2).await;
    let load = gate.loads()[&(Class::Write, "a".into())];
    assert!(load.running == 1 && load.bytes > 1 << 20, "{load:?}");
    sleep(QUERY).await;
    assert_eq!(gate.loads(), BTreeMap::new());
}

#[test]
fn an_answer_is_kept_in_a_full_share_and_the_reserve_has_memory_when_none_is_left() {
    let gate = Arc::<Gate>::default();
    let mut held = gate.work(Flow::of(Class::LargeRead)).reservation();
    while held.try_grow(1 << 20) {}
    let share = held.bytes();
    while held.keep(1 << 20).is_ok() {}
    assert!((share + 1..share * 3 / 2).contains(&held.bytes()), "{share} and {}", held.bytes());
    held.resize(MEMORY);
    assert!(gate.admit(Flow::of(Class::SmallRead), 0, None).is_err());
    assert!(gate.admit(Flow::of(Class::Reserved), 0, None).is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_reservation_within_a_part_leaves_room_for_new_requests() {
    let gate = Arc::<Gate>::default();
    let flow = Flow::of(Class::LargeRead);
    let mut ahead = gate.work(flow).reservation().within_one_in(4);
    while ahead.try_grow(1 << 20) {}
    assert_eq!(ahead.bytes() >> 20, 22);
    assert!(gate.admit(flow, 16 << 20, None).is_ok());
}

#[test]
fn the_operators_capacity_outlasts_the_engines() {
    let gate = gate();
    gate.set_default_capacity(1_024);
    assert_eq!(gate.state.lock().shares.capacity, 1_024);
    gate.set_capacity(64);
    gate.set_default_capacity(1_536);
    assert_eq!(gate.state.lock().shares.capacity, 64);
}

#[test]
fn a_small_buffer_has_room_when_larger_ones_have_filled_their_shares() {
    for sizes in [[LARGE_BUFFER, 2 << 20, MEDIUM_BUFFER], [16 << 20, LARGE_BUFFER, MEDIUM_BUFFER]] {
        let gate = Arc::<Gate>::default();
        let fill =
            |bytes| (0..).map_while(|connection| gate.buffer(connection, bytes).ok()).collect::<Vec<_>>();
        let _stalled = sizes.map(fill);
        assert!(gate.buffer(u64::MAX, MEDIUM_BUFFER - 1).is_ok());
    }
}
