//! Makes a plan for each of some random clusters, loses the node under the real controllers, and compares.
//!
//! The clusters of one batch share a control plane, and so their waits.

mod machines;
mod random;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Range,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use self::{
    machines::{Machines, text},
    random::{Scenario, TAINT},
};
use super::{
    client::path_of,
    control_plane::{ADMIN, ControlPlane, UNLIMITED},
    controller::isolated,
    objects::condition,
    process::run,
};

const CONTROLLERS: [&str; 13] = [
    "daemonset",
    "deployment",
    "disruption",
    "ephemeral-volume",
    "garbage-collector",
    "job",
    "node-lifecycle",
    "persistentvolume-attach-detach",
    "persistentvolume-binder",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "statefulset",
];
const MANAGER_FLAGS: [&str; 4] = [
    "--node-monitor-period=1s",
    "--node-monitor-grace-period=20s",
    "--pvclaimbinder-sync-period=2s",
    "--flex-volume-plugin-dir=flex",
];
/// As in those flags.
const GRACE: Duration = Duration::from_secs(20);
const PDB_TIMEOUT: &str = "--pdb-timeout=8s";

/// With no change to a pod for this long, a new cluster is taken to be at rest.
const AT_REST: Duration = Duration::from_secs(6);
/// The same after the loss, when a Job may be backing off.
const OVER: Duration = Duration::from_secs(12);
/// What was foretold is waited for this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// What has been compared so far.
#[derive(Default)]
pub struct Tally {
    pub clusters: usize,
    /// How many pods there were of each kind of owner and foretold fate.
    pub fates: BTreeMap<String, usize>,
    /// A pod that left or stayed against the plan, or a `Fits` that did not come back.
    pub misses: Vec<String>,
    /// More came back than the plan said.
    pub false_alarms: Vec<String>,
}

/// What the plan for one cluster said, beside its pods at the time.
struct Foretold<'a> {
    scenario: &'a Scenario,
    plan: Vec<Value>,
    before: Vec<&'a Value>,
}

struct Batch<'a> {
    binary: &'a Path,
    plane: &'a ControlPlane,
    machines: Machines,
}

impl Tally {
    /// Nothing went against a plan, and the plans did not get there by saying `Unknown`.
    pub fn is_sound(&self) -> bool {
        let unknown: usize =
            self.fates.iter().filter(|it| it.0.ends_with("Unknown")).map(|it| it.1).sum();
        self.misses.is_empty()
            && self.false_alarms.is_empty()
            && unknown * 10 < self.fates.values().sum()
    }

    /// Runs the clusters of these seeds.
    pub async fn batch(&mut self, binary: &Path, seeds: Range<u64>) -> Result<()> {
        let plane =
            ControlPlane::start(&["--disable-admission-plugins=StorageObjectInUseProtection"])
                .await?;
        let controllers = CONTROLLERS.map(|it| format!("{it}-controller")).join(",");
        let _manager =
            plane.start_controllers(&controllers, &[&UNLIMITED[..], &MANAGER_FLAGS].concat())?;
        let _scheduler = plane.start_scheduler(&UNLIMITED)?;
        let _evictor = plane
            .launch_controller(binary, &["--leader-elect=false", PDB_TIMEOUT])
            .await?
            .ready()
            .await?;
        let scenarios: Vec<_> = seeds.map(Scenario::new).collect();
        let batch = Batch { binary, plane: &plane, machines: Machines::new(&plane)? };
        batch.build(&scenarios).await?;
        let (before, answers) = batch.plan_all(&scenarios).await?;
        let foretold = scenarios.iter().zip(answers).map(|(scenario, plan)| Foretold {
            scenario,
            plan,
            before: scenario.own(&before).collect(),
        });
        let (foretold, lost): (Vec<_>, _) = (foretold.collect(), Instant::now());
        for Scenario { victim, dies, .. } in &scenarios {
            if *dies {
                batch.machines.stop(victim);
            } else {
                plane.client.set_taints(victim, &taints()).await?;
            }
        }
        let after = batch
            .wait(OVER, |pods| {
                lost.elapsed() > GRACE + OVER
                    && foretold.iter().all(|it| it.misses(pods).is_empty())
            })
            .await?;
        for foretold in &foretold {
            self.clusters += 1;
            self.misses.extend(foretold.misses(&after));
            self.false_alarms.extend(foretold.false_alarms(&after));
            for entry in &foretold.plan {
                let kind = foretold.pod_of(entry)["metadata"]["ownerReferences"][0]["kind"]
                    .as_str()
                    .unwrap_or("no owner");
                *self.fates.entry(format!("{kind}: {}", fate(entry))).or_default() += 1;
            }
        }
        Ok(())
    }
}

