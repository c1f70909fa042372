//! Known bytes, and fuzzing of all that a client or a database can send.

use futures::FutureExt;
use tokio::io::AsyncReadExt;
use unskew_base::Env;
use unskew_fuzz::{Rng, mutate, pick, seeds};

use super::segment::{SegmentHeader, trailer};
use super::*;
use crate::relay::handshake;
use crate::testing;
use crate::wire::*;

const LARGEST: usize = 1 << 20;

fn write(framing: Framing, envelopes: &[Envelope]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::of_requests(&mut bytes, Budget::new(1 << 30));
    let written = async {
        writer.change_framing(framing).await?;
        for envelope in envelopes {
            writer.send(envelope).await?;
        }
        writer.flush().await
    };
    written.now_or_never().unwrap().unwrap();
    bytes
}

/// The bytes arrive in two reads, of which the first ends at `cut`.
async fn read(framing: Framing, bytes: &[u8], cut: usize) -> (Vec<Envelope>, ReadError) {
    let (front, back) = bytes.split_at(cut.min(bytes.len()));
    let mut reader = Reader::of_requests(front.chain(back), LARGEST, Budget::new(1 << 30), Env::system());
    reader.framing = framing;
    let mut envelopes = Vec::new();
    loop {
        match reader.next().await {
            Ok(envelope) => envelopes.push(envelope),
            Err(error) => return (envelopes, error),
        }
    }
}

fn segment(payload: &[u8], self_contained: bool, compression: bool) -> Vec<u8> {
    let header = SegmentHeader { length: payload.len(), uncompressed_length: 0, self_contained };
    [&header.encode(compression), payload, &trailer(&[payload])].concat()
}

fn any_framing(rng: &mut Rng) -> (Version, Framing) {
    let version = pick(rng, &[Version::V4, Version::V5]);
    let last = if version == Version::V4 { Compression::Snappy } else { Compression::Lz4 };
    (version, Framing::new(version, pick(rng, &[None, Some(Compression::Lz4), Some(last)])))
}

fn any_request(rng: &mut Rng, version: Version) -> Envelope {
    let text =
        &"SELECT * FROM system.peers WHERE peer = ? ".repeat(pick(rng, &[0, 1, 1, 1, 1, 20, 20, 500, 4000]));
    let values = Values { count: 2, named: false, encoded: b"\0\0\0\x01a\xff\xff\xff\xfe" };
    let keyspace = (version == Version::V5).then_some("ks");
    let paging_state = rng.bool().then_some(&b"state"[..]);
    let plain = Parameters { timestamp: Some(1), keyspace, ..Default::default() };
    let parameters =
        Parameters { values, skip_metadata: rng.bool(), page_size: Some(9), paging_state, ..plain };
    let statements = [Statement::Text(text), Statement::Prepared(b"id")];
    let statements = statements.map(|statement| BatchStatement { statement, values }).into();
    let request = match rng.u8(..5) {
        0 => Request::Query { text, parameters },
        1 => Request::Prepare { text, keyspace },
        2 => Request::Execute { id: b"id", result_metadata_id: Some(b"result"), parameters },
        3 => Request::Batch(Batch { kind: 1, statements, parameters: plain }),
        _ => return handshake::startup(version, &[("COMPRESSION", "lz4")]),
    };
    let envelope = request.encode(version);
    assert_eq!(Request::parse(&envelope).unwrap().encode(version), envelope);
    Envelope { stream: rng.i16(0..), ..envelope }
}

/// Reads it in every way that the proxy does.
fn examine(envelope: &Envelope) {
    if let Ok(Request::Query { parameters, .. } | Request::Execute { parameters, .. }) =
        Request::parse(envelope)
    {
        assert_eq!(parameters.values.iter().count(), usize::from(parameters.values.count));
    }
    if let Ok(Request::Query { text, parameters }) = Request::parse(envelope) {
        crate::topology::TopologyRead::parse(text, None).map(|read| read.filter(parameters.values));
    }
    if let Ok(Response { outcome: Outcome::Rows(rows), .. }) = Response::parse(envelope) {
        assert!(
            rows.iter().count() <= rows.count && rows.metadata.columns().len() <= rows.metadata.column_count
        );
        envelope.with_rows(&rows).unwrap();
    }
    drop((
        envelope.asking_for_metadata(),
        handshake::split_startup(envelope),
        handshake::supported(envelope),
    ));
    handshake::login_name(envelope);
}

