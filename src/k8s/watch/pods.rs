//! Watches every pod from the present on, without ever listing them all.

use http::StatusCode;
use kube::{api::WatchParams, core::Request};
use tokio::{sync::mpsc, time::timeout};

use super::{
    errors::{client_error, error_event, watching},
    health::{IDLE_LIMIT, WATCH_SECONDS, WatchHealth},
    pod_events::{Event, PodEvents},
};
use crate::{
    domain::{
        engine::{Input, PodEvent, WatchKind},
        model::{Pod, ResourceVersion},
    },
    k8s::{
        Api,
        calls::list_pods,
        client::{
            api::or_protobuf,
            error::{ApiError, Problem},
        },
        decode::{ApiPod, Detail},
    },
};

/// Not a valid node name, so a list of its pods is empty and yields only a version.
const NO_NODE: &str = "_none_";

/// How a watch request ended, if not in an error.
enum End {
    /// In the ordinary way: resume from the position.
    Renew,
    /// With the first news after an outage. The position may be of a server that is no more.
    StartOver,
}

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
        loop {
            match watch(&api, &mut health, &mut position).await {
                Ok(End::Renew) => {}
                Ok(End::StartOver) => break health.lost().await,
                Err(error) if error.has_code(StatusCode::GONE) => break health.failed(error).await,
                Err(error) => health.failed(error).await,
            }
        }
    }
}

async fn watch(
    api: &Api,
    health: &mut WatchHealth,
    position: &mut ResourceVersion,
) -> Result<End, ApiError> {
    let params = WatchParams::default().timeout(WATCH_SECONDS);
    let request = Request::new("/api/v1/pods").watch(&params, &position.to_string());
    let request = request.map_err(|error| ApiError::broken(watching(health.resource()), &error))?;
    let reply = api.watch(health.resource(), or_protobuf(request).map(Into::into)).await?;
    let mut events = PodEvents::new(reply, api.detail);
    if health.heard() {
        return Ok(End::StartOver);
    }
    health.connected().await;
    loop {
        let next = timeout(IDLE_LIMIT, events.next()).await;
        let next = next.map_err(|_| ApiError {
            action: watching(health.resource()),
            problem: Problem::TimedOut(IDLE_LIMIT),
        })?;
        let (version, event) = match next.map_err(|error| client_error(health.resource(), error))? {
            None => return Ok(End::Renew),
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
            return Ok(End::StartOver);
        }
        *position = version.unwrap_or(*position);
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
