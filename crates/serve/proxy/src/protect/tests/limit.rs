use super::*;

#[tokio::test]
async fn a_partitions_excess_waits_and_is_then_refused_while_its_neighbours_and_its_writes_pass() {
    let mut site = Site::with(|config| config.partition_reads = 2).await;
    let mut crowd = site.client().await;
    let mut other = site.client().await;
    for number in 0..4 {
        crowd.send_query(number as i16, &numbered(number)).await;
    }
    let running = [site.next().await, site.next().await];
    site.until_held(2).await;
    site.served(&mut other, query("SELECT * FROM a.m WHERE room = 'hall'")).await;
    site.served(&mut other, query(WRITE)).await;

    running[0].answer(running[0].echo());
    assert_eq!((crowd.receive().await.stream, site.next().await.text), (0, numbered(2)));
    let refusal = crowd.receive().await;
    assert_eq!((refusal.stream, code_of(&refusal)), (3, Some(code::OVERLOADED)));
    assert!(site.is_quiet().await);
    assert_eq!(site.protection.totals().figures[Measure::Overloaded], 1);
}

#[tokio::test]
async fn more_waiters_than_the_limit_get_an_error_and_never_an_empty_result() {
    for (count, is_identical) in [(2_100, false), (16_400, true)] {
        let mut site = Site::narrow().await;
        let mut client = site.client().await;
        let _plug = site.plug(&mut client, "a").await;
        for number in 0..count {
            let request = query(&numbered(if is_identical { 0 } else { number }));
            client.writer.send(&Envelope { stream: 1_000 + number as i16, ..request }).await.unwrap();
        }
        client.writer.flush().await.unwrap();
        for _ in 0..count {
            assert_eq!(code_of(&client.receive().await), Some(code::OVERLOADED));
        }
        assert_eq!((site.protection.held(), site.received.len()), (0, 0));
    }
}

#[tokio::test]
async fn a_proxy_that_only_watches_holds_nothing() {
    let mut site = Site::with(|config| config.is_on = false).await;
    let mut client = site.client().await;
    let mut running = Vec::new();
    for stream in 0..40 {
        client.send_query(stream, LOBBY).await;
        running.push(site.next().await);
    }
    for received in running {
        received.answer(received.echo());
        client.receive().await;
    }
    assert_eq!(site.top(Measure::Reads), "a:lobby=40");
}
