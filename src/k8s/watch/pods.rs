//! Watches every pod from the present on, without ever listing them all.
//!
//! `kube`'s `watcher` would list them. Even with a field selector it sets a `limit`, which sends each list to
//! etcd to scan all pods; eight such lists at once can exhaust an API server that has 150,000.

use kube::{api::WatchParams, core::Request};
use tokio::{sync::mpsc, time::timeout};

use super::{
    errors::{client_error, error_event, watching},
    health::{CHECK_LIMIT, IDLE_LIMIT, Restart, WATCH_SECONDS, WatchHealth},
    pod_events::{Event, PodEvents},
};
use crate::{
    engine::{Input, PodEvent, WatchKind},
    k8s::{
        Api, ApiError,
        client::{api::or_protobuf, error::CallFailure},
        decode::{ApiPod, Detail},
        reads::list_pods,
    },
    model::{Pod, ResourceVersion},
};

/// Not a valid node name, so a list of its pods is empty and yields only a version.
const NO_NODE: &str = "_none_";

/// Watches the pods for ever.
pub async fn watch_pods(api: Api, inputs: mpsc::Sender<Input>) {
    let mut health = WatchHealth::of_kind(WatchKind::Pods, inputs);
    loop {
        // A watch with no version, or with version 0, would replay every pod.
        let mut position = match list_pods(&api, NO_NODE, ResourceVersion::default()).await {
            Ok(list) => list.version,
            Err(error) => {
                health.failed(error).await;
                continue;
            }
        };
        health.heard();
        health.send(Input::PodsFrom(position)).await;
        let mut restart = Restart::Resume;
        while restart == Restart::Resume {
            let before = position;
            restart = match watch(&api, &mut health, &mut position).await {
                Ok(Restart::Resume) if position == before && is_ahead(&api, position).await => {
                    health.went_back();
                    Restart::List
                }
                Ok(restart) => restart,
                Err(error) => health.failed(error).await,
            };
        }
        health.lost().await;
    }
}

/// Whether the server says that it has not got as far as `position`.
async fn is_ahead(api: &Api, position: ResourceVersion) -> bool {
    let error = list_pods(&api.within(CHECK_LIMIT), NO_NODE, position).await.err();
    error
        .as_ref()
        .and_then(ApiError::rejection)
        .is_some_and(|it| it.cause("ResourceVersionTooLarge").is_some())
}

/// Ends with [`Restart::List`] at the first news after an outage, too.
async fn watch(
    api: &Api,
    health: &mut WatchHealth,
    position: &mut ResourceVersion,
) -> Result<Restart, ApiError> {
    let params = WatchParams::default().timeout(WATCH_SECONDS);
    let request = Request::new("/api/v1/pods").watch(&params, &position.to_string());
    let request = request.map_err(|error| ApiError::broken(watching(health.resource()), &error))?;
    let reply = api.watch(health.resource(), or_protobuf(request).map(Into::into)).await?;
    let mut events = PodEvents::new(reply);
    if health.heard() {
        return Ok(Restart::List);
    }
    health.connected().await;
    loop {
        let next = timeout(IDLE_LIMIT, events.next()).await;
        let next = next.map_err(|_| ApiError {
            action: watching(health.resource()),
            problem: CallFailure::TimedOut(IDLE_LIMIT),
        })?;
        let (version, event) = match next.map_err(|error| client_error(health.resource(), error))? {
            None => return Ok(Restart::Resume),
            Some(Event::Changed(pod)) => decode(pod, api.detail, PodEvent::Changed),
            Some(Event::Deleted(pod)) => decode(pod, api.detail, PodEvent::Deleted),
            Some(Event::Bookmark(version)) => (version, None),
            Some(Event::Error(status)) => return Err(error_event(health.resource(), *status)),
            Some(Event::Odd) => {
                health.skip();
                continue;
            }
        };
        if health.heard() {
            return Ok(Restart::List);
        }
        *position = version.unwrap_or(*position).max(*position);
        health.send(event.map_or(Input::PodsReached(*position), Input::Pod)).await;
    }
}

fn decode(
    pod: ApiPod,
    detail: Detail,
    wrap: fn(Pod) -> PodEvent,
) -> (Option<ResourceVersion>, Option<PodEvent>) {
    (pod.version(), pod.into_model(detail).map(wrap))
}
