//! Makes many pods and nodes quickly, by writing copies of one straight into etcd.

use std::cell::Cell;

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    control_plane::ControlPlane,
    objects::tolerating,
    wait_until,
};

use crate::specimens::{self, APP, NODE, POD, ZONE, fill_in, node_name};

const PODS: &str = "/registry/pods/default/";
const NODES: &str = "/registry/minions/";

/// etcd takes at most 128 writes in a transaction.
const BATCH: usize = 100;
pub const REPLICAS: u32 = 10;

/// An object as etcd holds it.
pub struct Template {
    key: String,
    path: String,
    stored: Vec<u8>,
    /// The end of its UID, which serves as one more placeholder.
    uid_tail: String,
    pub json_bytes: usize,
}

/// A copy of a [`Template`].
pub struct Record {
    pub name: String,
    path: String,
    key: Vec<u8>,
    stored: Vec<u8>,
}

pub struct Fleet {
    client: Client,
    etcd: Client,
    /// It outlasts the benchmark on an unreachable node.
    pub pod: Template,
    pub node: Template,
    /// No two copies get the same number, so nothing carries over between rounds.
    made: Cell<u32>,
}

/// What tells pod number `pod` on `node` from the others.
pub fn pod_numbers(pod: u32, node: u32) -> [(&'static str, u32); 3] {
    [(POD, pod), (NODE, node), (APP, pod / REPLICAS % 100_000)]
}

pub fn node_numbers(node: u32) -> [(&'static str, u32); 2] {
    [(NODE, node), (ZONE, node % 3)]
}

impl Template {
    /// Takes `object` out of the cluster.
    async fn of(object: &Value, client: &Client, etcd: &Client) -> Result<Self> {
        let field = |name| object["metadata"][name].as_str().context("no metadata");
        let (kind, path) = (object["kind"].as_str().context("no kind")?, path_of(object)?);
        let resource =
            if kind == "Node" { "minions".to_owned() } else { format!("{}s", kind.to_lowercase()) };
        let namespace = field("namespace").map(|it| format!("{it}/")).unwrap_or_default();
        let key = format!("/registry/{resource}/{namespace}{}", field("name")?);
        let found = etcd.post("/v3/kv/range", &json!({"key": BASE64.encode(&key)})).await?;
        let stored = BASE64.decode(found["kvs"][0]["value"].as_str().context("not in etcd")?)?;
        specimens::remove(client, object).await?;
        let uid_tail = field("uid")?[24..].to_owned();
        Ok(Self { key, path, stored, uid_tail, json_bytes: object.to_string().len() })
    }

    fn copy(&self, serial: u32, numbers: &[(&str, u32)]) -> Record {
        let key = fill_in(self.key.as_bytes(), numbers);
        let name = String::from_utf8_lossy(&key).rsplit('/').next().unwrap_or_default().to_owned();
        // An odd factor keeps them distinct, and scatters them as random ones are.
        let numbers = [numbers, &[(&self.uid_tail, serial.wrapping_mul(0x9e37_79b9))]].concat();
        Record {
            name,
            path: String::from_utf8_lossy(&fill_in(self.path.as_bytes(), &numbers)).into(),
            key,
            stored: fill_in(&self.stored, &numbers),
        }
    }
}

impl Fleet {
    pub async fn new(plane: &ControlPlane) -> Result<Self> {
        let (client, etcd) = (plane.client.clone(), plane.etcd_client()?);
        let patient = tolerating("node.kubernetes.io/unreachable", Some(86_400));
        let pod = specimens::create_pod(&client, &json!({"tolerations": patient})).await?;
        let node = specimens::create_node(&client).await?;
        Ok(Self {
            pod: Template::of(&pod, &client, &etcd).await?,
            node: Template::of(&node, &client, &etcd).await?,
            made: Cell::new(0),
            client,
            etcd,
        })
    }

    pub async fn pod_tolerating(&self, tolerations: Value) -> Result<Template> {
        let pod = specimens::create_pod(&self.client, &json!({"tolerations": tolerations})).await?;
        self.template_of(&pod).await
    }

    /// Takes `object` out of the cluster.
    pub async fn template_of(&self, object: &Value) -> Result<Template> {
        Template::of(object, &self.client, &self.etcd).await
    }

    /// An object that has yet to be written.
    pub fn copy(&self, template: &Template, numbers: &[(&str, u32)]) -> Record {
        template.copy(self.next_serial(), numbers)
    }

    /// A pod that has yet to be written.
    pub fn copy_pod(&self, template: &Template, node: u32) -> Record {
        let serial = self.next_serial();
        template.copy(serial, &pod_numbers(serial, node))
    }

    /// Replaces the cluster's contents with untainted nodes that each hold so many pods.
    pub async fn reset(&self, nodes: u32, pods_per_node: u32) -> Result<()> {
        self.reset_nodes(nodes).await?;
        self.write((0..nodes * pods_per_node).map(|n| self.copy_pod(&self.pod, n % nodes))).await
    }

    /// The same, but the pods are of all [`specimens::varieties`], a workload has 1 to 10 of them,
    /// and the fullest nodes have several times as many as the emptiest.
    pub async fn reset_untidy(&self, nodes: u32, pods_per_node: u32) -> Result<()> {
        let mut varieties = Vec::new();
        for (owner, spec) in specimens::varieties() {
            let pod = specimens::create_pod_of(&self.client, owner, &spec).await?;
            varieties.push(self.template_of(&pod).await?);
        }
        self.reset_nodes(nodes).await?;
        let mut rng = fastrand::Rng::with_seed(1);
        let sizes: Vec<_> = (0..nodes * pods_per_node).map(|_| rng.usize(1..=10)).collect();
        let apps = (0_u32..).zip(sizes).flat_map(|(app, size)| std::iter::repeat_n(app, size));
        let pods = apps.zip(0..nodes * pods_per_node).map(|(app, pod)| {
            let node = rng.u32(0..nodes).min(rng.u32(0..2 * nodes));
            let variety = &varieties[app as usize % varieties.len()];
            self.copy(variety, &[(POD, pod), (NODE, node), (APP, app)])
        });
        self.write(pods).await
    }

    async fn reset_nodes(&self, nodes: u32) -> Result<()> {
        for prefix in [PODS, NODES, "/registry/events/"] {
            let [key, end] = [prefix, &format!("{prefix}~")].map(|it| BASE64.encode(it));
            self.etcd.post("/v3/kv/deleterange", &json!({"key": key, "range_end": end})).await?;
        }
        let copies = (0..nodes).map(|node| self.copy(&self.node, &node_numbers(node)));
        self.write(copies).await
    }

    /// Writes `records`, and waits until the API server's cache has them.
    pub async fn write(&self, records: impl Iterator<Item = Record>) -> Result<()> {
        let mut batches = stream::iter(records).chunks(BATCH);
        while let Some(batch) = batches.next().await {
            let puts: Vec<_> = batch.iter().map(|it| json!({"requestPut": it.as_put()})).collect();
            let reply = self.etcd.post("/v3/kv/txn", &json!({"success": puts})).await?;
            // A read at a version waits for the cache, so the writes cannot run away from it.
            let version = reply["header"]["revision"].as_str().context("no revision")?;
            let path = format!("{}?resourceVersion={version}", batch[batch.len() - 1].path);
            wait_until("the API server's cache", async || Ok(self.client.is_ok(&path).await))
                .await?;
        }
        Ok(())
    }

    pub async fn put(&self, record: &Record) -> Result<Value> {
        self.etcd.post("/v3/kv/put", &record.as_put()).await
    }

    pub async fn delete(&self, record: &Record) -> Result<Value> {
        self.etcd.post("/v3/kv/deleterange", &json!({"key": BASE64.encode(&record.key)})).await
    }

    /// Gives the first `nodes` nodes this taint, through the API server.
    pub async fn taint(&self, nodes: u32, taint: &str) -> Result<()> {
        self.set_taints(nodes, &[taint]).await
    }

    pub async fn set_taints(&self, nodes: u32, taints: &[&str]) -> Result<()> {
        let one = async |node| self.client.set_taints(&node_name(node), taints).await.map(drop);
        stream::iter(0..nodes).map(one).buffer_unordered(16).try_collect().await
    }

    fn next_serial(&self) -> u32 {
        self.made.replace(self.made.get() + 1) + 1
    }
}

impl Record {
    fn as_put(&self) -> Value {
        json!({"key": BASE64.encode(&self.key), "value": BASE64.encode(&self.stored)})
    }
}
