//! Lists the objects of a live cluster, and gives each the shape that it has in a file.

pub mod collections;
mod protobuf;
mod slim;

use std::error::Error;

use http::StatusCode;
use kube::api::{ListParams, VersionMatch};
use serde_json::Value;

use self::{
    collections::{CLUSTER, FURTHER, NAMESPACES, PODS},
    slim::Slim,
};
use super::{objects::SnapshotBuilder, reading};
use crate::{
    cli::progress::Counter,
    forecast::ForecastError,
    k8s::{Api, ApiError, Collection, EncodedObject, Encoding, PAGE_SIZE, Pages},
};

/// For each page the cache walks all that are left.
const PODS_PER_PAGE: u32 = 1000;

/// The listing of a live cluster.
pub struct Listing<'a> {
    api: &'a Api,
    server: &'a str,
    cluster: &'a mut SnapshotBuilder,
    counter: Counter,
    objects: usize,
}

impl<'a> Listing<'a> {
    pub fn new(api: &'a Api, server: &'a str, cluster: &'a mut SnapshotBuilder) -> Self {
        Self { api, server, cluster, counter: Counter::new(), objects: 0 }
    }

    /// Returns the resources that it was not allowed to list.
    pub async fn list_all(
        mut self,
        required: &[Collection],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<&'static str>, ForecastError> {
        for &collection in CLUSTER.iter().chain(required) {
            self.list(collection).await?;
        }
        let mut forbidden = Vec::new();
        for collection @ Collection { kind, resource, .. } in FURTHER {
            if self.cluster.cannot_do_without(kind) {
                self.list(collection).await?;
            } else if self.cluster.needs(kind) || is_wanted(kind) {
                match self.list(collection).await {
                    Err(ForecastError::Api { cause, .. })
                        if cause.has_code(StatusCode::FORBIDDEN) =>
                    {
                        forbidden.push(resource);
                    }
                    // This Kubernetes is older than the kind.
                    Err(ForecastError::Api { cause, .. })
                        if cause.has_code(StatusCode::NOT_FOUND) => {}
                    other => other?,
                }
            }
        }
        Ok(forbidden)
    }

    /// Only this pod, its namespace and its node. By lists, so that it needs no permission that a plan does not.
    pub async fn list_around(mut self, namespace: &str, pod: &str) -> Result<(), ForecastError> {
        self.add_pages(PODS, pod_named(self.api, namespace, pod)).await?;
        let node = self.cluster.last_pods_node();
        for (collection, name) in
            [(NAMESPACES, Some(namespace)), (Collection::NODES, node.as_deref())]
        {
            if let Some(name) = name {
                let pages = selected(self.api, collection, &format!("metadata.name={name}"));
                self.add_pages(collection, pages).await?;
            }
        }
        Ok(())
    }

    async fn list(&mut self, collection: Collection) -> Result<(), ForecastError> {
        self.cluster.begin_listing(collection.kind);
        self.add_pages(collection, pages_of(self.api, collection)).await?;
        self.cluster.end_listing(collection.kind);
        Ok(())
    }

    async fn add_pages(
        &mut self,
        collection: Collection,
        mut pages: Pages,
    ) -> Result<(), ForecastError> {
        let failed = |cause| ForecastError::Api { server: self.server.to_owned(), cause };
        while let Some(encoded) = pages.next_object().await.map_err(failed)? {
            let Some(object) = decode(self.api, collection, encoded).await.map_err(failed)? else {
                continue;
            };
            self.cluster.add(collection.kind, object).map_err(ForecastError::OddObject)?;
            self.objects += 1;
            self.counter.show(|| reading(self.server, self.objects));
        }
        Ok(())
    }
}

fn selected(api: &Api, collection: Collection, fields: &str) -> Pages {
    Pages::of(api, collection, ListParams::default().fields(fields).match_any(), Encoding::Json)
}

fn pod_named(api: &Api, namespace: &str, name: &str) -> Pages {
    selected(api, PODS, &format!("metadata.namespace={namespace},metadata.name={name}"))
}

fn pages_of(api: &Api, collection: Collection) -> Pages {
    let params = ListParams::default();
    if collection != PODS {
        return Pages::of(api, collection, params.limit(PAGE_SIZE), Encoding::Json);
    }
    // The API server's cache has them at half the cost. At version 0 it would send all at once.
    let params = params.limit(PODS_PER_PAGE).at("1").matching(VersionMatch::NotOlderThan);
    // Pods are most of a cluster, and as JSON most of the API server's work.
    Pages::of(api, collection, params, Encoding::Protobuf)
}

/// `None` if it had to be read again, and has gone.
async fn decode(
    api: &Api,
    collection: Collection,
    object: EncodedObject,
) -> Result<Option<Value>, ApiError> {
    let broken = |error: &dyn Error| collection.broken(error);
    let json = if object.encoding == Encoding::Json {
        Some(object)
    } else if let Ok(pod) = protobuf::pod(&object.bytes) {
        return Ok(Some(pod));
    } else {
        // A string in protobuf need not be UTF-8. For JSON the API server mends that.
        let (namespace, name) = protobuf::key(&object.bytes).map_err(|it| broken(&it))?;
        pod_named(api, &namespace, &name).next_object().await?
    };
    let object = json.map(|it| serde_json::from_slice(&it.bytes).map(|Slim(object)| object));
    object.transpose().map_err(|it| broken(&it))
}
