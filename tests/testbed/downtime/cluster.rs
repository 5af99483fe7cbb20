//! Builds cases under the real controllers, and plays them.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, future::try_join_all, stream};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{
    Pair,
    case::{Action, Case, TAINTED},
    history::{History, PodWatch, State},
    objects::{Objects, patch},
    tally::Outcome,
};
use crate::{
    client::{Client, path_of},
    control_plane::{ControlPlane, UNLIMITED},
    controller::Controller,
    kubelets::Kubelets,
    objects::{condition, pod},
    process::Process,
    secs, wait_for, wait_until,
};

const CONTROLLERS: &str = "deployment-controller,replicaset-controller,daemonset-controller,\
                           disruption-controller,resourcequota-controller,garbage-collector-controller";
/// So that one case does not wait in line behind another.
const WORKERS: [&str; 2] = ["--concurrent-deployment-syncs=20", "--concurrent-replicaset-syncs=20"];
const POLICY: &str = "
apiVersion: taint-evictor/v1
kind: Policy
rules:
  - {name: with, match: {namespaces: [with-*]}, replaceFirst: true, replaceTimeout: 12s}
  - {name: never, match: {podSelector: {matchLabels: {pdb-timeout: never}}}, pdbTimeout: never}
  - {name: short, pdbTimeout: 12s}";

/// How long a pod takes to become Ready.
const START_UP: Duration = Duration::from_secs(5);
/// With no change to a pod for this long, none is starting.
const AT_REST: Duration = Duration::from_secs(8);
/// With none for this long, no time-out of the policy is running either.
const STUCK: Duration = Duration::from_secs(18);
/// A case ends after this long, whatever its pods do.
const LONGEST: Duration = Duration::from_secs(120);
/// So many namespaces are built at once.
const BUILDERS: usize = 8;

pub struct Cluster {
    client: Client,
    watch: PodWatch,
    _kubelets: Kubelets,
    _controller: Controller,
    _processes: [Process; 2],
}

impl Cluster {
    /// The scheduler starts only once the first pods are bound, so both copies of a case begin alike.
    pub async fn build(plane: &ControlPlane, binary: &Path, cases: &[Case]) -> Result<Self> {
        let client = plane.client.clone();
        let manager = plane.start_controllers(CONTROLLERS, &[UNLIMITED, WORKERS].concat())?;
        plane.apply_manifests(&["replace-first"])?;
        let (watch, kubelets) = (PodWatch::start(&client).await?, Kubelets::start(&client).await?);
        let copies = cases.iter().flat_map(|case| {
            let Pair { with, without } = case.namespaces();
            [(case, with), (case, without)]
        });
        stream::iter(copies)
            .map(async |(case, namespace)| {
                let objects = Objects { case, namespace: &namespace };
                start_pods(&client, &watch, &objects).await?;
                add_limits(&client, &objects).await
            })
            .buffer_unordered(BUILDERS)
            .try_collect::<()>()
            .await?;
        kubelets.set_start_up(START_UP);

        let scheduler = plane.start_scheduler(&UNLIMITED)?;
        fs::write(plane.dir().join("policy.yaml"), POLICY)?;
        let kubeconfig = plane.service_account_kubeconfig(&plane.cluster()).await?;
        let flags = ["--leader-elect=false", "--policy=policy.yaml"];
        let controller =
            plane.launch_controller_with(binary, &kubeconfig, &flags).await?.ready().await?;
        wait_for_scheduler(&client).await?;
        let processes = [manager, scheduler];
        Ok(Self {
            client,
            watch,
            _kubelets: kubelets,
            _controller: controller,
            _processes: processes,
        })
    }

    /// Takes each step in both copies at once, and watches until both have come to an end.
    pub async fn play(&self, case: &Case) -> Result<Outcome> {
        let (namespaces, began) = (case.namespaces(), Instant::now());
        let copies = namespaces.map(|namespace| Objects { case, namespace });
        for step in &case.steps {
            sleep(secs(step.at).saturating_sub(began.elapsed())).await;
            try_join_all(copies.both().map(|it| self.take(step.action, it))).await?;
        }
        let last_step = began.elapsed();
        let mut outcome = loop {
            sleep(secs(1.0)).await;
            let histories = namespaces.map(|it| self.watch.history(it, began));
            let last_change =
                histories.both().map(History::last_change).into_iter().fold(last_step, Ord::max);
            let now = began.elapsed();
            if now >= LONGEST || is_over(case, &histories, now.saturating_sub(last_change)) {
                break Outcome::new(case, histories, now);
            }
        };
        outcome.events = self.events(&namespaces.with).await?;
        // Pods that a budget holds would go on using up the calls that all cases share.
        for copy in copies.both() {
            self.client.clear_taints(&copy.node_name(TAINTED)).await?;
        }
        Ok(outcome)
    }

