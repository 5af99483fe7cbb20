//! What most tests begin with: a control plane, one node, and the controller behind a proxy.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    client::{Client, path_of},
    control_plane::{CONTROLLER, write_kubeconfig},
    controller::{Controller, isolated},
    departures::{Departure, Departures},
    objects::{disruption, pod, tolerating, yaml},
    pool::Loan,
    proxy::Proxy,
    secs, wait_for, wait_until,
};
use tokio::sync::{Semaphore, SemaphorePermit};

pub const NODE: &str = "node";
pub const PLANNED: &str = "k:NoExecute";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable:NoExecute";
pub const OFF: &str = "node.kubernetes.io/out-of-service:NoExecute";

pub const EVICTED: &str = "EvictionByEvictionAPI";
pub const DELETED: &str = "DeletionByTaintManager";

pub const COUNTING: &str = r#"taint_evictor_pods{state="counting_down"}"#;
pub const DUE: &str = r#"taint_evictor_pods{state="due"}"#;
pub const HELD: &str = r#"taint_evictor_pods{state="held"}"#;
pub const REMOVED: &str = "taint_eviction_controller_pod_deletions_total";

/// The permissions that `docs/reference/metrics-events-rbac.md` lists, as resource and verb.
const RIGHTS: [(&str, &str); 10] = [
    ("nodes", "get"),
    ("nodes", "list"),
    ("nodes", "watch"),
    ("pods", "get"),
    ("pods", "list"),
    ("pods", "watch"),
    ("pods", "delete"),
    ("pods/eviction", "create"),
    ("pods/status", "patch"),
    ("events", "create"),
];

const SEATS: u32 = 4;
/// Bounds the control planes that run at once, however many cores there are.
static MACHINE: Semaphore = Semaphore::const_new(SEATS as usize);

pub fn binary() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_taint-evictor"))
}

/// A share of the machine, for a test that starts a control plane.
pub async fn seat() -> Result<SemaphorePermit<'static>> {
    Ok(MACHINE.acquire().await?)
}

/// Waits until no other test runs, and keeps it so.
pub async fn whole_machine() -> Result<SemaphorePermit<'static>> {
    Ok(MACHINE.acquire_many(SEATS).await?)
}

pub struct TestCluster {
    pub client: Client,
    pub proxy: Proxy,
    pub departures: Departures,
    pub plane: Loan,
    _seats: SemaphorePermit<'static>,
}

impl TestCluster {
    pub async fn new() -> Result<Self> {
        Self::build(seat().await?, Loan::shared().await?).await
    }

    /// On an API server of its own, with more flags.
    pub async fn with_flags(flags: &[&str]) -> Result<Self> {
        Self::build(seat().await?, Loan::new(flags).await?).await
    }

    /// With no other test running, for one that bounds how late a pod may leave.
    pub async fn alone() -> Result<Self> {
        Self::build(whole_machine().await?, Loan::shared().await?).await
    }

    async fn build(seats: SemaphorePermit<'static>, plane: Loan) -> Result<Self> {
        let cluster = Self {
            client: plane.client.clone(),
            proxy: Proxy::start(&plane).await?,
            departures: Departures::watch(&plane.client).await?,
            plane,
            _seats: seats,
        };
        cluster.client.add_node(NODE).await?;
        for right in RIGHTS {
            cluster.set_right(right, true).await?;
        }
        Ok(cluster)
    }

