//! Gets the real scheduler's exact answer about a pod, without letting it place one.
//!
//! An extender records the nodes that it is offered, and then refuses the binding. The scores in
//! between are read from the scheduler's log.

use std::{
    cmp::Reverse,
    collections::HashMap,
    fs,
    sync::{Arc, Mutex},
};

use anyhow::{Context, Result};
use axum::{Router, extract::State, routing::post};
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use crate::{
    client::{Client, path_of},
    control_plane::{ADMIN, ControlPlane},
    objects::{condition, yaml},
    process::Process,
    wait_for,
};

/// The nodes that passed, by the name of the pod.
type Offers = Arc<Mutex<HashMap<String, Vec<String>>>>;

pub struct Oracle {
    client: Client,
    scheduler: Process,
    offers: Offers,
    _extender: JoinSet<std::io::Result<()>>,
}

impl Oracle {
    /// A scheduler that starts now has surely seen the whole cluster before it takes a pod.
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let (listener, offers) = (TcpListener::bind("127.0.0.1:0").await?, Offers::default());
        let mut config = yaml(
            "
            apiVersion: kubescheduler.config.k8s.io/v1
            kind: KubeSchedulerConfiguration
            clientConnection: {qps: 1000, burst: 1000}
            extenders: [{filterVerb: filter, bindVerb: bind, nodeCacheCapable: true}]
            profiles:
            - plugins:
                postFilter: {disabled: [{name: '*'}]}
                reserve: &unbound {disabled: [{name: VolumeBinding}]}
                preBind: *unbound",
        );
        config["clientConnection"]["kubeconfig"] = json!(plane.kubeconfig(ADMIN)?);
        config["extenders"][0]["urlPrefix"] = format!("http://{}", listener.local_addr()?).into();
        fs::write(plane.dir().join("scheduler.json"), config.to_string())?;
        fs::write(plane.dir().join("kube-scheduler.log"), "")?;
        let routes = Router::new()
            .route("/filter", post(filter))
            .route("/bind", post(async || r#"{"Error": "only asking"}"#))
            .with_state(offers.clone());
        let mut extender = JoinSet::new();
        extender.spawn(axum::serve(listener, routes).into_future());
        let scheduler =
            plane.start_scheduler(&["--config=scheduler.json", "--vmodule=schedule_one=10"])?;
        Ok(Self { client: plane.client.clone(), scheduler, offers, _extender: extender })
    }

    /// For each manifest, the `nodes`, `node` and `message` that `fit` should give.
    pub async fn ask(mut self, manifests: &[Value]) -> Result<Vec<Value>> {
        let mut messages = Vec::new();
        // One at a time: until its binding fails, a pod takes up room.
        for manifest in manifests {
            messages.push(self.message_for(manifest).await.with_context(|| manifest.to_string())?);
        }
        let log = self.scheduler.log();
        let scores: Vec<_> = log.lines().filter_map(final_score).collect();
        let answer = |(manifest, message): (&Value, String)| {
            let name = manifest["metadata"]["name"].as_str().unwrap();
            let mut nodes = self.offers.lock().unwrap().remove(name).unwrap_or_default();
            nodes.sort();
            let own = scores.iter().filter(|it| it.0 == name);
            let best = own.map(|&(_, node, score)| (Reverse(score), node)).min().map(|it| it.1);
            // The scheduler does not score a lone node.
            let node = if let [only] = &nodes[..] { Some(&**only) } else { best };
            json!({"node": node, "message": if nodes.is_empty() { &message } else { "" }, "nodes": nodes})
        };
        Ok(manifests.iter().zip(messages).map(answer).collect())
    }

    async fn message_for(&mut self, manifest: &Value) -> Result<String> {
        let mut pod = self.client.create(manifest).await?;
        if pod["kind"] == "ReplicaSet" {
            pod = self.client.create(&pod_of(&pod)).await?;
        }
        let path = path_of(&pod)?;
        let message = wait_for("the scheduler's answer", async || {
            self.scheduler.ensure_running()?;
            let pod = self.client.get(&path).await?;
            Ok(condition(&pod, "PodScheduled")["message"].as_str().map(str::to_owned))
        });
        let message = message.await?;
        self.client.delete(&path).await?;
        Ok(message)
    }
}

/// Passes every node the first time, and none when the pod is tried again.
async fn filter(State(offers): State<Offers>, body: String) -> String {
    let asked: Value = serde_json::from_str(&body).unwrap();
    let name = asked["Pod"]["metadata"]["name"].as_str().unwrap().to_owned();
    let mut passed = Vec::new();
    offers.lock().unwrap().entry(name).or_insert_with(|| {
        passed = serde_json::from_value(asked["NodeNames"].clone()).unwrap();
        passed.clone()
    });
    json!({"NodeNames": passed}).to_string()
}

fn pod_of(set: &Value) -> Value {
    let (owner, mut pod) = (&set["metadata"], set["spec"]["template"].clone());
    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["name"] = owner["name"].clone();
    pod["metadata"]["namespace"] = owner["namespace"].clone();
    pod["metadata"]["ownerReferences"] = json!([{
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "controller": true,
        "name": owner["name"], "uid": owner["uid"],
    }]);
    pod
}

/// The pod's name, the node and the score, if the line gives a final score.
fn final_score(line: &str) -> Option<(&str, &str, i64)> {
    let fields = line.split_once("Calculated node's final score for pod")?.1;
    let field =
        |name| Some(fields.split(' ').find_map(|it| it.strip_prefix(name))?.trim_matches('"'));
    Some((field("pod=")?.split_once('/')?.1, field("node=")?, field("score=")?.parse().ok()?))
}
