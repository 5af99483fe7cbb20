//! An API call that did not succeed.

use std::{error::Error, fmt, time::Duration};

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use kube::core::Status;

use crate::{
    engine::{Failure, FailureKind},
    k8s::decode::protobuf,
    model::text::one_line,
};

/// A verb on a resource, in RBAC's words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Permission {
    pub verb: &'static str,
    pub resource: &'static str,
}

impl Permission {
    pub const fn new(verb: &'static str, resource: &'static str) -> Self {
        Self { verb, resource }
    }
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.verb, self.resource)
    }
}

/// What was asked, and what went wrong.
#[derive(Clone, Debug, thiserror::Error)]
pub struct ApiError {
    pub action: Permission,
    pub problem: CallFailure,
}

/// The ways in which a call goes wrong.
#[derive(Clone, Debug)]
pub enum CallFailure {
    Rejected(Box<Rejection>),
    TimedOut(Duration),
    /// No connection, a lost one, or a reply that makes no sense.
    Broken(String),
}

/// An HTTP error reply.
#[derive(Clone, Debug)]
pub struct Rejection {
    pub code: StatusCode,
    /// Its body. Plain text, as from a proxy, becomes a status with a message and nothing else.
    pub status: Status,
    pub retry_after: Option<Duration>,
}

impl Rejection {
    pub fn new(code: StatusCode, headers: &HeaderMap, body: &Bytes) -> Self {
        let status = protobuf::status(body).ok().or_else(|| serde_json::from_slice(body).ok());
        let status = status.unwrap_or_else(|| Status {
            message: String::from_utf8_lossy(body).into_owned(),
            ..Status::default()
        });
        let seconds = headers
            .get(http::header::RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.trim().parse().ok());
        Self { code, status, retry_after: seconds.map(Duration::from_secs) }
    }

    /// Whether the API server itself says that there is no such object of this resource.
    pub fn is_missing(&self, resource: &str) -> bool {
        self.code == StatusCode::NOT_FOUND && self.subject(resource).is_some()
    }

    /// The name of the object that the reply is about, if it is one of this resource.
    pub fn subject(&self, resource: &str) -> Option<&str> {
        let details = self.status.details.as_ref()?;
        (details.kind == resource).then_some(&details.name)
    }

    /// The message of the cause of this type, if the reply gives one.
    pub fn cause(&self, kind: &str) -> Option<&str> {
        let causes = &self.status.details.as_ref()?.causes;
        causes.iter().find(|it| it.reason == kind).map(|it| it.message.as_str())
    }

    /// Whether the reply finds fault with this field.
    pub fn faults(&self, field: &str) -> bool {
        let mut causes = self.status.details.iter().flat_map(|it| &it.causes);
        causes.any(|it| it.field == field)
    }

    /// Whether an admission webhook or policy said no. They choose their own code, even 404 or 429.
    pub fn is_admission_denial(&self) -> bool {
        let message = &self.status.message;
        (message.starts_with("admission webhook ") && message.contains(" denied the request"))
            || (message.contains("olicy '") && message.contains(" denied request"))
    }

    pub fn is_authorization_denial(&self) -> bool {
        self.code == StatusCode::FORBIDDEN && self.status.message.contains(" is forbidden: User ")
    }

    /// Whether the same call will get the same answer until someone changes a rule.
    fn is_lasting(&self) -> bool {
        // An API server that has just started answers 403 until its admission plugins have synced.
        let starting = self.status.message.ends_with("not yet ready to handle request");
        let passing = matches!(self.code.as_u16(), 401 | 404 | 408 | 409 | 410 | 429 | 500..);
        self.is_admission_denial() || !(passing || starting)
    }
}

impl ApiError {
    pub fn broken(action: Permission, cause: &dyn Error) -> Self {
        let problem = CallFailure::Broken(one_line_with_causes(cause));
        Self { action, problem }
    }

    pub fn rejection(&self) -> Option<&Rejection> {
        match &self.problem {
            CallFailure::Rejected(rejection) => Some(rejection),
            CallFailure::TimedOut(_) | CallFailure::Broken(_) => None,
        }
    }

    pub fn has_code(&self, code: StatusCode) -> bool {
        self.rejection().is_some_and(|it| it.code == code)
    }

    /// Whether the credentials may have expired, or the idle connections be as dead as this one.
    ///
    /// A write in a tenant's namespace can be silent for a webhook's sake, and says nothing of those.
    pub fn casts_doubt_on_client(&self) -> bool {
        let Permission { verb, resource } = self.action;
        let is_tenants = !matches!(verb, "get" | "list" | "watch") && resource != "leases";
        self.has_code(StatusCode::UNAUTHORIZED) || (self.rejection().is_none() && !is_tenants)
    }

    /// With which to go on, after a list's token has expired.
    pub fn fresh_continue_token(&self) -> Option<&str> {
        let expired = self.rejection().filter(|it| it.code == StatusCode::GONE)?;
        expired.status.metadata.as_ref()?.continue_.as_deref().filter(|it| !it.is_empty())
    }

    /// The value of the `outcome` label for this error.
    pub fn label(&self) -> &'static str {
        match &self.problem {
            CallFailure::TimedOut(_) => "timeout",
            CallFailure::Broken(_) => "connection_error",
            CallFailure::Rejected(rejection) => match rejection.code.as_u16() {
                401 => "unauthorized",
                403 => "forbidden",
                404 => "not_found",
                409 => "conflict",
                429 => "too_many_requests",
                500.. => "server_error",
                _ => "rejected",
            },
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot {}: ", self.action)?;
        match &self.problem {
            CallFailure::TimedOut(limit) => write!(f, "no reply in {limit:?}"),
            CallFailure::Broken(cause) => f.write_str(cause),
            CallFailure::Rejected(rejection) => {
                if rejection.is_authorization_denial() {
                    f.write_str("RBAC does not allow it: ")?;
                }
                let code = rejection.code.as_u16();
                write!(f, "{} (HTTP {code})", one_line(&rejection.status.message))
            }
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        let kind = match &error.problem {
            CallFailure::Rejected(rejection) if rejection.is_lasting() => FailureKind::Denied,
            _ if error.has_code(StatusCode::TOO_MANY_REQUESTS) => FailureKind::Overloaded,
            _ if error.has_code(StatusCode::GATEWAY_TIMEOUT) => FailureKind::TimedOut,
            CallFailure::TimedOut(_) => FailureKind::TimedOut,
            CallFailure::Rejected(_) | CallFailure::Broken(_) => FailureKind::Other,
        };
        let retry_after = error.rejection().and_then(|it| it.retry_after);
        Self { kind, cause: error.to_string(), retry_after }
    }
}

/// An error and its root cause, which HTTP libraries tend to bury.
pub fn one_line_with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
    if let Some(root) = root.map(ToString::to_string).filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    one_line(&text)
}
