//! Lists every object of one kind, a page at a time.

use std::error::Error;

use bytes::Bytes;
use kube::{
    api::{ListParams, VersionMatch},
    core::Request,
};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Api,
    client::{
        api::or_protobuf,
        error::{Action, ApiError},
    },
    decode::{Slim, protobuf},
};
use crate::domain::engine::{Backoff, Failure, FailureKind};

/// As kubectl's.
const PAGE_SIZE: u32 = 500;
/// For each page the cache walks all that are left.
const PODS_PER_PAGE: u32 = 1000;
/// Someone is waiting, so an overloaded server is not waited for for ever.
const ATTEMPTS: u32 = 5;

/// All the objects of one kind, in every namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Collection {
    pub kind: &'static str,
    pub resource: &'static str,
    root: &'static str,
}

impl Collection {
    pub const NODES: Self = Self::core("Node", "nodes");
    pub const BUDGETS: Self =
        Self::of("/apis/policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");
    /// What every forecast reads.
    pub const CLUSTER: [Self; 3] = [Self::core("Namespace", "namespaces"), Self::NODES, Self::PODS];
    /// What a forecast reads if it has a use for them. Owners come before the claims that they mount.
    pub const FURTHER: [Self; 16] = [
        Self::of("/apis/apps/v1", "ReplicaSet", "replicasets"),
        Self::of("/apis/apps/v1", "Deployment", "deployments"),
        Self::of("/apis/apps/v1", "StatefulSet", "statefulsets"),
        Self::of("/apis/apps/v1", "DaemonSet", "daemonsets"),
        Self::of("/apis/batch/v1", "Job", "jobs"),
        Self::core("ReplicationController", "replicationcontrollers"),
        Self::core("Service", "services"),
        Self::core("PersistentVolumeClaim", "persistentvolumeclaims"),
        Self::core("PersistentVolume", "persistentvolumes"),
        Self::of("/apis/storage.k8s.io/v1", "StorageClass", "storageclasses"),
        Self::of("/apis/storage.k8s.io/v1", "CSINode", "csinodes"),
        Self::of("/apis/storage.k8s.io/v1", "CSIDriver", "csidrivers"),
        Self::core("LimitRange", "limitranges"),
        Self::core("ResourceQuota", "resourcequotas"),
        Self::of("/apis/scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
        Self::of("/apis/resource.k8s.io/v1", "DeviceClass", "deviceclasses"),
    ];
    const PODS: Self = Self::core("Pod", "pods");

    const fn of(root: &'static str, kind: &'static str, resource: &'static str) -> Self {
        Self { kind, resource, root }
    }

    const fn core(kind: &'static str, resource: &'static str) -> Self {
        Self::of("/api/v1", kind, resource)
    }
}

pub struct Pages<'a> {
    api: &'a Api,
    collection: Collection,
    /// `None` after the last page.
    next: Option<ListParams>,
}

/// The objects of one page. They are built one at a time, as they are taken.
pub type Page = Box<dyn Iterator<Item = Value> + Send>;

#[derive(Deserialize)]
struct JsonPage {
    metadata: Position,
    items: Option<Vec<Slim>>,
}

#[derive(Deserialize)]
struct Position {
    r#continue: Option<String>,
}

impl<'a> Pages<'a> {
    pub fn of(api: &'a Api, collection: Collection) -> Self {
        let mut params = ListParams::default().limit(PAGE_SIZE);
        if collection == Collection::PODS {
            // The API server's cache has them at a third of the cost. At version 0 it would send all at once.
            params = params.limit(PODS_PER_PAGE).at("1").matching(VersionMatch::NotOlderThan);
        }
        Self { api, collection, next: Some(params) }
    }

    /// Only the objects that this label selector matches.
    #[must_use]
    pub fn labelled(self, selector: &str) -> Self {
        Self { next: self.next.map(|it| it.labels(selector)), ..self }
    }

    /// `None` after the last page, or after an error.
    pub async fn next(&mut self) -> Option<Result<Page, ApiError>> {
        let (params, is_pods) = (self.next.take()?, self.collection == Collection::PODS);
        // Pods are most of a cluster, and as JSON most of the API server's work.
        let decoded = match self.fetch(&params, is_pods).await.map(|body| self.decode(&body)) {
            // A string in protobuf need not be UTF-8. For JSON the API server mends that.
            Ok(Err(_)) if is_pods => {
                self.fetch(&params, false).await.and_then(|body| self.decode(&body))
            }
            other => other.flatten(),
        };
        // The version of a quiet cache can be compacted at any time. The rest is then read as it is now.
        let decoded = decoded.or_else(|error| match error.fresh_continue_token() {
            Some(token) => Ok((Box::new(std::iter::empty()) as Page, token.to_owned())),
            None => Err(error),
        });
        Some(decoded.map(|(page, token)| {
            self.next = (!token.is_empty()).then(|| params.continue_token(&token));
            page
        }))
    }

    /// With the token for the next page.
    fn decode(&self, body: &Bytes) -> Result<(Page, String), ApiError> {
        let broken = |error: &dyn Error| {
            ApiError::broken(Action::new("list", self.collection.resource), error)
        };
        if protobuf::is_object(body) {
            let (pods, token) = protobuf::pod_page(body).map_err(|it| broken(&it))?;
            return Ok((Box::new(pods), token));
        }
        let JsonPage { metadata, items } =
            serde_json::from_slice(body).map_err(|it| broken(&it))?;
        Ok((
            Box::new(items.into_iter().flatten().map(|it| it.0)),
            metadata.r#continue.unwrap_or_default(),
        ))
    }

    async fn fetch(&self, params: &ListParams, in_protobuf: bool) -> Result<Bytes, ApiError> {
        let Collection { root, resource, .. } = self.collection;
        let (mut backoff, mut failures) = (Backoff::new(fastrand::u64(..)), 0);
        loop {
            let request = Request::new(format!("{root}/{resource}")).list(params);
            let request = if in_protobuf { request.map(or_protobuf) } else { request };
            let result = self.api.call(Action::new("list", resource), request).await;
            failures += 1;
            match result.as_ref().map_err(|error| Failure::from(error.clone())) {
                Err(Failure { kind: FailureKind::Overloaded, retry_after, .. })
                    if failures < ATTEMPTS =>
                {
                    tokio::time::sleep(backoff.after(failures, retry_after)).await;
                }
                _ => return result,
            }
        }
    }
}
