//! Replacing first, under the service account, with the real controllers and scheduler.
//!
//! A test runs many [`App`]s on one control plane, each with a namespace and nodes of its own.

mod availability;
mod confinement;
mod differential;
mod draining;
mod interruptions;
mod marks;
mod neighbours;
mod obstacles;
mod races;
mod runner;
mod setbacks;
mod ways_out;

use std::fs;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    control_plane::ADMIN,
    controller::Controller,
    objects::node_path,
    process::Process,
    snapshots::{Printed, printed},
    workloads::{Runners, deployment},
};

use self::runner::eventually;
use crate::test_cluster::{PLANNED, TestCluster};

const MARKER: &str = "taint-evictor-detached";
const REQUESTED: &str = "TaintReplacementRequested";
const CANCELLED: &str = "TaintReplacementCancelled";
const FAILED: &str = "TaintReplacementFailed";
const POLICY: &str = "--policy=policy.yaml";
const RULES: &str = "
- {name: drains, match: {taints: [node.kubernetes.io/unschedulable]}, unblockDrain: true}
- {name: brief, match: {namespaces: [brief-*]}, replaceTimeout: 20s}
- {name: quick, match: {namespaces: [quick-*]}, replaceTimeout: 8s}
- {name: patient, match: {namespaces: [patient-*]}, replaceTimeout: never}
- {name: plain, match: {namespaces: [plain-*]}, replaceFirst: false}
- {name: planned, replaceFirst: true}";

/// A cluster in which Deployments really run, with a policy that replaces their pods first.
struct WorkloadCluster {
    runners: Runners,
    base: TestCluster,
}

/// Why a pod has to leave its node.
#[derive(Clone, Copy)]
enum Cause {
    Taint,
    Cordon,
}

/// The Deployment `web`, whose pods began on the node `NAME-old`. `NAME-new` has room for more.
struct App<'a> {
    cluster: &'a WorkloadCluster,
    client: &'a Client,
    name: &'a str,
    deployment: String,
    /// One of those pods.
    pod: Value,
}

impl WorkloadCluster {
    async fn open(components: &[&str]) -> Result<Self> {
        let base = TestCluster::new().await?;
        base.plane.apply_manifests(components)?;
        let cluster = Self { runners: Runners::start(&base.plane).await?, base };
        cluster.set_rules(RULES)?;
        Ok(cluster)
    }

    fn set_rules(&self, rules: &str) -> Result<()> {
        let text = format!("apiVersion: taint-evictor/v1\nkind: Policy\nrules: {rules}");
        Ok(fs::write(self.base.plane.dir().join("policy.yaml"), text)?)
    }

    async fn start(&self, flags: &[&str]) -> Result<Controller> {
        let kubeconfig =
            self.base.plane.service_account_kubeconfig(&self.base.plane.cluster()).await?;
        self.base.launch_with(&kubeconfig, flags).await?.ready().await
    }

    /// Runs a command as the administrator.
    fn run(&self, args: &str) -> Result<Printed> {
        Ok(printed(&mut self.base.command_as(ADMIN, args)?))
    }

    /// Starts `kubectl drain` on the old nodes of these apps.
    fn drain(&self, apps: &[&App<'_>]) -> Result<Process> {
        let mut kubectl = self.base.plane.kubectl_command()?;
        kubectl.arg("drain").args(apps.iter().map(|app| app.node("old")));
        let log = self.base.plane.dir().join(format!("drain-{}.log", apps[0].name));
        Process::start(&mut kubectl, &log)
    }

    /// One replica behind `minAvailable: 1`.
    async fn app<'a>(&'a self, name: &'a str) -> Result<App<'a>> {
        self.app_of(name, &deployment(name, "web", 1), &json!({"minAvailable": 1})).await
    }

    /// With no budget, which would hide an eviction that comes too early.
    async fn unguarded_app<'a>(&'a self, name: &'a str, replicas: usize) -> Result<App<'a>> {
        self.app_of(name, &deployment(name, "web", replicas), &Value::Null).await
    }

    async fn app_of<'a>(
        &'a self,
        name: &'a str,
        deployment: &Value,
        budget: &Value,
    ) -> Result<App<'a>> {
        let client = &self.base.client;
        if !client.is_ok(&format!("/api/v1/namespaces/{name}")).await {
            client.add_namespace(name).await?;
        }
        client.add_pool_node(&format!("{name}-old"), name).await?;
        client.deploy(deployment, budget).await?;
        let replicas = serde_json::from_value(deployment["spec"]["replicas"].clone())?;
        self.runners.endpoints.wait_for(&format!("{name}/web"), replicas).await?;
        eventually("the budget to see its pods", async || {
            let budgets = client
                .list(&format!("/apis/policy/v1/namespaces/{name}/poddisruptionbudgets"))
                .await?;
            Ok(budgets.iter().all(|it| it["status"]["currentHealthy"] == replicas))
        })
        .await?;
        client.add_pool_node(&format!("{name}-new"), name).await?;
        let pod = client.list(&format!("/api/v1/namespaces/{name}/pods")).await?.remove(0);
        Ok(App { cluster: self, client, name, deployment: path_of(deployment)?, pod })
    }
}

