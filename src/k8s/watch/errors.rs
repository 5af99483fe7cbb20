//! Finds the [`ApiError`] in the errors of `kube`'s list and watch code.

use std::time::Duration;

use http::StatusCode;
use kube::{core::Status, runtime::watcher};

use crate::k8s::{
    ApiError, Permission,
    client::error::{CallFailure, Rejection},
};

pub fn watching(resource: &'static str) -> Permission {
    Permission::new("watch", resource)
}

/// Whether `error` is about one event that could not be decoded, with the watch still in order.
///
/// `kube` reads such an event as a `Status`, which takes any object, and then has no code.
pub fn is_odd_event(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 0,
        other => matches!(other, kube::Error::SerdeError(_)),
    }
}

pub fn watcher_error(resource: &'static str, error: watcher::Error) -> ApiError {
    match error {
        watcher::Error::InitialListFailed(error)
        | watcher::Error::WatchStartFailed(error)
        | watcher::Error::WatchFailed(error) => client_error(resource, error),
        watcher::Error::WatchError(status) => error_event(resource, *status),
        watcher::Error::NoResourceVersion => ApiError::broken(watching(resource), &error),
    }
}

pub fn client_error(resource: &'static str, error: kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => error_event(resource, *status),
        kube::Error::Service(inner) => match inner.downcast::<ApiError>() {
            Ok(ours) => *ours,
            Err(other) => ApiError::broken(watching(resource), &*other),
        },
        other => ApiError::broken(watching(resource), &other),
    }
}

/// The error that a watch's `ERROR` event stands for.
pub fn error_event(resource: &'static str, status: Status) -> ApiError {
    let asked = status.details.as_ref().map(|it| it.retry_after_seconds.into());
    let rejection = Rejection {
        code: StatusCode::from_u16(status.code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR),
        retry_after: asked.map(Duration::from_secs),
        status,
    };
    ApiError { action: watching(resource), problem: CallFailure::Rejected(Box::new(rejection)) }
}
