//! Watches every pod from the present on, without ever listing them all.

use http::StatusCode;
use kube::{api::WatchParams, core::Request};
use tokio::{sync::mpsc, time::timeout};

use super::{
    errors::{client_error, error_event, watching},
    health::{IDLE_LIMIT, Link, WATCH_SECONDS},
    pod_events::{Event, PodEvents},
};
use crate::{
    domain::{
        engine::{Feed, Input, PodEvent},
        model::{Pod, Version},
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
    let mut link = Link::of_feed(Feed::Pods, inputs);
    loop {
        // A watch with no version, or with version 0, would replay every pod.
        let mut position = match list_pods(&api, NO_NODE, Version::default()).await {
            Ok(list) => list.version,
            Err(error) => {
                link.failed(error).await;
                continue;
            }
        };
        link.heard();
        link.send(Input::PodsFrom(position)).await;
        loop {
            match watch(&api, &mut link, &mut position).await {
                Ok(End::Renew) => {}
                Ok(End::StartOver) => break link.lost().await,
                Err(error) if error.has_code(StatusCode::GONE) => break link.failed(error).await,
                Err(error) => link.failed(error).await,
            }
        }
    }
}

async fn watch(api: &Api, link: &mut Link, position: &mut Version) -> Result<End, ApiError> {
    let params = WatchParams::default().timeout(WATCH_SECONDS);
    let request = Request::new("/api/v1/pods").watch(&params, &position.to_string());
    let request = request.map_err(|error| ApiError::broken(watching(link.resource()), &error))?;
    let reply = api.watch(link.resource(), or_protobuf(request).map(Into::into)).await?;
    let mut events = PodEvents::new(reply, api.detail);
    if link.heard() {
        return Ok(End::StartOver);
    }
    link.connected().await;
    loop {
        let next = timeout(IDLE_LIMIT, events.next()).await;
        let next = next.map_err(|_| ApiError {
            action: watching(link.resource()),
            problem: Problem::TimedOut(IDLE_LIMIT),
        })?;
        let (version, event) = match next.map_err(|error| client_error(link.resource(), error))? {
            None => return Ok(End::Renew),
            Some(Event::Changed(pod)) => decode(pod, api.detail, PodEvent::Changed),
            Some(Event::Deleted(pod)) => decode(pod, api.detail, PodEvent::Deleted),
            Some(Event::Bookmark(version)) => (version, None),
            Some(Event::Error(status)) => return Err(error_event(link.resource(), *status)),
            Some(Event::Odd) => {
                link.skip();
                continue;
            }
        };
        if link.heard() {
            return Ok(End::StartOver);
        }
        *position = version.unwrap_or(*position);
        link.send(event.map_or(Input::PodsReached(*position), Input::Pod)).await;
    }
}

fn decode(
    pod: ApiPod,
    detail: Detail,
    wrap: fn(Pod) -> PodEvent,
) -> (Option<Version>, Option<PodEvent>) {
    (pod.version(), pod.into_model(detail).map(wrap))
}
