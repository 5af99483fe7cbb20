//! Sends requests. Every call has a time limit, and none is retried here.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::future::OptionFuture;
use http::{HeaderValue, Method, Request, Response, StatusCode, header::ACCEPT};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{api::Portforwarder, client::Body};
use serde::de::DeserializeOwned;

use super::error::{CallFailure, Rejection};
use crate::{
    k8s::{ApiError, Connection, LeaseGuard, Permission, decode::Detail},
    model::ResourceVersion,
};

/// The way to the API server.
#[derive(Clone)]
pub struct Api {
    connection: Connection,
    observer: Option<CallObserver>,
    lease_guard: Option<LeaseGuard>,
    time_limit: Option<Duration>,
    pub(in crate::k8s) detail: Detail,
}

/// Takes the verb, the resource and the outcome of a call.
pub type CallObserver = Arc<dyn Fn(&str, &str, &str) + Send + Sync>;

/// A request as `kube` builds it. Building fails only for a name that no object can have.
pub type Built = Result<Request<Vec<u8>>, kube::core::request::Error>;

pub(in crate::k8s) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";

/// The same request, but the server may answer in protobuf.
pub(in crate::k8s) fn or_protobuf(mut request: Request<Vec<u8>>) -> Request<Vec<u8>> {
    let accepted =
        HeaderValue::from_static("application/vnd.kubernetes.protobuf, application/json");
    request.headers_mut().insert(ACCEPT, accepted);
    request
}

impl Api {
    pub fn new(connection: Connection) -> Self {
        Self {
            connection,
            observer: None,
            lease_guard: None,
            time_limit: None,
            detail: Detail::Slim,
        }
    }

    /// The same, but `observer` is told of every call.
    pub fn observed_by(&self, observer: CallObserver) -> Self {
        Self { observer: Some(observer), ..self.clone() }
    }

    /// The same, but a call is refused or abandoned once `lease_guard` has lapsed.
    pub fn under(&self, lease_guard: LeaseGuard) -> Self {
        Self { lease_guard: Some(lease_guard), ..self.clone() }
    }