    async fn events(&self, namespace: &str) -> Result<Vec<String>> {
        let events = self.client.list(&format!("/api/v1/namespaces/{namespace}/events")).await?;
        let line = |event: &Value| {
            let reason = event["reason"]
                .as_str()
                .filter(|it| it.starts_with("Taint") || *it == "ScalingReplicaSet")?;
            let object = event["involvedObject"]["name"].as_str()?;
            Some(format!("{object}: {reason}: {}", event["message"].as_str()?))
        };
        Ok(events.iter().filter_map(line).collect())
    }

    async fn take(&self, action: Action, copy: &Objects<'_>) -> Result<Value> {
        match action {
            Action::Taint => {
                self.client.set_taints(&copy.node_name(TAINTED), &["maintenance:NoExecute"]).await
            }
            Action::Change { deployment, change } => {
                self.client.patch(&path_of(&copy.deployment(deployment))?, &patch(change)).await
            }
        }
    }
}

/// Whether more is unlikely to happen, when no pod has changed for `quiet`.
fn is_over(case: &Case, histories: &Pair<History>, quiet: Duration) -> bool {
    let due = histories.map(|it| it.pods().filter(|pod| pod.node == Some(TAINTED)).count());
    let replicas = (0..case.deployments.len()).map(|it| case.replicas_at(it, f64::INFINITY)).sum();
    let lacks_pods = histories.both().iter().any(|it| it.pods().count() < replicas);
    if due.with > due.without || histories.with.pods().any(|it| it.is_detached) {
        false
    } else if due.without > 0 || lacks_pods {
        quiet >= STUCK
    } else {
        quiet >= AT_REST
    }
}

/// Creates the nodes and the workloads, and waits until each replica is Ready where the case has it.
async fn start_pods(client: &Client, watch: &PodWatch, copy: &Objects<'_>) -> Result<()> {
    let Objects { case, namespace } = *copy;
    client.add_namespace(namespace).await?;
    for number in 0..case.zones.len() {
        client.create(&copy.node(number)).await?;
    }
    if let Some(daemon_set) = copy.daemon_set() {
        client.create(&daemon_set).await?;
    }
    for (number, deployment) in case.deployments.iter().enumerate() {
        client.deploy(&copy.deployment(number), &Value::Null).await?;
        let pods = wait_for(&format!("the pods of {namespace}"), async || {
            let mut pods = watch.pods(namespace);
            pods.retain(|it| it.deployment == number);
            Ok((pods.len() == deployment.placement.len()).then_some(pods))
        })
        .await?;
        for (replica, (pod, &node)) in pods.iter().zip(&deployment.placement).enumerate() {
            // In every other case, a scale-down keeps the first replica, which is on the tainted node.
            let cost = if case.seed % 2 == 0 { pods.len() - replica } else { 1 + replica };
            client.create(&copy.binding(&pod.name, node, cost)).await?;
        }
    }
    wait_until(&format!("the pods of {namespace} to be Ready"), async || {
        Ok(watch.pods(namespace).iter().all(|it| it.state == State::Ready))
    })
    .await
}

/// Creates the budgets and the quota, and waits until their controllers have counted the pods.
async fn add_limits(client: &Client, copy: &Objects<'_>) -> Result<()> {
    for object in copy.budgets().chain(copy.quota()) {
        let path = path_of(&client.create(&object).await?)?;
        wait_until(&format!("the status of {path}"), async || {
            let status = client.get(&path).await?["status"].take();
            Ok(status["currentHealthy"].as_u64() > Some(0) || status["used"]["pods"].is_string())
        })
        .await?;
    }
    Ok(())
}

async fn wait_for_scheduler(client: &Client) -> Result<()> {
    let mut canary = pod("canary", "", &json!([]));
    canary["spec"]["nodeSelector"] = json!({"pool": "none"});
    let path = path_of(&client.create(&canary).await?)?;
    wait_until("the scheduler", async || {
        Ok(!condition(&client.get(&path).await?, "PodScheduled").is_null())
    })
    .await?;
    client.delete(&path).await.map(drop)
}
