//! Lists and watches every object of one kind, for ever.

use std::{fmt::Debug, pin::pin, sync::Arc};

use futures::{FutureExt, StreamExt};
use http::StatusCode;
use kube::{
    Resource,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::sync::Notify;

use super::{
    errors::{is_odd_event, watcher_error},
    health::{WATCH_SECONDS, WatchHealth},
};
use crate::k8s::Api;

/// Nodes are about 10 kB each, and a page is held whole while it is decoded.
const PAGE_SIZE: u32 = 250;

/// A kind of object, and how its news is told.
pub trait Listed:
    Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static
{
    type Model;
    type Input: Clone;

    /// `None` if it is of no use.
    fn model(self) -> Option<Self::Model>;
    fn listed(all: Vec<Self::Model>, after_outage: bool) -> Self::Input;
    fn changed(one: Self::Model) -> Self::Input;
    fn deleted(one: Self::Model) -> Self::Input;
}

pub async fn follow<K: Listed>(api: Api, mut health: WatchHealth<K::Input>) {
    let mut after_outage = false;
    loop {
        list_and_watch::<K>(&api, &mut health, &mut after_outage).await;
        health.lost().await;
    }
}

/// Returns when they must be listed again.
///
/// That includes the end of an outage: a replay would pass off old taints as arriving now, and
/// they would miss the recovery grace.
async fn list_and_watch<K: Listed>(
    api: &Api,
    health: &mut WatchHealth<K::Input>,
    after_outage: &mut bool,
) {
    let accepted = Arc::new(Notify::new());
    let on_watch = accepted.clone();
    let client = api.watch_client(health.resource(), move || on_watch.notify_one());
    let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
    let mut events = pin!(watcher(kube::Api::<K>::all(client), config));
    let mut listed = Vec::new();
    loop {
        let event = tokio::select! {
            biased;
            () = accepted.notified() => None,
            Some(event) = events.next() => Some(event),
        };
        let change = match event {
            Some(Ok(Event::Init)) => {
                listed.clear();
                continue;
            }
            Some(Ok(Event::InitApply(item))) => {
                listed.extend(item.model());
                continue;
            }
            Some(Ok(Event::InitDone)) => {
                let after_outage = health.heard() | std::mem::take(after_outage);
                health.send(K::listed(std::mem::take(&mut listed), after_outage)).await;
                continue;
            }
            Some(Err(watcher::Error::WatchFailed(cause))) if is_odd_event(&cause) => {
                health.skip();
                continue;
            }
            Some(Err(error)) => {
                // A watch that was accepted and has failed since must not be reported as up.
                accepted.notified().now_or_never();
                let error = watcher_error(health.resource(), error);
                let expired = error.has_code(StatusCode::GONE);
                health.failed(error).await;
                // The watcher resumes by itself, except after a 410 to the request that opens a
                // watch.
                if expired {
                    return;
                }
                continue;
            }
            Some(Ok(Event::Apply(item))) => item.model().map(K::changed),
            Some(Ok(Event::Delete(item))) => item.model().map(K::deleted),
            None => None,
        };
        if health.heard() {
            *after_outage = true;
            return;
        }
        match change {
            Some(change) => health.send(change).await,
            None => health.connected().await,
        }
    }
}
