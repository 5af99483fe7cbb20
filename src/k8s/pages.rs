//! Lists every object of one kind, a page at a time.

use std::{error::Error, vec};

use bytes::Bytes;
use kube::{
    api::{ListParams, VersionMatch},
    core::Request,
};
use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use tokio::task::JoinSet;

use super::{
    Api, ApiError, Permission,
    client::api::or_protobuf,
    decode::{Slim, protobuf},
};
use crate::engine::{Backoff, Failure, FailureKind};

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

    fn broken(self, error: &dyn Error) -> ApiError {
        ApiError::broken(Permission::new("list", self.resource), error)
    }
}

/// The next page is fetched while one is taken in. Its objects are decoded one at a time, which is far
/// kinder to the allocator than all at once.
pub struct Pages {
    api: Api,
    collection: Collection,
    /// Empty after the last page.
    fetching: JoinSet<(ListParams, Result<Page, ApiError>)>,
    page: Page,
}

#[derive(Default)]
struct Page {
    items: vec::IntoIter<Bytes>,
    is_protobuf: bool,
    /// For the next page. It is empty after the last.
    token: String,
}

#[derive(Deserialize)]
struct JsonPage<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

impl Pages {
    /// With a label `selector`, only the objects that it matches.
    pub fn of(api: &Api, collection: Collection, selector: Option<&str>) -> Self {
        let label_selector = selector.map(str::to_owned);
        let mut params = ListParams { label_selector, ..ListParams::default() }.limit(PAGE_SIZE);
        if collection == Collection::PODS {
            // The API server's cache has them at half the cost. At version 0 it would send all at once.
            params = params.limit(PODS_PER_PAGE).at("1").matching(VersionMatch::NotOlderThan);
        }
        let (fetching, page) = Default::default();
        let mut this = Self { api: api.clone(), collection, fetching, page };
        this.ask_for(params);
        this
    }

    /// `None` after the last one.
    pub async fn next_object(&mut self) -> Result<Option<Value>, ApiError> {
        loop {
            if let Some(item) = self.page.items.next() {
                if let Some(object) = self.decode(item).await? {
                    return Ok(Some(object));
                }
            } else if let Some(fetched) = self.fetching.join_next().await {
                let (params, page) = fetched.expect("a fetch does not panic");
                self.page = page?;
                if !self.page.token.is_empty() {
                    self.ask_for(params.continue_token(&self.page.token));
                }
            } else {
                return Ok(None);
            }
        }
    }

    fn ask_for(&mut self, params: ListParams) {
        let (api, collection) = (self.api.clone(), self.collection);
        self.fetching.spawn(async move {
            // Pods are most of a cluster, and as JSON most of the API server's work.
            let page = Page::read(&api, collection, &params, collection == Collection::PODS).await;
            (params, page)
        });
    }

    /// `None` if it had to be read again, and has gone.
    async fn decode(&self, item: Bytes) -> Result<Option<Value>, ApiError> {
        let broken = |error: &dyn Error| self.collection.broken(error);
        let json = if !self.page.is_protobuf {
            Some(item)
        } else if let Ok(pod) = protobuf::forecast_pod(&item) {
            return Ok(Some(pod));
        } else {
            // A string in protobuf need not be UTF-8. For JSON the API server mends that.
            let (namespace, name) = protobuf::key(&item).map_err(|it| broken(&it))?;
            let fields = format!("metadata.namespace={namespace},metadata.name={name}");
            let params = ListParams::default().fields(&fields).match_any();
            Page::read(&self.api, self.collection, &params, false).await?.items.next()
        };
        let object = json.map(|it| serde_json::from_slice(&it).map(|Slim(object)| object));
        object.transpose().map_err(|it| broken(&it))
    }
}

impl Page {
    async fn read(
        api: &Api,
        collection: Collection,
        params: &ListParams,
        prefers_protobuf: bool,
    ) -> Result<Self, ApiError> {
        let body = match fetch(api, collection, params, prefers_protobuf).await {
            Ok(body) => body,
            // The version of a quiet cache can be compacted at any time. The rest is then read as it is now.
            Err(error) => {
                let token = error.fresh_continue_token().map(str::to_owned);
                return Ok(Self { token: token.ok_or(error)?, ..Self::default() });
            }
        };
        let is_protobuf = protobuf::is_object(&body);
        let (items, token) = if is_protobuf {
            protobuf::page(&body).map_err(|it| collection.broken(&it))?
        } else {
            let JsonPage { metadata, items } =
                serde_json::from_slice(&body).map_err(|it| collection.broken(&it))?;
            let items = items.into_iter().flatten().map(|it| body.slice_ref(it.get().as_bytes()));
            (items.collect(), metadata.r#continue.unwrap_or_default())
        };
        Ok(Self { items: items.into_iter(), is_protobuf, token })
    }
}

async fn fetch(
    api: &Api,
    Collection { root, resource, .. }: Collection,
    params: &ListParams,
    prefers_protobuf: bool,
) -> Result<Bytes, ApiError> {
    let (mut backoff, mut failures) = (Backoff::new(fastrand::u64(..)), 0);
    loop {
        let request = Request::new(format!("{root}/{resource}")).list(params);
        let request = if prefers_protobuf { request.map(or_protobuf) } else { request };
        let result = api.get_bytes(Permission::new("list", resource), request).await;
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
