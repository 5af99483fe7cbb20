//! Replacing first, under the service account, with the real controllers and scheduler.
//!
//! A test runs many [`App`]s on one control plane, each with a namespace and nodes of its own.

mod availability;
mod interruptions;
mod obstacles;
mod ways_out;

use std::fs;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    control_plane::ADMIN,
    controller::Controller,
    snapshots::{Printed, printed},
    wait_for, wait_until,
    workloads::{Runners, deployment},
};

use crate::test_cluster::{PLANNED, TestCluster};

const MARKER: &str = "taint-evictor-detached";
const POLICY: &str = "--policy=policy.yaml";
const RULES: &str = "
- {name: drains, match: {taints: [node.kubernetes.io/unschedulable]}, unblockDrain: true}
- {name: brief, match: {namespaces: [brief-*]}, replaceTimeout: 20s}
- {name: planned, replaceFirst: true}";

/// A cluster in which Deployments really run, with a policy that replaces their pods first.
struct WorkloadCluster {
    runners: Runners,
    base: TestCluster,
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

    /// One replica behind `minAvailable: 1`.
    async fn app<'a>(&'a self, name: &'a str) -> Result<App<'a>> {
        self.app_of(name, &deployment(name, "web", 1), &json!({"minAvailable": 1})).await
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
        wait_until("the budget to see its pods", async || {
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
    async fn taint(&self, node: &str, taints: &[&str]) -> Result<Value> {
        self.client.set_taints(&format!("{}-{node}", self.name), taints).await
    }

    fn pod_path(&self) -> String {
        format!(
            "/api/v1/namespaces/{}/pods/{}",
            self.name,
            self.pod["metadata"]["name"].as_str().unwrap_or_default()
        )
    }

    async fn pods(&self) -> Result<Vec<Value>> {
        self.client.list(&format!("/api/v1/namespaces/{}/pods", self.name)).await
    }

    async fn change(&self, spec: Value) -> Result<Value> {
        self.client.patch(&self.deployment, &json!({"spec": spec})).await
    }

    /// Taints the old node, and waits until a pod is detached. Its replacement does not start.
    async fn detach(&self) -> Result<()> {
        self.cluster.runners.kubelets.hold(self.name);
        self.taint("old", &[PLANNED]).await?;
        self.wait_for_detached(1).await
    }

    async fn wait_for_detached(&self, count: usize) -> Result<()> {
        let what = format!("{count} detached pods in {}", self.name);
        wait_until(&what, async || {
            Ok(self.pods().await?.iter().filter(|it| is_detached(it)).count() == count)
        })
        .await
    }

    fn release(&self) {
        self.cluster.runners.kubelets.release(self.name);
    }

    /// Waits for an Event with this reason on any pod, and checks that it has these words.
    async fn tells(&self, reason: &str, words: &str) -> Result<()> {
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector=reason={reason}", self.name);
        let event = wait_for(&format!("{reason} in {}", self.name), async || {
            Ok(self.client.list(&path).await?.pop())
        })
        .await?;
        assert!(
            event["message"].as_str().context("no message")?.contains(words),
            "{}: {}",
            self.name,
            event["message"]
        );
        Ok(())
    }

    /// Waits until there are just so many pods on the old node and elsewhere, all owned.
    async fn comes_to(&self, on_old: usize, elsewhere: usize) -> Result<()> {
        wait_until(&format!("{on_old} and {elsewhere} pods in {}", self.name), async || {
            let pods = self.pods().await?;
            let old =
                pods.iter().filter(|it| it["spec"]["nodeName"] == format!("{}-old", self.name));
            let is_whole = |pod: &Value| {
                let metadata = &pod["metadata"];
                metadata["ownerReferences"][0]["controller"] == true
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
        let (endpoints, service) = (&self.cluster.runners.endpoints, format!("{}/web", self.name));
        wait_until(&service, async || Ok(endpoints.of(&service).ready == on_old + elsewhere))
            .await?;
        assert_eq!(endpoints.of(&service).fewest, on_old + elsewhere, "{service}");
        Ok(())
    }
}

fn is_detached(pod: &Value) -> bool {
    pod["metadata"]["labels"]["pod-template-hash"] == MARKER
}
