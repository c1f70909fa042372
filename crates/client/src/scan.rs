//! A stream of pages. A task receives and checks the next page while the caller decodes this one.
//!
//! A server ends a stream that it does not see being read, and it sees that only every few MiB. The task then goes on
//! from the last page, so a caller may be as slow as it likes.

use std::time::Duration;

use futures::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::Instant;
use tonic::{Code, Status};
use unskew_proto::v1::ReadResponse;

use crate::link::ENDED_UNREAD;
use crate::{Error, Page, Result};

const PAGES_AHEAD: usize = 2;
/// The server's reason is lost if it ends a stream within a page, or closes the connection. So a stream that has waited
/// this long for its caller, in all, is resumed after any error. One that lasts shows again on the new stream.
const LONG_WAIT: Duration = Duration::from_secs(30);

/// The pages of a read, to its end. Dropping it cancels the read.
#[derive(Debug)]
pub struct Scan {
    pages: mpsc::Receiver<Page>,
    /// Holds the one receiving task, and aborts it when dropped.
    receiver: JoinSet<Result<()>>,
}

impl Scan {
    /// `resume` opens the same read at a page token.
    pub(crate) fn start<S, F>(
        mut stream: S,
        resume: impl Fn(String) -> F + Send + 'static,
        oldest_first: bool,
    ) -> Scan
    where
        S: Stream<Item = Result<ReadResponse, Status>> + Send + Unpin + 'static,
        F: Future<Output = Result<S, Status>> + Send,
    {
        let (sender, pages) = mpsc::channel(PAGES_AHEAD);
        let mut receiver = JoinSet::new();
        receiver.spawn(async move {
            while let Some(token) = receive(stream, &sender, oldest_first).await? {
                stream = resume(token).await?;
            }
            Ok(())
        });
        Scan { pages, receiver }
    }

    /// The next page, or `None` at the end. After an error, the last page's token resumes the read.
    pub async fn next(&mut self) -> Result<Option<Page>> {
        if let Some(page) = self.pages.recv().await {
            return Ok(Some(page));
        }
        match self.receiver.join_next().await {
            Some(Ok(outcome)) => outcome.map(|()| None),
            Some(Err(error)) => Err(Error::new(Code::Cancelled, format!("the scan stopped: {error}"))),
            None => Ok(None),
        }
    }
}

/// Hands on the pages of one stream. Returns the token to go on from, if it was ended unread.
async fn receive(
    mut stream: impl Stream<Item = Result<ReadResponse, Status>> + Unpin,
    sender: &mpsc::Sender<Page>,
    oldest_first: bool,
) -> Result<Option<String>> {
    let mut token: Option<String> = None;
    let mut waited = Duration::ZERO;
    loop {
        let began = Instant::now();
        let Ok(room) = sender.reserve().await else { return Ok(None) };
        waited += began.elapsed();
        match stream.next().await {
            Some(Ok(response)) => {
                token = Some(response.next_page_token.clone());
                room.send(Page::new(response, oldest_first)?);
            }
            Some(Err(status)) => {
                let is_unread = status.metadata().contains_key(ENDED_UNREAD) || waited >= LONG_WAIT;
                let token = token.filter(|_| is_unread).ok_or(status)?;
                return Ok(Some(token).filter(|token| !token.is_empty()));
            }
            None => return Ok(None),
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::stream;
    use tonic::metadata::MetadataValue;

    use super::*;

    /// The tokens that a caller sees of a read of eight pages, whose streams each end with `status` after four.
    async fn tokens(status: Status, pause: Duration) -> Result<String, Code> {
        let open = move |after: usize| {
            let page = |number: usize| {
                let next_page_token = if number == 8 { String::new() } else { number.to_string() };
                Ok(ReadResponse { next_page_token, ..Default::default() })
            };
            stream::iter((after + 1..=after + 4).map(page).chain([Err(status.clone())]))
        };
        let first = open(0);
        let mut scan =
            Scan::start(first, move |token| std::future::ready(Ok(open(token.parse().unwrap()))), false);
        let mut tokens = String::new();
        while let Some(page) = scan.next().await.map_err(|error| error.code())? {
            tokens += page.next_page_token();
            tokio::time::sleep(pause).await;
        }
        Ok(tokens)
    }

    #[tokio::test(start_paused = true)]
    async fn a_scan_goes_on_from_its_last_page_only_if_it_was_ended_unread() {
        let mut status = Status::deadline_exceeded("late");
        assert_eq!(tokens(status.clone(), Duration::ZERO).await, Err(Code::DeadlineExceeded));
        status.metadata_mut().insert(ENDED_UNREAD, MetadataValue::from_static("1"));
        assert_eq!(tokens(status, Duration::ZERO).await.unwrap(), "1234567");
        assert_eq!(tokens(Status::internal("it ends within a page"), LONG_WAIT).await.unwrap(), "1234567");
    }
}