impl Batch<'_> {
    async fn build(&self, scenarios: &[Scenario]) -> Result<()> {
        let client = &self.plane.client;
        for class in random::fixtures() {
            client.create(&class).await?;
        }
        for scenario in scenarios {
            client.add_namespace(&scenario.name).await?;
            for node in &scenario.nodes {
                self.machines.start(node).await?;
            }
            for object in &scenario.objects {
                client.create(object).await?;
            }
            self.machines.tend().await?;
        }
        let is_judged = |pod: &Value| !condition(pod, "PodScheduled").is_null();
        self.wait(AT_REST, |pods| pods.len() > 5 * scenarios.len() && pods.iter().all(is_judged))
            .await?;
        for scenario in scenarios {
            for object in &scenario.later {
                client.create(object).await?;
            }
            for object in &scenario.edits {
                client.patch(&path_of(object)?, object).await?;
            }
        }
        Ok(())
    }

    /// The pods at a time of rest, and the plan for each cluster, which must be the same live and from a snapshot.
    async fn plan_all(&self, scenarios: &[Scenario]) -> Result<(Vec<Value>, Vec<Vec<Value>>)> {
        for _ in 0..3 {
            let pods = self.wait(AT_REST / 2, |_| true).await?;
            self.plane.take_snapshot("snapshot.yaml")?;
            let plans = |is_live| {
                scenarios.iter().map(|it| self.plan(it, is_live)).collect::<Result<Vec<_>>>()
            };
            let (live, from_file) = (plans(true)?, plans(false)?);
            if self.plane.client.list("/api/v1/pods").await? == pods {
                ensure!(
                    live == from_file,
                    "a live plan is not the snapshot's: {live:?}\n{from_file:?}"
                );
                return Ok((pods, live));
            }
        }
        bail!("the pods do not come to rest")
    }

    /// Tends the nodes until `is_done` and no pod has changed for `quiet`, or patience is out. Returns the pods.
    async fn wait(
        &self,
        quiet: Duration,
        is_done: impl Fn(&[Value]) -> bool,
    ) -> Result<Vec<Value>> {
        let (began, mut changed, mut last) = (Instant::now(), Instant::now(), Vec::new());
        loop {
            let pods = self.machines.tend().await?;
            if pods != last {
                (changed, last) = (Instant::now(), pods);
            }
            if changed.elapsed() >= quiet && is_done(&last) || began.elapsed() >= PATIENCE {
                return Ok(last);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    fn plan(&self, scenario: &Scenario, is_live: bool) -> Result<Vec<Value>> {
        let mut plan = isolated(self.binary, self.plane.dir());
        plan.args(["plan", "-o=json", PDB_TIMEOUT, "--node", &scenario.victim]);
        plan.arg(if scenario.dies {
            "--condition=Ready=Unknown".to_owned()
        } else {
            format!("--taint={}", taints().join(","))
        });
        if is_live {
            plan.arg("--kubeconfig").arg(self.plane.kubeconfig(ADMIN)?);
        } else {
            plan.arg("--snapshot=snapshot.yaml");
        }
        Ok(serde_json::from_value(
            serde_json::from_slice::<Value>(&run(&mut plan)?)?["pods"].take(),
        )?)
    }
}

impl Scenario {
    fn own<'a>(&self, pods: &'a [Value]) -> impl Iterator<Item = &'a Value> {
        pods.iter().filter(|it| it["metadata"]["namespace"] == *self.name)
    }
}

