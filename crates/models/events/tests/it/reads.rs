//! Pages, tokens, bounds and the directory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use unskew_events::{Deletion, ReadRequest, Selection, SettingsPatch, WriteOptions, limits};
use unskew_store::testing::{Kind, Verdict};

use crate::world::{DAY, SECOND, World, at, batch, key, numbered};

on_every_store!(
    any_window_matches_a_plain_list_before_and_after_a_split,
    only_series_with_a_live_event_are_listed
);

async fn any_window_matches_a_plain_list_before_and_after_a_split(world: World) {
    let node =
        world.start(SettingsPatch { bucket: Some(100 * SECOND), lanes: Some(3), ..Default::default() }).await;
    let mut rng = fastrand::Rng::with_seed(3);
    let second = |rng: &mut fastrand::Rng| [rng.i64(-20..20), rng.i64(150..230), 7][rng.usize(..3)];
    let mut all: Vec<_> =
        (0..600).map(|n| at(&format!("{}é{n}", rng.u8(..)), second(&mut rng), "v")).collect();
    node.write(&all).await;
    all.sort();
    for split in [false, true] {
        if split {
            node.control(unskew_events::Action::Start).await;
            while node.cost().await.0 > 0 {
                world.env.sleep(Duration::from_millis(200)).await;
            }
        }
        for _ in 0..40 {
            let a = rng.usize(..all.len());
            let b = rng.usize(..all.len());
            let low = &all[a.min(b)];
            let high = &all[a.max(b)];
            let mut selection = node.selection();
            selection.start = rng.bool().then_some(low.0);
            selection.end = rng.bool().then_some(high.0);
            selection.after = rng.bool().then(|| key(low));
            selection.before = rng.bool().then(|| key(high));
            let mut expected = all.clone();
            expected.retain(|event| {
                selection.start.is_none_or(|start| event.0 >= start)
                    && selection.end.is_none_or(|end| event.0 < end)
                    && selection.after.as_ref().is_none_or(|after| key(event) > *after)
                    && selection.before.as_ref().is_none_or(|before| key(event) < *before)
            });
            let oldest_first = rng.bool();
            let limit = if rng.bool() { rng.u64(1..200) } else { 0 };
            if !oldest_first {
                expected.reverse();
            }
            expected.truncate(if limit == 0 { usize::MAX } else { limit as usize });
            let request = ReadRequest { selection, oldest_first, page_size: rng.usize(20..300), limit };
            let pages: Vec<_> = node.pages(request.clone()).await.into_iter().map(|page| page.0).collect();
            assert_eq!(pages.concat(), expected, "{request:?}");
            assert_eq!(pages.len(), expected.len().div_ceil(request.page_size).max(1), "{request:?}");
            assert_eq!(node.scan_packed(request.clone()).await, expected, "{request:?}");
        }
    }
}

async fn only_series_with_a_live_event_are_listed(world: World) {
    let node = world.start(SettingsPatch::default()).await;
    let mut live: Vec<_> = (0..7).map(|n| format!("series {n}")).collect();
    for series in live.iter().map(String::as_str).chain(["emptied"]) {
        node.events
            .write(&node.namespace, batch(series, &[at("a", 1, "")]), WriteOptions::default())
            .await
            .unwrap();
    }
    for series in ["emptied", "never written"] {
        node.events.delete(&node.namespace, series, Deletion::All).await.unwrap();
    }
    let mut listed = Vec::new();
    let mut token = String::new();
    loop {
        let page = node.events.list_series(&node.namespace, 2, &token).await.unwrap();
        listed.extend(page.series.iter().map(ToString::to_string));
        token = page.next_page_token;
        if token.is_empty() {
            break;
        }
    }
    listed.sort();
    live.sort();
    assert_eq!(listed, live);
}

#[tokio::test(start_paused = true)]
async fn ties_are_paged_once_each_across_a_split() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    let other = world.node().await;
    let all: Vec<_> = ["a", "b", "c", "d", "e"].map(|id| at(id, 1, "")).into();
    node.write(&all).await;
    let mut request = ReadRequest { page_size: 2, ..node.request() };
    let (first, end) = node.page(&request).await.unwrap();
    node.split_now().await;
    request.selection.page_token = end.next_page_token;
    let rest = other.pages(request).await;
    assert_eq!([&first[..], &rest[0].0, &rest[1].0], [&all[..2], &all[2..4], &all[4..]]);
    assert_eq!((rest.len(), rest[0].1.stats.blocks), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn empty_pages_are_not_the_end_for_readers_or_the_splitter() {
    let world = World::simulated().await;
    let reads = Arc::new(AtomicU32::new(0));
    let node = world
        .hooked(move |call| {
            let is_data = call.kind == Kind::Read && !call.table_name().starts_with("unskew");
            let turn = if is_data { reads.fetch_add(1, Ordering::Relaxed) % 3 } else { 3 };
            async move {
                [Verdict::EmptyPage, Verdict::EmptyPage, Verdict::Shorten(7), Verdict::Pass]
                    .into_iter()
                    .nth(turn as usize)
                    .unwrap()
            }
        })
        .await;
    node.create(SettingsPatch::default()).await;
    node.write(&numbered(60)).await;
    node.expect(&numbered(60)).await;
    assert_eq!(node.split_now().await.published.unwrap().events(), 60);
    node.expect(&numbered(60)).await;
}

#[tokio::test(start_paused = true)]
async fn empty_buckets_are_neither_the_end_nor_walked() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch { bucket: Some(10 * SECOND), ..Default::default() }).await;
    node.write(&[at("a", 5, ""), at("b", 205, "")]).await;
    let five_years = Selection { start: Some(-900 * DAY), end: Some(925 * DAY), ..node.selection() };
    let (events, end) = node.page(&ReadRequest { selection: five_years, ..node.request() }).await.unwrap();
    assert_eq!((events, end.stats.queries), (vec![at("a", 5, ""), at("b", 205, "")], 3));
}