/// As the Python driver's `SegmentCodec` writes an `OPTIONS`.
#[test]
fn segments_have_the_checksums_that_drivers_compute() {
    let options = [Envelope::new(Version::V5, Opcode::OPTIONS, Vec::new())];
    let hex = |compression| -> String {
        write(Framing::new(Version::V5, compression), &options)
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect()
    };
    assert_eq!(hex(None), "090002a4c8c10500000005000000001086284d");
    assert_eq!(hex(Some(Compression::Lz4)), "0900000004c2b8950500000005000000001086284d");
}

#[tokio::test]
async fn a_message_may_be_cut_into_segments_anywhere() {
    let query = [Request::query("SELECT 1").encode(Version::V5)];
    let bytes = write(Framing::default(), &query);
    for compression in [None, Some(Compression::Lz4)] {
        let framing = Framing::new(Version::V5, compression);
        for size in 1..bytes.len() {
            let segments = bytes.chunks(size).flat_map(|part| segment(part, false, compression.is_some()));
            assert_eq!(
                read(framing, &segments.collect::<Vec<_>>(), size).await,
                (query.to_vec(), ReadError::Closed)
            );
        }
    }
}

#[tokio::test]
async fn what_is_written_is_read_wherever_the_socket_cuts_it() {
    for seed in seeds(150) {
        let rng = &mut seed.rng();
        let (version, framing) = any_framing(rng);
        let envelopes: Vec<_> = (0..rng.usize(1..6)).map(|_| any_request(rng, version)).collect();
        let bytes = write(framing, &envelopes);
        assert_eq!(read(framing, &bytes, rng.usize(..bytes.len())).await, (envelopes, ReadError::Closed));
    }
}

#[tokio::test]
async fn fuzz_frames() {
    for seed in seeds(1500) {
        let rng = &mut seed.rng();
        let (version, framing) = any_framing(rng);
        let envelopes = [any_request(rng, version), any_request(rng, version)];
        // Few changes get past a checksum, so half of them are made beneath it.
        let beneath = framing.segments && rng.bool();
        let mut bytes = write(if beneath { Framing::default() } else { framing }, &envelopes);
        mutate(rng, &mut bytes);
        if beneath {
            let parts = bytes.chunks(pick(rng, &[5, 60, 100_000]).max(bytes.len() / 50));
            bytes = parts.flat_map(|part| segment(part, rng.bool(), framing.compression.is_some())).collect();
        }
        let (read, _) = read(framing, &bytes, rng.usize(..100)).await;
        assert!(read.iter().all(|envelope| envelope.body.len() <= LARGEST));
        assert!(beneath || !framing.segments || read.iter().all(|envelope| envelopes.contains(envelope)));
        read.iter().for_each(examine);
    }
}

#[test]
fn fuzz_bodies() {
    let nested =
        [&b"\0\0\0\x02\0\0\0\x01\0\0\0\x01\0\x01k\0\x01t\0\x01c"[..], &b"\0\x20".repeat(100_000)].concat();
    assert!(Response::parse(&Envelope::new(Version::V4, Opcode::RESULT, nested)).is_err());
    for seed in seeds(3000) {
        let rng = &mut seed.rng();
        let version = pick(rng, &[Version::V4, Version::V5]);
        let envelope = match rng.u8(..4) {
            0 => testing::rows(version, "ks.t", &["a", "b"], &[vec![None, Some(vec![1, 2])]]),
            1 => Envelope::unprepared(version, b"id"),
            _ => any_request(rng, version),
        };
        let mut body = envelope.body.to_vec();
        mutate(rng, &mut body);
        examine(&Envelope { flags: pick(rng, &[0, 0, 0, 2, 4, 8]), body: body.into(), ..envelope });
    }
}
