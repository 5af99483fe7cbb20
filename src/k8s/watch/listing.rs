//! Lists and watches every object of one kind, for ever.

use std::{fmt::Debug, pin::pin, sync::Arc};

use futures::StreamExt;
use kube::{
    Resource,
    api::ListParams,
    core::{ListMeta, Request},
    runtime::watcher::{self, Event, watcher},
};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::{Notify, watch};

use super::{
    errors::{is_odd_event, watcher_error},
    health::{CHECK_LIMIT, Restart, WATCH_SECONDS, WatchHealth},
};
use crate::{
    k8s::{Api, Permission},
    model::ResourceVersion,
};

/// Nodes are about 10 kB each, and a page is held whole while it is decoded.
const PAGE_SIZE: u32 = 100;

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

/// `relist` asks for a fresh list, though nothing is amiss.
pub async fn follow<K: Listed>(api: Api, mut health: WatchHealth<K::Input>, relist: Arc<Notify>) {
    let mut after_outage = false;
    loop {
        list_and_watch::<K>(&api, &mut health, &mut after_outage, &relist).await;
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
    relist: &Notify,
) {
    let (on_watch, mut accepted) = watch::channel(ResourceVersion::default());
    let client = api.watch_client(health.resource(), move |from| {
        on_watch.send_replace(from);
    });
    let config = watcher::Config::default().timeout(WATCH_SECONDS).page_size(PAGE_SIZE);
    let mut events = pin!(watcher(kube::Api::<K>::all(client), config));
    let (mut listed, mut position) = (Vec::new(), None);
    loop {
        let event = tokio::select! {
            biased;
            () = relist.notified() => return,
            Ok(()) = accepted.changed() => None,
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
                accepted.mark_unchanged();
                let error = watcher_error(health.resource(), error);
                // The watcher resumes by itself.
                if health.failed(error).await == Restart::List {
                    return;
                }
                continue;
            }
            Some(Ok(Event::Apply(item))) => item.model().map(K::changed),
            Some(Ok(Event::Delete(item))) => item.model().map(K::deleted),
            None => {
                let from = *accepted.borrow();
                let was_silent = position.replace(from) == Some(from);
                if was_silent && is_ahead::<K>(api, health.resource(), from).await {
                    return health.went_back();
                }
                None
            }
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

/// Whether a consistent list, of nothing, shows that the server has not got as far as `position`.
async fn is_ahead<K: Listed>(api: &Api, resource: &'static str, position: ResourceVersion) -> bool {
    #[derive(Deserialize)]
    struct EmptyList {
        metadata: ListMeta,
    }
    let nothing = ListParams::default().fields("metadata.name=_absent_");
    let request = Request::new(K::url_path(&(), None)).list(&nothing);
    let api = api.within(CHECK_LIMIT);
    let list = api.get::<EmptyList>(Permission::new("list", resource), request).await;
    let version = list.ok().and_then(|it| ResourceVersion::parse(&it.metadata.resource_version?));
    version.is_some_and(|version| version < position)
}