impl Foretold<'_> {
    fn misses(&self, pods: &[Value]) -> Vec<String> {
        let is_there = |old: &Value| {
            self.scenario
                .own(pods)
                .any(|it| uid(it) == uid(old) && it["metadata"].get("deletionTimestamp").is_none())
        };
        let moved =
            self.plan.iter().filter(|it| it["afterSeconds"].is_null() != is_there(self.pod_of(it)));
        let moved = moved
            .map(|it| format!("{}: it left or stayed against the plan: {it}", self.scenario.name));
        let on_victim =
            self.before.iter().filter(|it| it["spec"]["nodeName"] == self.scenario.victim).count();
        let missing = (on_victim != self.plan.len()).then(|| {
            format!("{}: the plan is not of the node's {on_victim} pods", self.scenario.name)
        });
        moved.chain(missing).chain(self.count(pods, |fits, _, back| back < fits)).collect()
    }

    fn false_alarms(&self, pods: &[Value]) -> Vec<String> {
        self.count(pods, |fits, unknown, back| back > fits + unknown)
    }

    /// The workloads for which `is_wrong`, given how many pods fit, are unknown, and have become Ready.
    fn count(&self, pods: &[Value], is_wrong: fn(usize, usize, usize) -> bool) -> Vec<String> {
        let apps: BTreeSet<&str> = self.plan.iter().map(|it| app(self.pod_of(it))).collect();
        // A pod that was pending and gets its turn is no replacement.
        let is_new = |pod: &Value| !self.before.iter().any(|it| uid(it) == uid(pod));
        let judge = |name: &str| {
            let entries: Vec<_> =
                self.plan.iter().filter(|it| app(self.pod_of(it)) == name).collect();
            let [fits, unknown] = ["Fits", "Unknown"]
                .map(|wanted| entries.iter().filter(|it| fate(it) == wanted).count());
            let back = self
                .scenario
                .own(pods)
                .filter(|it| app(it) == name && is_ready(it) && is_new(it))
                .count();
            is_wrong(fits, unknown, back).then(|| {
                let before = whereabouts(self.before.iter().copied(), name);
                let after = whereabouts(self.scenario.own(pods), name);
                format!(
                    "{}: {back} of {name} came back, from {before:?} to {after:?}: {}",
                    self.scenario.name,
                    serde_json::json!(entries)
                )
            })
        };
        apps.into_iter().filter_map(judge).collect()
    }

    fn pod_of(&self, entry: &Value) -> &Value {
        self.before
            .iter()
            .find(|it| it["metadata"]["name"] == entry["name"])
            .expect("a pod that was there")
    }
}

fn whereabouts<'a>(pods: impl Iterator<Item = &'a Value>, name: &str) -> Vec<String> {
    let describe = |pod: &Value| {
        let (name, node) = (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"]));
        let refusal = text(&condition(pod, "PodScheduled")["message"]);
        format!("{name} {node}{refusal} {}", if is_ready(pod) { "Ready" } else { "unready" })
    };
    pods.filter(|it| app(it) == name).map(describe).collect()
}

fn taints() -> [String; 2] {
    ["NoSchedule", "NoExecute"].map(|effect| format!("{TAINT}:{effect}"))
}

fn fate(entry: &Value) -> &str {
    let replacement = &entry["replacement"];
    replacement["problem"].as_str().or(replacement["verdict"].as_str()).unwrap_or("stays")
}

fn uid(pod: &Value) -> &Value {
    &pod["metadata"]["uid"]
}

fn app(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
        && pod["metadata"].get("deletionTimestamp").is_none()
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { clusters, fates, misses, false_alarms } = self;
        misses.iter().try_for_each(|it| writeln!(f, "Miss: {it}"))?;
        false_alarms.iter().try_for_each(|it| writeln!(f, "False alarm: {it}"))?;
        fates.iter().try_for_each(|(fate, pods)| writeln!(f, "{pods:6}  {fate}"))?;
        let pods: usize = fates.values().sum();
        write!(
            f,
            "{clusters} clusters, {pods} pods: {} misses, {} false alarms",
            misses.len(),
            false_alarms.len()
        )
    }
}