#[tokio::test(start_paused = true)]
async fn a_window_late_in_a_slice_skips_the_buckets_before_it() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch { bucket: Some(SECOND), ..Default::default() }).await;
    let all = numbered(3_000);
    node.write(&all).await;
    let late = Selection { start: Some(2_990 * SECOND + 1), end: Some(2_993 * SECOND), ..node.selection() };
    let (events, end) = node.page(&ReadRequest { selection: late, ..node.request() }).await.unwrap();
    assert_eq!((&events[..], end.stats.queries), (&all[2_991..2_993], 5));
}

#[tokio::test(start_paused = true)]
async fn buckets_and_lanes_are_fetched_in_parallel() {
    let world = World::simulated().await;
    let writer =
        world.start(SettingsPatch { bucket: Some(10 * SECOND), lanes: Some(4), ..Default::default() }).await;
    writer.write(&numbered(1_000)).await;
    let node = world.hooked(|call| slow(call.table_name().starts_with("events"), 10)).await;
    let began = world.env.instant();
    assert_eq!(node.all().await, numbered(1_000));
    assert!(began.elapsed() <= Duration::from_millis(120), "400 queries of 10 ms took {:?}", began.elapsed());
}

async fn slow(is_slow: bool, milliseconds: u64) -> Verdict {
    if is_slow {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
    Verdict::Pass
}

#[tokio::test(start_paused = true)]
async fn pages_and_queries_are_bounded_in_bytes() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    let all: Vec<_> = (0..30).map(|n| at("a", n, &"x".repeat(if n < 5 { 1 } else { 900_000 }))).collect();
    node.write(&all).await;
    let pages = node.pages(node.request()).await;
    for (events, end) in &pages {
        assert!(
            events.iter().map(|event| event.2.len()).sum::<usize>()
                < limits::PAGE_BYTES + limits::EVENT_BYTES
        );
        assert!(end.stats.rows <= 20, "{end:?}");
    }
    assert_eq!(pages.into_iter().flat_map(|page| page.0).collect::<Vec<_>>(), all);
}

#[tokio::test(start_paused = true)]
async fn a_partial_page_is_a_prefix_and_its_token_always_advances() {
    let world = World::simulated().await;
    let writer = world
        .start(SettingsPatch { bucket: Some(5 * SECOND), time_budget: Some(25_000), ..Default::default() })
        .await;
    writer.write(&numbered(400)).await;
    let node = world.hooked(|call| slow(call.table_name().starts_with("events"), 10)).await;

    let began = world.env.instant();
    let (events, end) = node.page(&node.request()).await.unwrap();
    assert!(
        end.partial && began.elapsed() <= Duration::from_millis(26),
        "{end:?} after {:?}",
        began.elapsed()
    );
    assert_eq!(events, numbered(events.len() as i64));

    let hurried = Selection { time_budget: Some(Duration::from_micros(1)), ..node.selection() };
    let pages = node.pages(ReadRequest { selection: hurried, ..node.request() }).await;
    assert!(
        pages.iter().all(|(events, end)| !events.is_empty() && end.partial != end.next_page_token.is_empty())
    );
    assert_eq!(pages.into_iter().flat_map(|page| page.0).collect::<Vec<_>>(), numbered(400));
}

#[tokio::test(start_paused = true)]
async fn a_token_is_refused_by_every_other_query() {
    let world = World::simulated().await;
    let node = world.start(SettingsPatch::default()).await;
    node.write(&numbered(3)).await;
    let mut request = ReadRequest { page_size: 1, ..node.request() };
    request.selection.page_token = node.page(&request).await.unwrap().1.next_page_token;
    let changes: [fn(&mut ReadRequest); 4] = [
        |request| request.oldest_first = false,
        |request| request.selection.series = "other".into(),
        |request| request.selection.end = Some(DAY),
        |request| request.selection.filter = Some(crate::search::equals("1")),
    ];
    for change in changes {
        let mut other = request.clone();
        change(&mut other);
        assert!(
            node.page(&other).await.unwrap_err().message.starts_with("pageToken: belongs to another query")
        );
    }
    assert_eq!(node.read(ReadRequest { page_size: 9, ..request }).await, numbered(3)[1..]);
}
