//! Keeps connections open for the next burst of removals.
//!
//! Each call in flight needs a connection of its own, and a burst that begins with TLS
//! handshakes is slow to remove its first pods.

use std::time::Duration;

use futures::future::join_all;
use http::Request;
use tokio::task::JoinSet;

use crate::{
    k8s::{Api, Permission},
    model::Moment,
};

/// Every client may ask for this, and it reads no object.
const GET_VERSION: Permission = Permission::new("get", "version");

/// The API server closes an idle connection after 90 s, and some load balancers after 60 s.
const PERIOD: Duration = Duration::from_secs(50);
const MOST: usize = 32;

pub struct Warmer {
    api: Api,
    connections: usize,
    next: Moment,
    round: JoinSet<()>,
}

impl Warmer {
    pub fn new(api: Api, calls_in_flight: usize) -> Self {
        let connections = if api.is_encrypted() { calls_in_flight.min(MOST) } else { 0 };
        Self { api, connections, next: Moment::START, round: JoinSet::new() }
    }

    /// Uses all the connections at once, if it is time to. Call it when no pod needs a call.
    pub fn tend(&mut self, now: Moment) {
        if now < self.next {
            return;
        }
        self.next = now + PERIOD;
        let (api, connections) = (self.api.clone(), self.connections);
        self.round = JoinSet::new();
        self.round.spawn(async move {
            let mut request = Request::new(Vec::new());
            *request.uri_mut() = http::Uri::from_static("/version");
            // Whatever the replies, they have done their work.
            join_all((0..connections).map(|_| api.get_bytes(GET_VERSION, Ok(request.clone()))))
                .await;
        });
    }
}