    /// The same, with this time limit on every call.
    pub fn within(&self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self.clone() }
    }

    /// The same, but pods keep what budgets look at.
    pub fn with_pdb_inputs(&self) -> Self {
        Self { detail: Detail::WithPdbInputs, ..self.clone() }
    }

    /// The pod's own namespace, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        self.connection.namespace()
    }

    pub(in crate::k8s) fn is_encrypted(&self) -> bool {
        self.connection.server().starts_with("https:")
    }

    /// Sends a GET, and returns the whole body of a successful reply.
    pub(in crate::k8s) async fn get_bytes(
        &self,
        action: Permission,
        request: Built,
    ) -> Result<Bytes, ApiError> {
        let request = request.map_err(|error| ApiError::broken(action, &error))?;
        self.fetch(action, request.map(Body::from)).await
    }

    /// Sends a GET, and decodes a successful reply.
    pub async fn get<T: DeserializeOwned>(
        &self,
        action: Permission,
        request: Built,
    ) -> Result<T, ApiError> {
        let body = self.get_bytes(action, request).await?;
        serde_json::from_slice(&body).map_err(|error| ApiError::broken(action, &error))
    }

    /// Reads one object; `None` if the API server says that there is no such object.
    pub async fn find<T: DeserializeOwned>(
        &self,
        action: Permission,
        request: Built,
    ) -> Result<Option<T>, ApiError> {
        match self.get(action, request).await {
            Err(error) if error.rejection().is_some_and(|it| it.is_missing(action.resource)) => {
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// A client for `kube`'s own list and watch code, whose errors carry an [`ApiError`].
    ///
    /// That code renews a watch without a word, so `on_watch` is told of each that is accepted,
    /// and of the version that it starts from.
    pub(in crate::k8s) fn watch_client(
        &self,
        resource: &'static str,
        on_watch: impl Fn(ResourceVersion) + Clone + Send + 'static,
    ) -> kube::Client {
        let api = self.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let (api, on_watch) = (api.clone(), on_watch.clone());
            async move {
                let query = request.uri().query().unwrap_or_default();
                if query.split('&').any(|pair| pair == "watch=true") {
                    let from = query.split('&').find_map(|it| it.strip_prefix("resourceVersion="));
                    let from = from.and_then(ResourceVersion::parse).unwrap_or_default();
                    let response = api.watch(resource, request).await?;
                    on_watch(from);
                    Ok::<_, ApiError>(response)
                } else {
                    let body = api.fetch(Permission::new("list", resource), request).await?;
                    Ok(Response::new(Body::from(body)))
                }
            }
        });
        kube::Client::new(service, "")
    }

    /// Opens a watch. The time limit is only on its being accepted.
    pub(in crate::k8s) async fn watch(
        &self,
        resource: &'static str,
        request: Request<Body>,
    ) -> Result<Response<Body>, ApiError> {
        let action = Permission::new("watch", resource);
        self.guarded(action, self.send(action, only_get(action, request)?)).await
    }

    /// Opens a port-forward to one port of a pod.
    pub async fn port_forward(
        &self,
        namespace: &str,
        pod: &str,
        port: u16,
    ) -> Result<Portforwarder, ApiError> {
        let action = Permission::new("get", "pods/portforward");
        let pods = kube::Api::<Pod>::namespaced(self.connection.client(), namespace);
        let opened = async {
            pods.portforward(pod, &[port]).await.map_err(|error| match error {
                kube::Error::Api(status) => {
                    let code = StatusCode::from_u16(status.code).unwrap_or(StatusCode::BAD_GATEWAY);
                    let rejection = Rejection { code, status: *status, retry_after: None };
                    ApiError { action, problem: CallFailure::Rejected(Box::new(rejection)) }
                }
                other => ApiError::broken(action, &other),
            })
        };
        self.guarded(action, opened).await
    }

    async fn fetch(&self, action: Permission, request: Request<Body>) -> Result<Bytes, ApiError> {
        self.send_any_method(action, only_get(action, request)?).await
    }

    /// Only for `writes`.
    pub(in crate::k8s) async fn send_any_method(
        &self,
        action: Permission,
        request: Request<Body>,
    ) -> Result<Bytes, ApiError> {
        let whole = async { read(action, self.send(action, request).await?.into_body()).await };
        self.guarded(action, whole).await
    }

    async fn send(
        &self,
        action: Permission,
        request: Request<Body>,
    ) -> Result<Response<Body>, ApiError> {
        let sent = self.connection.client().send(request).await;
        let response = sent.map_err(|error| ApiError::broken(action, &error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let rejection = Rejection::new(head.status, &head.headers, &read(action, body).await?);
        let problem = CallFailure::Rejected(Box::new(rejection));
        Err(ApiError { action, problem })
    }

    async fn guarded<T>(
        &self,
        action: Permission,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let limit = self.time_limit.unwrap_or(time_limit(action));
        let lapsed = OptionFuture::from(self.lease_guard.as_ref().map(LeaseGuard::lapsed));
        let result = tokio::select! {
            biased;
            Some(()) = lapsed => {
                let problem = CallFailure::Broken("this replica is no longer the leader".to_owned());
                return Err(ApiError { action, problem });
            }
            result = call => result,
            () = tokio::time::sleep(limit) => {
                Err(ApiError { action, problem: CallFailure::TimedOut(limit) })
            }
        };
        let outcome = result.as_ref().map_or_else(ApiError::label, |_| "success");
        if let Some(observe) = &self.observer {
            observe(action.verb, action.resource, outcome);
        }
        if result.as_ref().is_err_and(ApiError::casts_doubt_on_client) {
            self.connection.renew();
        }
        result
    }
}

fn only_get(action: Permission, request: Request<Body>) -> Result<Request<Body>, ApiError> {
    if request.method() == Method::GET {
        Ok(request)
    } else {
        Err(ApiError {
            action,
            problem: CallFailure::Broken("only a read may be sent here".to_owned()),
        })
    }
}

async fn read(action: Permission, body: Body) -> Result<Bytes, ApiError> {
    let collected = body.collect().await.map_err(|error| ApiError::broken(action, &error))?;
    Ok(collected.to_bytes())
}

fn time_limit(action: Permission) -> Duration {
    Duration::from_secs(match action.verb {
        "get" | "watch" => 10,
        "list" => 30,
        // A write may wait 30 s for a dead webhook. Giving up sooner would miss that refusal.
        _ => 40,
    })
}
