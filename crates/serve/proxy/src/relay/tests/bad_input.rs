//! Bad input gets a protocol error, and costs only its own connection.

use super::*;

fn frame(first: u8, flags: u8, stream: i16, opcode: u8, length: u32, body: &[u8]) -> Vec<u8> {
    [&[first, flags][..], &stream.to_be_bytes(), &[opcode], &length.to_be_bytes(), body].concat()
}

#[tokio::test]
async fn a_bad_frame_gets_a_protocol_error_and_a_close() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let mut neighbour = proxy.client().await;
    let v4 = Version::V4;
    for (version, compression, bytes, problem) in [
        (v4, None, frame(4, 0, 1, 7, (16 << 20) + 1, b""), "too large"),
        (v4, None, frame(4, 0, 1, 7, u32::MAX, b""), "too large"),
        (v4, Some("lz4"), frame(4, 1, 1, 7, 6, b"\x7f\xff\xff\xff\x10x"), "too large once decompressed"),
        (v4, Some("snappy"), frame(4, 1, 1, 7, 6, b"\xff\xff\xff\xff\x07x"), "too large once decompressed"),
        (v4, Some("lz4"), frame(4, 1, 1, 7, 6, b"\0\0\0\x09\x10x"), "cannot be decompressed"),
        (v4, Some("lz4"), frame(4, 1, 1, 7, 0, b""), "cannot be decompressed"),
        (v4, None, frame(4, 1, 1, 7, 0, b""), "No compression"),
        (v4, None, frame(0x84, 0, 1, 7, 0, b""), "wrong direction"),
        (v4, None, frame(4, 0, 1, 8, 0, b""), "no request"),
        (v4, None, frame(4, 0, -1, 5, 0, b""), "no request"),
        (v4, None, frame(5, 0, 1, 5, 0, b""), "Invalid message version"),
        (v4, None, b"GET / HTTP/1.1\r\n\r\n".to_vec(), "Invalid message version"),
        (Version::V5, None, frame(5, 0, 1, 5, 0, b""), "checksum"),
    ] {
        let mut client = Client::start(proxy.address, version, compression).await;
        client.writer.send_raw(&bytes).await.unwrap();
        let answer = client.receive().await;
        let (code, message) = error_of(&answer).unwrap();
        assert!(code == code::PROTOCOL && message.contains(problem), "{problem}: {message}");
        assert_eq!(client.try_receive().await, None);
        assert_eq!(cell_of(&neighbour.query("fine").await), b"fine");
    }
}

#[tokio::test]
async fn a_malformed_body_never_reaches_the_database() {
    let mut database = Database::start().await;
    let proxy = Proxy::before(&database).await;
    let mut client = proxy.client().await;
    for opcode in [Opcode::QUERY, Opcode::PREPARE, Opcode::EXECUTE, Opcode::BATCH] {
        let answer = client.ask(Envelope::new(Version::V4, opcode, vec![0x7f, 0xff, 0xff])).await;
        assert_eq!(code_of(&answer), Some(code::PROTOCOL));
    }
    client.send_query(1, "sound").await;
    assert_eq!(database.next().await.text, "sound");
}

#[tokio::test]
async fn a_client_that_has_not_logged_in_may_send_little() {
    let database = Database::echoing().await;
    database.state.lock().authenticator = Some(PASSWORD_AUTHENTICATOR);
    let proxy = Proxy::before(&database).await;
    let answer = proxy.client().await.log_in("app", &"x".repeat(200_000)).await;
    assert_eq!(error_of(&answer), Some((code::PROTOCOL, "The request is too large")));
}

#[tokio::test]
async fn large_requests_that_never_arrive_do_not_keep_others_out() {
    let database = Database::echoing().await;
    let proxy = Proxy::before(&database).await;
    let mut silent = [proxy.client().await, proxy.client().await];
    for client in &mut silent {
        client.writer.send_raw(&frame(4, 0, 1, 7, 16 << 20, b"")).await.unwrap();
    }
    eventually(async || proxy.relay.request_budget.try_reserve(1).is_none()).await;
    let text = "x".repeat(100_000);
    assert_eq!(cell_of(&proxy.client().await.query(&text).await), text.as_bytes());
}