    /// Grants or revokes one of the controller's permissions, and waits until that is in force.
    pub async fn set_right(&self, (resource, verb): (&str, &str), granted: bool) -> Result<()> {
        let name = format!("{verb}-{}", resource.replace('/', "-"));
        let objects = [
            format!(
                "kind: ClusterRole, rules: [{{apiGroups: [''], resources: [{resource}], verbs: [{verb}]}}]"
            ),
            format!(
                "kind: ClusterRoleBinding, roleRef: {{kind: ClusterRole, name: {name}}}, subjects: [{{kind: User, name: {CONTROLLER}}}]"
            ),
        ];
        for fields in objects {
            let object = yaml(&format!(
                "{{apiVersion: rbac.authorization.k8s.io/v1, metadata: {{name: {name}}}, {fields}}}"
            ));
            if granted {
                self.client.create(&object).await?;
            } else {
                self.client.delete(&path_of(&object)?).await?;
            }
        }
        let (resource, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SubjectAccessReview",
            "spec": {"user": CONTROLLER, "resourceAttributes": {"resource": resource, "subresource": subresource, "verb": verb}},
        });
        wait_until("RBAC to take effect", async || {
            Ok(self.client.create(&review).await?["status"]["allowed"] == granted)
        })
        .await
    }

    /// `taint-evictor run`, with no election and no kubeconfig yet.
    pub fn command(&self) -> Command {
        let mut command = isolated(binary(), self.plane.dir());
        command.arg("run").env("TAINT_EVICTOR_LEADER_ELECT", "false");
        command
    }

    /// A command that a person would run, with this user's kubeconfig.
    pub fn command_as(&self, user: &str, args: &str) -> Result<Command> {
        let mut command = isolated(binary(), self.plane.dir());
        command.args(args.split(' ')).env("KUBECONFIG", self.plane.kubeconfig(user)?);
        Ok(command)
    }

    /// Starts the controller behind the proxy. It need not be ready yet on return.
    pub async fn launch(&self, flags: &[&str]) -> Result<Controller> {
        let user = json!({"token": self.plane.token(CONTROLLER)});
        self.launch_with(&write_kubeconfig(self.plane.dir(), &self.proxy.cluster(), &user)?, flags)
            .await
    }

    pub async fn launch_with(&self, kubeconfig: &Path, flags: &[&str]) -> Result<Controller> {
        Controller::start(
            self.command().args(flags).arg("--kubeconfig").arg(kubeconfig),
            self.plane.dir(),
        )
        .await
    }

    pub async fn start(&self, flags: &[&str]) -> Result<Controller> {
        self.launch(flags).await?.ready().await
    }

    /// Starts the controller with no proxy in between.
    pub async fn start_direct(&self, flags: &[&str]) -> Result<Controller> {
        self.launch_with(&self.plane.kubeconfig(CONTROLLER)?, flags).await?.ready().await
    }

    /// A running pod on [`NODE`] that stays this long under any taint.
    pub async fn pod(&self, name: &str, seconds: i64) -> Result<Value> {
        self.client.add_pod(name, NODE, &tolerating("", Some(seconds))).await
    }

    /// A pod that tolerates nothing, in a namespace and on a node that are both new, and named as it is.
    pub async fn pod_apart(&self, name: &str) -> Result<Value> {
        self.client.add_node(name).await?;
        self.client.add_namespace(name).await?;
        let mut manifest = pod(name, name, &json!([]));
        manifest["metadata"]["namespace"] = name.into();
        self.client.run_pod(&manifest).await
    }

    /// Puts one taint on [`NODE`], and returns a moment just before it was there.
    pub async fn taint(&self, taint: &str) -> Result<Instant> {
        let before = Instant::now();
        self.client.set_taints(NODE, &[taint]).await?;
        Ok(before)
    }

    /// Waits for the pod to leave, and checks the reason on its `DisruptionTarget` condition.
    pub async fn leaves(&self, pod: &Value, reason: &str) -> Result<Departure> {
        let departure = self.departures.wait_for(pod).await?;
        assert_eq!(disruption(&departure.pod), ("True", reason), "{}", pod["metadata"]["name"]);
        Ok(departure)
    }

    /// Waits for the pod to leave in any way, and checks that it took less than `seconds`.
    pub async fn leaves_within(&self, pod: &Value, since: Instant, seconds: f64) -> Result<()> {
        let took = self.departures.wait_for(pod).await?.at - since;
        assert!(took < secs(seconds), "{} took {took:?}", pod["metadata"]["name"]);
        Ok(())
    }

    /// Waits for an Event with this reason on the pod, and returns its message.
    pub async fn event(&self, pod: &str, reason: &str) -> Result<String> {
        wait_for(&format!("an Event {reason} on {pod}"), async || {
            let events = self.client.events_of(pod).await?;
            Ok(events
                .iter()
                .find(|it| it["reason"] == reason)
                .and_then(|it| it["message"].as_str())
                .map(String::from))
        })
        .await
    }

    /// The codes of the replies to evictions of this pod.
    pub fn eviction_codes(&self, pod: &str) -> Vec<u16> {
        self.proxy.calls(&format!("/{pod}/eviction")).iter().filter_map(|call| call.code).collect()
    }
}

#[track_caller]
pub fn assert_not_before(at: Instant, start: Instant, span: Duration) {
    assert!(at >= start + span, "after {:?}, which is before {span:?}", at - start);
}
