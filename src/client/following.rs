//! A team's updates, as one stream across restarts of the daemon.

use std::sync::Arc;

use futures::{StreamExt, stream::BoxStream};

use super::link::{Exchange, IfAbsent, Link};
use crate::protocol::{Error, Follow, Request, Update};

/// A stream, because that keeps a half-done reconnect when its caller's future is dropped.
pub struct Following(BoxStream<'static, Result<Update, Error>>);

impl Following {
    pub(super) fn new(link: Arc<Link>, team: String, follow: Follow) -> Self {
        let exchange = Exchange::new(Request::Follow { team, follow }, IfAbsent::Start);
        let updates = futures::stream::unfold((link, exchange), |(link, mut exchange)| async move {
            let update = exchange.require_next(&link).await;
            if let (Ok(Update::Events(events)), Request::Follow { follow, .. }) = (&update, &mut exchange.request) {
                follow.events_after = events.last().map(|event| event.seq).or(follow.events_after);
            }
            Some((update, (link, exchange)))
        });
        Self(updates.boxed())
    }

    /// The next update, up to [`Update::Reached`]. Safe to cancel, as in `select!`.
    pub async fn next(&mut self) -> Result<Update, Error> {
        self.0.next().await.expect("the stream never ends")
    }
}
