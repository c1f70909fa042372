use super::*;
use crate::wire::{Batch, BatchStatement, Statement};

fn name(room: &str) -> PartitionName {
    PartitionName { keyspace: "a".into(), table: "m".into(), key: vec![room.into()] }
}

#[tokio::test]
async fn no_request_for_a_blocked_partition_reaches_the_database_even_just_after_a_restart() {
    let mut site = Site::with(|config| config.is_on = false).await;
    let id = site.proxy.client().await.prepare(BY_ROOM).await;
    site.protection.blocks().block(name("lobby")).unwrap();
    let part = |text| BatchStatement { statement: Statement::Text(text), values: Values::default() };
    let statements = vec![part("DELETE FROM b.m WHERE room = 'hall'"), part(WRITE)];
    let requests = [
        query(LOBBY),
        query(WRITE),
        query("SELECT * FROM a.m WHERE room IN ('hall', 'lobby')"),
        query(r#"INSERT INTO a.m JSON '{"room": "lobby"}'"#),
        execute(&id, "lobby"),
        Request::Batch(Batch { kind: 0, statements, parameters: Parameters::default() }).encode(Version::V4),
    ];
    for request in &requests {
        site.restart().await;
        assert_eq!(code_of(&site.proxy.client().await.ask(request.clone()).await), Some(code::INVALID));
    }
    assert!(site.is_quiet().await);

    let mut client = site.proxy.client().await;
    site.served(&mut client, execute(&id, "hall")).await;
    site.served(&mut client, query("DELETE FROM a.m WHERE room = 'hall'")).await;
    site.served(&mut client, query("SELECT * FROM b.m WHERE room = 'lobby'")).await;
    assert_eq!([0; 2].map(|_| site.protection.blocks().unblock(&name("lobby")).unwrap()), [true, false]);
    site.restart().await;
    let mut client = site.proxy.client().await;
    for request in requests {
        site.served(&mut client, request).await;
    }
}

#[tokio::test]
async fn a_request_that_may_be_blocked_is_not_sent_unseen() {
    let mut site = Site::new().await;
    let id = site.proxy.client().await.prepare(BY_ROOM).await;
    site.protection.blocks().block(name("lobby")).unwrap();
    site.refusals.tables.store(true, Relaxed);
    site.refusals.statements.store(true, Relaxed);
    site.restart().await;
    let mut client = site.proxy.client().await;
    assert_eq!(code_of(&client.query(WRITE).await), Some(code::OVERLOADED));
    assert_eq!(code_of(&client.ask(execute(&id, "lobby")).await), Some(code::UNPREPARED));
    site.served(&mut client, query("DELETE FROM b.m WHERE room = 'lobby'")).await;
}

#[tokio::test]
async fn a_write_is_sent_at_once_or_not_at_all() {
    const OTHER: &str = "DELETE FROM a.m WHERE room = 'hall'";
    let mut site = Site::new().await;
    let mut client = site.proxy.client().await;
    site.protection.read_tables_of([&name("lobby")]).await;
    site.protection.blocks().block(name("lobby")).unwrap();
    site.served(&mut client, query(OTHER)).await;
    let id = client.prepare("DELETE FROM a.m WHERE room = ?").await;

    site.restart().await;
    let mut client = site.proxy.client().await;
    site.served(&mut client, query(OTHER)).await;
    assert_eq!(code_of(&client.ask(execute(&id, "hall")).await), Some(code::UNPREPARED));
    site.served(&mut client, execute(&id, "hall")).await;

    site.change_table(&mut client, "UPDATED").await;
    site.served(&mut client, query(OTHER)).await;

    site.protection.statements.forget(|_| true, |_| false);
    assert_eq!(code_of(&client.query(OTHER).await), Some(code::OVERLOADED));
    site.served(&mut client, query(OTHER)).await;
}

#[tokio::test]
async fn a_block_reaches_the_reads_that_already_wait() {
    let mut site = Site::narrow().await;
    let mut client = site.client().await;
    let mut plugger = site.client().await;
    let plug = site.plug(&mut plugger, "a").await;
    client.send_query(1, LOBBY).await;
    client.send_query(2, &format!("{LOBBY} AND id < now()")).await;
    site.until_held(2).await;
    site.protection.blocks().block(name("lobby")).unwrap();
    plug.answer(plug.echo());
    for _ in 0..2 {
        assert_eq!(code_of(&client.receive().await), Some(code::INVALID));
    }
}

#[tokio::test]
async fn the_later_change_wins_whatever_the_clocks_say() {
    let sites = [Site::new().await, Site::new().await];
    let [ahead, behind] = sites.each_ref().map(|site| site.protection.blocks());
    sites[0].protection.env.shift_clock(3_600_000_000);
    ahead.block(name("lobby")).unwrap();
    let stale = ahead.records();
    behind.merge(stale.clone()).unwrap();
    assert!(behind.unblock(&name("lobby")).unwrap());
    behind.merge(stale).unwrap();
    ahead.merge(behind.records()).unwrap();
    assert_eq!([ahead.count(), behind.count()], [0, 0]);
}

#[tokio::test]
async fn a_block_that_cannot_be_kept_is_refused_and_so_is_a_file_that_cannot_be_read() {
    let mut site = Site::new().await;
    site.client().await;
    let blocks = site.protection.blocks();
    let refusal = |name| blocks.block(name).err().unwrap().message;
    assert!(refusal(PartitionName { key: vec!["a".into(); 2], ..name("") }).contains("each of (room)"));
    assert!(refusal(name(&"x".repeat(5_000))).contains("4096"));
    let record = |number: i64| BlockRecord {
        name: name(&number.to_string()),
        changed: number,
        is_lifted: number >= 1_000,
    };
    blocks.merge((0..4_000).map(record).collect()).unwrap();
    assert!(refusal(name("one more")).contains("limit of 1000") && blocks.records().len() == 3_000);

    let config = &site.protection.config;
    for (text, cause) in [("{", "is damaged"), (r#"{"version": 2}"#, "format version 2")] {
        std::fs::write(&config.blocks_file, text).unwrap();
        assert!(Protection::new(config.clone(), Env::system()).err().unwrap().message.contains(cause));
    }
    std::fs::remove_dir_all(site.folder.path()).unwrap();
    assert!(blocks.unblock(&name("0")).unwrap_err().message.contains("cannot be written"));
    assert_eq!(blocks.count(), 1_000);
}
