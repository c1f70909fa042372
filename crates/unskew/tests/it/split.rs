//! A wide bucket is split because it is read, and no answer changes.

use unskew_client::v1::ReadRequest;
use unskew_client::{Encoding, time};

use crate::support::{Model, Seen, Site};

#[tokio::test]
async fn reading_a_wide_series_splits_it_and_changes_no_answer() {
    let site = Site::new().await;
    let server = site.serve().await;
    let client = &server.client;
    let namespace = server.create("--lanes 2 --split-threshold 1MiB --split-mode detect");
    let model = Model::load(client, &namespace, 9_000, 0..86_400_000_000).await;
    assert_eq!(model.check(client).await, 0);

    // A paged read that begins on the rows, inside an instant, ends on the blocks.
    let start = model.key(300);
    let end = model.key(8_100);
    let mut request = ReadRequest {
        start: Some(time::timestamp(start.0)),
        end: Some(time::timestamp(end.0)),
        page_size: 1_000,
        ..model.request()
    };
    let mut page = client.read(request.clone()).await.unwrap();
    let mut paged = Seen::default();
    paged.add(&page);

    server.run(&format!("namespace update {namespace} --split-mode on")).text();
    model.check(client).await;
    let published = server.published(&namespace).await.published.unwrap();
    assert!(published.events == 9_000 && published.blocks > 1, "{published:?}");
    assert!(published.bytes_after < published.bytes_before, "{published:?}");
    model.check_blocks(client).await;
    assert_eq!(Seen::scan(client, model.request(), Encoding::Packed).await.unwrap().rows, 0);

    while !page.next_page_token().is_empty() {
        request.page_token = page.next_page_token().into();
        page = client.read(request.clone()).await.unwrap();
        paged.add(&page);
    }
    paged.assert_is(model.events.range(start..end), "pages across the split");
    assert!(paged.rows > 0 && paged.blocks > 0);
}
