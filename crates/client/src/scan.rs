//! A stream of pages. A task receives and checks the next page while the caller decodes this one.

use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tonic::{Code, Streaming};
use unskew_proto::v1::ReadResponse;

use crate::{Error, Page, Result};

const PAGES_AHEAD: usize = 2;

/// The pages of a read, to its end. Dropping it cancels the read.
#[derive(Debug)]
pub struct Scan {
    pages: mpsc::Receiver<Page>,
    /// Holds the one receiving task, and aborts it when dropped.
    receiver: JoinSet<Result<()>>,
}

impl Scan {
    pub(crate) fn start(mut stream: Streaming<ReadResponse>, oldest_first: bool) -> Scan {
        let (sender, pages) = mpsc::channel(PAGES_AHEAD);
        let mut receiver = JoinSet::new();
        receiver.spawn(async move {
            while let Ok(room) = sender.reserve().await
                && let Some(response) = stream.message().await?
            {
                room.send(Page::new(response, oldest_first)?);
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
