//! Makes a plan for each of some random clusters, loses the node under the real controllers, and compares.
//!
//! The clusters of one batch share a control plane, and so their waits.

mod foretold;
mod machines;
mod random;

use std::{
    collections::BTreeMap,
    fmt, fs,
    ops::Range,
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use self::{
    foretold::{Answer, Foretold, Happened},
    machines::Machines,
    random::{Loss, Scenario, TAINT},
};
use super::{
    client::path_of,
    control_plane::{ADMIN, ControlPlane, UNLIMITED},
    controller::isolated,
    objects::condition,
    snapshots::printed,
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
/// It outlasts a Job's first back-off.
const PDB_TIMEOUT: &str = "--pdb-timeout=15s";
const DRAIN_FLAGS: [&str; 2] = ["--replace-timeout=15s", "--timeout=50s"];

/// The controller is told to keep the pods of daemon sets, which it cannot. The second rule is what
/// the command has built in, and only the plan is given it.
const RULES: [&str; 2] = [
    "{name: agents, match: {ownerKinds: [DaemonSet]}, ignore: true}",
    "{name: drain, match: {taints: [node.kubernetes.io/unschedulable]}, drain: true, replaceFirst: true, replaceTimeout: 15s}",
];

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
    /// How many clusters there were of each loss, by whether `--check` passed.
    pub checks: BTreeMap<(String, bool), usize>,
    /// A pod that left or stayed against the plan, a `Fits` that did not come back, or trouble after a `--check` that passed.
    pub misses: Vec<String>,
    /// More came back than the plan said, or all was well after a `--check` that failed.
    pub false_alarms: Vec<String>,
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
        for (file, rule) in ["policy.yaml", "drain.yaml"].into_iter().zip(RULES) {
            let policy = format!("{{apiVersion: taint-evictor/v1, kind: Policy, rules: [{rule}]}}");
            fs::write(plane.dir().join(file), policy)?;
        }
        let policy = format!("--policy={}", plane.dir().join("policy.yaml").display());
        let _evictor = plane
            .launch_controller(binary, &["--leader-elect=false", PDB_TIMEOUT, &policy])
            .await?
            .ready()
            .await?;
        let scenarios: Vec<_> = seeds.flat_map(Scenario::pair).collect();
        let batch = Batch { binary, plane: &plane, machines: Machines::new(&plane)? };
        batch.build(&scenarios).await?;
        let (before, answers) = batch.plan_all(&scenarios).await?;
        let foretold = scenarios.iter().zip(answers);
        let foretold: Vec<_> =
            foretold.map(|(it, answer)| Foretold::new(it, answer, &before)).collect();
        let lost = Instant::now();
        let mut drains = Vec::new();
        for scenario in &scenarios {
            drains.push(batch.lose(scenario).await?);
        }
        let is_over = |pods: &[Value]| {
            lost.elapsed() > GRACE + OVER
                && drains.iter_mut().flatten().all(|it| it.try_wait().is_ok_and(|it| it.is_some()))
                && foretold.iter().all(|it| it.misses(pods).is_empty())
        };
        let after = batch.wait(OVER, is_over).await?;
        let events = plane.client.list("/api/v1/events").await?;
        for (foretold, drain) in foretold.iter().zip(drains) {
            let drain = drain.map(Child::wait_with_output).transpose()?;
            self.add(foretold, &Happened { pods: &after, events: &events, drain });
        }
        Ok(())
    }

    fn add(&mut self, foretold: &Foretold, happened: &Happened) {
        let (Scenario { name, loss, .. }, passed) =
            (foretold.scenario, foretold.answer.check_passed);
        self.clusters += 1;
        *self.checks.entry((format!("{loss:?}"), passed)).or_default() += 1;
        self.misses.extend(foretold.misses(happened.pods));
        self.false_alarms.extend(foretold.false_alarms(happened.pods));
        let plan = serde_json::json!(foretold.answer.pods);
        match foretold.trouble(happened) {
            Some(trouble) if passed => {
                self.misses.push(format!("{name}: --check passed, but {trouble}: {plan}"));
            }
            None if !passed && !foretold.is_open() => {
                self.false_alarms.push(format!("{name}: --check failed, and all was well: {plan}"));
            }
            _ => {}
        }
        for fate in foretold.fates() {
            *self.fates.entry(fate).or_default() += 1;
        }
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
    async fn plan_all(&self, scenarios: &[Scenario]) -> Result<(Vec<Value>, Vec<Answer>)> {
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
        mut is_done: impl FnMut(&[Value]) -> bool,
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

    /// Returns the command, if it is a drain.
    async fn lose(&self, Scenario { victim, loss, .. }: &Scenario) -> Result<Option<Child>> {
        match loss {
            Loss::Dies => self.machines.stop(victim),
            Loss::Tainted => drop(self.plane.client.set_taints(victim, &taints()).await?),
            Loss::Drained => {
                let mut drain = self.live()?;
                drain.args(["drain", victim]).args(DRAIN_FLAGS);
                return Ok(Some(drain.stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?));
            }
        }
        Ok(None)
    }

    fn live(&self) -> Result<Command> {
        let mut command = isolated(self.binary, self.plane.dir());
        command.env("TAINT_EVICTOR_KUBECONFIG", self.plane.kubeconfig(ADMIN)?);
        Ok(command)
    }

    fn plan(&self, scenario: &Scenario, is_live: bool) -> Result<Answer> {
        let mut plan = self.live()?;
        plan.args(["plan", "--check", "-o=json", PDB_TIMEOUT, "--node", &scenario.victim]);
        match scenario.loss {
            Loss::Dies => plan.args(["--policy=policy.yaml", "--condition=Ready=Unknown"]),
            Loss::Tainted => plan.args(["--policy=policy.yaml", "--taint", &taints().join(",")]),
            Loss::Drained => plan.args([
                "--policy=drain.yaml",
                "--taint=node.kubernetes.io/unschedulable:NoSchedule",
            ]),
        };
        let printed = printed(plan.args((!is_live).then_some("--snapshot=snapshot.yaml")));
        ensure!(matches!(printed.code, 0 | 3), "{}", printed.err);
        let pods =
            serde_json::from_value(serde_json::from_str::<Value>(&printed.out)?["pods"].take())?;
        Ok(Answer { pods, check_passed: printed.code == 0 })
    }
}

fn taints() -> [String; 2] {
    ["NoSchedule", "NoExecute"].map(|effect| format!("{TAINT}:{effect}"))
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { clusters, fates, checks, misses, false_alarms } = self;
        misses.iter().try_for_each(|it| writeln!(f, "Miss: {it}"))?;
        false_alarms.iter().try_for_each(|it| writeln!(f, "False alarm: {it}"))?;
        fates.iter().try_for_each(|(fate, pods)| writeln!(f, "{pods:6}  {fate}"))?;
        for ((loss, passed), count) in checks {
            writeln!(
                f,
                "{count:6}  {loss}: --check {}",
                if *passed { "passed" } else { "failed" }
            )?;
        }
        let pods: usize = fates.values().sum();
        write!(
            f,
            "{clusters} clusters, {pods} pods: {} misses, {} false alarms",
            misses.len(),
            false_alarms.len()
        )
    }
}