impl App<'_> {
    fn node(&self, suffix: &str) -> String {
        format!("{}-{suffix}", self.name)
    }

    async fn taint(&self, node: &str, taints: &[&str]) -> Result<Value> {
        self.client.set_taints(&self.node(node), taints).await
    }

    fn pod_name(&self) -> &str {
        self.pod["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn pod_path(&self) -> String {
        self.path_of(&self.pod)
    }

    /// The items of a list do not say their kind.
    fn path_of(&self, pod: &Value) -> String {
        let name = pod["metadata"]["name"].as_str().unwrap_or_default();
        format!("/api/v1/namespaces/{}/pods/{name}", self.name)
    }

    async fn pods(&self) -> Result<Vec<Value>> {
        self.client.list(&format!("/api/v1/namespaces/{}/pods", self.name)).await
    }

    async fn change(&self, spec: Value) -> Result<Value> {
        self.client.patch(&self.deployment, &json!({"spec": spec})).await
    }

    /// Taints the old node, and waits until a pod is detached. Its replacement does not start.
    async fn detach(&self) -> Result<()> {
        self.detach_by(Cause::Taint).await
    }

    async fn detach_by(&self, cause: Cause) -> Result<()> {
        self.hold();
        match cause {
            Cause::Taint => self.taint("old", &[PLANNED]).await?,
            Cause::Cordon => {
                let cordon = json!({"spec": {"unschedulable": true}});
                self.client.patch(&node_path(&self.node("old")), &cordon).await?
            }
        };
        self.wait_for_detached(1).await
    }

    async fn detached_pod(&self) -> Result<Value> {
        self.pods().await?.into_iter().find(is_detached).context("no pod is detached")
    }

    async fn wait_for_pods(&self, count: usize) -> Result<()> {
        let what = format!("{count} pods in {}", self.name);
        eventually(&what, async || Ok(self.pods().await?.len() == count)).await
    }

    /// Adds a quota that has room for the present pods, and for no more.
    async fn fill_quota(&self) -> Result<()> {
        let pods = self.pods().await?.len().to_string();
        let metadata = json!({"namespace": self.name, "name": "full"});
        let spec = json!({"hard": {"pods": pods}});
        let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec});
        let path = path_of(&self.client.create(&quota).await?)?;
        eventually("the quota", async || {
            Ok(self.client.get(&path).await?["status"]["used"]["pods"] == pods)
        })
        .await
    }

    fn hold(&self) {
        self.cluster.runners.kubelets.hold(self.name);
    }

    async fn wait_for_detached(&self, count: usize) -> Result<()> {
        let what = format!("{count} detached pods in {}", self.name);
        eventually(&what, async || {
            Ok(self.pods().await?.iter().filter(|it| is_detached(it)).count() == count)
        })
        .await
    }

    fn release(&self) {
        self.cluster.runners.kubelets.release(self.name);
    }

    /// The messages of the Events with this reason, on objects of this kind.
    async fn events(&self, kind: &str, reason: &str) -> Result<Vec<String>> {
        let fields = format!("involvedObject.kind={kind},reason={reason}");
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector={fields}", self.name);
        let events = self.client.list(&path).await?;
        Ok(events.iter().filter_map(|it| it["message"].as_str()).map(String::from).collect())
    }

    /// Waits for an Event with this reason and these words on any pod.
    async fn tells(&self, reason: &str, words: &str) -> Result<()> {
        self.tells_on("Pod", reason, words).await
    }

    async fn tells_on(&self, kind: &str, reason: &str, words: &str) -> Result<()> {
        let mut told = Vec::new();
        let found = eventually(&format!("{reason} with {words:?} in {}", self.name), async || {
            told = self.events(kind, reason).await?;
            Ok(told.iter().any(|it| it.contains(words)))
        })
        .await;
        found.with_context(|| format!("there is {told:?}"))
    }

    async fn was_never_put_back(&self) -> Result<()> {
        let told = self.events("Pod", CANCELLED).await?;
        ensure!(told.is_empty(), "{told:?}");
        Ok(())
    }

    /// Waits until the controller's status has a pod as `replacing`, with these words in its reason.
    async fn waits_because(&self, controller: &Controller, words: &str) -> Result<()> {
        let (path, mut rows) = (format!("/status?node={}", self.node("old")), Value::Null);
        let found = eventually(&format!("{words:?} in the status"), async || {
            rows = controller.admin.get(&path).await?["pods"].take();
            Ok(rows.as_array().into_iter().flatten().any(|row| is_waiting_because(row, words)))
        })
        .await;
        found.with_context(|| format!("there is {rows}"))
    }

    /// How often the controller has detached this pod.
    fn times_detached(&self, controller: &Controller, pod: &Value) -> usize {
        let pod = format!("{}/{}", self.name, pod["metadata"]["name"].as_str().unwrap_or_default());
        let is_request = |line: &Value| line.to_string().contains("replacement requested");
        controller.log().iter().filter(|line| line["pod"] == pod && is_request(line)).count()
    }

    /// The fewest ready endpoints that the Service has had.
    fn fewest(&self) -> usize {
        self.cluster.runners.endpoints.of(&format!("{}/web", self.name)).fewest
    }

    /// Waits until the Service has this many ready endpoints.
    async fn serves_with(&self, count: usize) -> Result<()> {
        let (endpoints, service) = (&self.cluster.runners.endpoints, format!("{}/web", self.name));
        eventually(&service, async || Ok(endpoints.of(&service).ready == count)).await
    }

    /// Waits until there are just so many pods on the old node and elsewhere, all owned.
    async fn comes_to(&self, on_old: usize, elsewhere: usize) -> Result<()> {
        eventually(&format!("{on_old} and {elsewhere} pods in {}", self.name), async || {
            let pods = self.pods().await?;
            let old = pods.iter().filter(|it| it["spec"]["nodeName"] == self.node("old"));
            let is_whole = |pod: &Value| {
                let metadata = &pod["metadata"];
                metadata["ownerReferences"][0]["controller"] == true
                    && metadata["ownerReferences"][0]["kind"] == "ReplicaSet"
                    && metadata["ownerReferences"][1].is_null()
                    && metadata["annotations"]["taint-evictor/available-before"].is_null()
                    && !is_detached(pod)
                    && metadata["annotations"]["taint-evictor/detached-at"].is_null()
                    && metadata["deletionTimestamp"].is_null()
            };
            Ok((old.count(), pods.len()) == (on_old, on_old + elsewhere)
                && pods.iter().all(is_whole))
        })
        .await
    }

    /// The same, and the Service has never had fewer ready endpoints than there are pods now.
    async fn comes_safely_to(&self, on_old: usize, elsewhere: usize) -> Result<()> {
        self.comes_to(on_old, elsewhere).await?;
        self.serves_with(on_old + elsewhere).await?;
        assert_eq!(self.fewest(), on_old + elsewhere, "{}", self.name);
        Ok(())
    }

    /// Waits until the pod is put back, and checks that no trace is left on it.
    async fn is_as_it_was(&self) -> Result<()> {
        self.comes_safely_to(1, 0).await?;
        let [before, after] = [&self.pod, &self.pods().await?[0]].map(|it| {
            ["uid", "labels", "annotations", "ownerReferences"]
                .map(|field| it["metadata"][field].clone())
        });
        assert_eq!(before, after);
        Ok(())
    }
}

/// Waits until a running program has printed these words.
async fn prints(process: &mut Process, words: &str) -> Result<()> {
    eventually(words, async || process.ensure_running().map(|()| process.log().contains(words)))
        .await
}

fn is_waiting_because(row: &Value, words: &str) -> bool {
    row["state"] == "replacing" && row["reason"].as_str().is_some_and(|it| it.contains(words))
}

fn is_detached(pod: &Value) -> bool {
    pod["metadata"]["labels"]["pod-template-hash"] == MARKER
}
