//! Lists every object of one kind, a page at a time.

use kube::{api::ListParams, core::Request};
use serde::Deserialize;
use serde_json::Value;

use super::{
    Api,
    client::error::{Action, ApiError},
};
use crate::domain::engine::{Backoff, Failure, FailureKind};

/// As kubectl's.
const PAGE_SIZE: u32 = 500;
/// Someone is waiting, so an overloaded server is not waited for for ever.
const ATTEMPTS: u32 = 5;

/// All the objects of one kind, in every namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Collection {
    pub kind: &'static str,
    root: &'static str,
    resource: &'static str,
}

impl Collection {
    pub const NAMESPACES: Self =
        Self { kind: "Namespace", root: "/api/v1", resource: "namespaces" };
    pub const NODES: Self = Self { kind: "Node", root: "/api/v1", resource: "nodes" };
    pub const PODS: Self = Self { kind: "Pod", root: "/api/v1", resource: "pods" };
    pub const JOBS: Self = Self { kind: "Job", root: "/apis/batch/v1", resource: "jobs" };
    pub const BUDGETS: Self = Self {
        kind: "PodDisruptionBudget",
        root: "/apis/policy/v1",
        resource: "poddisruptionbudgets",
    };
    /// What replacing pods first depends on.
    pub const WORKLOADS: [Self; 4] = [
        Self { kind: "ReplicaSet", root: "/apis/apps/v1", resource: "replicasets" },
        Self { kind: "Deployment", root: "/apis/apps/v1", resource: "deployments" },
        Self { kind: "Service", root: "/api/v1", resource: "services" },
        Self { kind: "PersistentVolumeClaim", root: "/api/v1", resource: "persistentvolumeclaims" },
    ];
}

pub struct Pages<'a> {
    api: &'a Api,
    collection: Collection,
    /// `None` after the last page.
    next: Option<ListParams>,
}

#[derive(Deserialize)]
struct Page {
    metadata: Position,
    items: Option<Vec<Value>>,
}

#[derive(Deserialize)]
struct Position {
    r#continue: Option<String>,
}

impl<'a> Pages<'a> {
    pub fn of(api: &'a Api, collection: Collection) -> Self {
        Self { api, collection, next: Some(ListParams::default().limit(PAGE_SIZE)) }
    }

    /// Only the objects that this label selector matches.
    #[must_use]
    pub fn labelled(self, selector: &str) -> Self {
        Self { next: self.next.map(|it| it.labels(selector)), ..self }
    }

    /// `None` after the last page, or after an error.
    pub async fn next(&mut self) -> Option<Result<Vec<Value>, ApiError>> {
        let params = self.next.take()?;
        Some(self.fetch(&params).await.map(|page| {
            let token = page.metadata.r#continue.filter(|it| !it.is_empty());
            self.next = token.map(|it| params.continue_token(&it));
            page.items.unwrap_or_default()
        }))
    }

    async fn fetch(&self, params: &ListParams) -> Result<Page, ApiError> {
        let Collection { root, resource, .. } = self.collection;
        let (mut backoff, mut failures) = (Backoff::new(fastrand::u64(..)), 0);
        loop {
            let request = Request::new(format!("{root}/{resource}")).list(params);
            let result = self.api.get(Action::new("list", resource), request).await;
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
