//! The least that any client can do: it knows the pods, watches nothing and writes no Event.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use testbed::{client::Client, objects::pod_path};

use crate::{
    Bench,
    observer::{Metadata, Object},
};

/// As many as taint-evictor has in flight by default.
const CALLS: usize = 32;

pub struct Bare {
    client: Client,
    evictions: Vec<Value>,
}

impl Bare {
    /// Lists the pods, and connects to `cluster` with taint-evictor's account.
    pub async fn prepare(bench: &Bench, cluster: &Value) -> Result<Self> {
        let list = http::Request::get("/api/v1/namespaces/default/pods?resourceVersion=0");
        let list = list
            .header("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let list: List = bench.plane.client.0.request(list.body(Vec::new())?).await?;
        let kubeconfig = bench.plane.service_account_kubeconfig(cluster).await?;
        let client = Client::from_kubeconfig(&kubeconfig).await?;
        client.open_connections(CALLS).await?;
        Ok(Self {
            client,
            evictions: list.items.iter().map(|it| eviction_of(&it.metadata)).collect(),
        })
    }

    pub async fn evict_all(&self) -> Result<()> {
        let evict = async |eviction: &Value| {
            let pod = pod_path(eviction["metadata"]["name"].as_str().context("no name")?);
            self.client.post(&format!("{pod}/eviction"), eviction).await.map(drop)
        };
        stream::iter(&self.evictions).map(evict).buffer_unordered(CALLS).try_collect().await
    }
}

#[derive(Deserialize)]
struct List {
    items: Vec<Object>,
}

fn eviction_of(pod: &Metadata) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid, "resourceVersion": pod.resource_version}},
    })
}
