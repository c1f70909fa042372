//! What a scan has fetched beyond its last page, while the caller takes that page.
//!
//! A caller that has paused may never come back, and nothing polls its scan meanwhile. So a timer drops what is parked.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::RemoteHandle;
use parking_lot::Mutex;

pub(super) struct Parked<T> {
    value: Arc<Mutex<Option<T>>>,
    /// Dropping it ends the timer.
    _timer: RemoteHandle<()>,
}

impl<T: Send + 'static> Parked<T> {
    pub fn new(value: T, kept_for: Duration) -> Self {
        let value = Arc::new(Mutex::new(Some(value)));
        let parked = Arc::downgrade(&value);
        let expire = move |()| drop(parked.upgrade().and_then(|value| value.lock().take()));
        let (timer, handle) = tokio::time::sleep(kept_for).map(expire).remote_handle();
        tokio::spawn(timer);
        Self { value, _timer: handle }
    }

    /// `None` if it was left for too long.
    pub fn take(self) -> Option<T> {
        self.value.lock().take()
    }
}
