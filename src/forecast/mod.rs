//! `plan`, `fit` and `policy explain`: read a cluster, work out the answer, print it. None of them writes.

mod admission;
mod explain;
mod fit;
pub mod flags;
mod input;
mod owner;
mod plan;
mod pod_spec;
mod scheduler;
mod snapshot;
mod tables;
mod unmatched_rules;

use std::{collections::BTreeSet, io};

use chrono::Utc;
use serde::Serialize;

pub use self::{
    explain::explain,
    plan::{Controller, NodeChoice, RunningClocks},
};
use self::{
    fit::{FitOptions, PlacedPod},
    flags::{FitRequest, PlanFlags, PlanRequest, Source},
    input::{
        OpenSource, assumptions::Assumptions, live::collections::BUDGETS, manifests::Manifests,
        objects::SnapshotBuilder,
    },
    plan::{
        PlanError, PlannedPod, Planner, TaintChange,
        sweep::{self, SweepBy},
    },
    snapshot::Snapshot,
    tables::fit::FitTable,
};
use crate::{
    cli::{
        output::{self, ListWriter, Output},
        progress::Counter,
    },
    k8s::{ApiError, ConnectError, Target},
    model::{InputError, Taint, text::counted},
    policy::Policy,
    status::client::StatusError,
};

/// Why there is no answer.
#[derive(Debug, thiserror::Error)]
pub enum ForecastError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("{server}: {cause}")]
    Api { server: String, cause: ApiError },
    #[error(transparent)]
    Status(#[from] StatusError),
    #[error("the controller has a flag that this version cannot take, so use its version: {0}")]
    OtherVersion(String),
    #[error("cannot read an object of the cluster: {0}")]
    OddObject(String),
    #[error("there is no pod {name} in the namespace {namespace}; -n names another")]
    NoSuchPod { namespace: String, name: String },
    #[error(
        "rule {0:?} reads the labels of the pod's node or namespace, and there is no such Node or Namespace"
    )]
    NoLabels(String),
    #[error("the cluster has no nodes")]
    NoNodes,
    #[error(
        "the manifests have no Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job, CronJob or other kind with a pod template"
    )]
    NoWorkload,
    #[error("{0}")]
    TooManyPods(String),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

/// The fields of a fit that follow its pods.
#[derive(Serialize)]
struct FitNotes {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

/// Prints the plan, or the sweep. Returns whether `--check` would fail.
pub async fn plan(flags: &PlanFlags) -> Result<bool, ForecastError> {
    let PlanRequest { choice, changes, sweep, output, wide } = flags.request();
    let mut assumed = Assumptions::of(&flags.assumed, &flags.common.source.cluster).await?;
    let snapshot = read_for_plan(flags.common.source.source(), &assumed.controller.policy).await?;
    assumed.read_clocks().await?;
    let chosen = choice.among(&snapshot.nodes, &assumed.controller.policy)?;
    let mut planner = Planner::new(&snapshot, &assumed.controller, Utc::now())?;
    let Some(by) = sweep else {
        let plan = planner.plan(&chosen, &changes)?;
        output::print(output, &plan, |out| {
            tables::plan::write(out, &plan, &assumed.sentence, wide)
        })?;
        return Ok(plan.is_worrying());
    };
    let domains = by.domains(&snapshot, &chosen)?;
    let left_out = chosen.len() - domains.values().map(BTreeSet::len).sum::<usize>();
    if left_out > 0 {
        output::warn(&format!("left out {} without that label", counted(left_out, "node")));
    }
    if matches!(by, SweepBy::Label(_)) && chosen.len() < snapshot.nodes.len() {
        output::warn("of the nodes with each value, only the chosen ones are lost");
    }
    let (total, mut counter) = (domains.len(), Counter::new());
    let progress = move |done| counter.show(|| format!("Sweeping: {done} of {total}"));
    let swept = sweep::sweep(&snapshot, planner, &by, domains, &changes, progress)?;
    if swept.domains.iter().all(|it| it.workloads.is_empty() && it.troubles.is_empty()) {
        output::warn(
            "no workload loses a pod anywhere; only a NoExecute taint or a failed node removes pods",
        );
    }
    output::print(output, &swept, |out| {
        tables::sweep::write(out, &swept, &by, &assumed.sentence, wide)
    })?;
    Ok(swept.is_worrying())
}

/// Prints what the `drain` command would do to these nodes, were it to empty them all at once.
pub async fn plan_drain(
    target: Target,
    choice: &NodeChoice,
    mut command: Controller,
) -> Result<(), ForecastError> {
    let snapshot = read_for_plan(Source::Live(target), &command.policy).await?;
    let chosen = choice.among(&snapshot.nodes, &command.policy)?;
    command.scope.get_or_insert_default().nodes =
        chosen.iter().map(|&it| snapshot.nodes[it].node.name.clone()).collect();
    let plan = Planner::new(&snapshot, &command, Utc::now())?
        .plan(&chosen, &[TaintChange::Add(Taint::cordon())])?;
    let is_bare =
        |it: &PlannedPod| it.blocked && snapshot.pods[it.position].pod.is_bare_and_running();
    let sentence = if plan.pods.iter().any(is_bare) {
        "This was a dry run, so nothing has changed. With a pod that has no controller, the drain begins only with --force."
    } else {
        "This was a dry run, so nothing has changed."
    };
    Ok(output::print_with(|out| tables::plan::write(out, &plan, sentence, false))?)
}

async fn read_for_plan(source: Source, policy: &Policy) -> Result<Snapshot, ForecastError> {
    let needs_owners = policy.replacer().is_some() || !policy.drain_taints.is_empty();
    let mut cluster =
        if needs_owners { SnapshotBuilder::with_workloads() } else { SnapshotBuilder::default() };
    OpenSource::open(source).await?.read(&mut cluster, &[BUDGETS], |_| false).await?;
    let snapshot = cluster.finish();
    for warning in unmatched_rules::warnings(policy, &snapshot) {
        output::warn(&warning);
    }
    Ok(snapshot)
}

/// Prints where the manifests' pods could run. Returns whether `--check` would fail.
pub async fn fit(source: Source, request: FitRequest) -> Result<bool, ForecastError> {
    let source = OpenSource::open(source).await?;
    // The manifests come first, so that a mistake in them does not wait for a long read.
    let manifests = read_manifests(&request, &source)?;
    let mut cluster = SnapshotBuilder::default();
    source.read(&mut cluster, &[], |kind| manifests.need(kind)).await?;
    let (snapshot, workloads) = manifests.finish(cluster).map_err(ForecastError::TooManyPods)?;
    let options = FitOptions {
        each: request.each,
        nodes: request.output != Output::Table,
        refused: request.wide,
    };
    let mut is_worrying = false;
    // If the reader goes away the pods are judged all the same, for the exit code.
    let mut place = |write: &mut dyn FnMut(PlacedPod) -> io::Result<()>| {
        let mut written = Ok(());
        let notes = fit::fit(&snapshot, &workloads, options, |pod| {
            is_worrying |= pod.is_worrying();
            if written.is_ok() {
                written = write(pod);
            }
        });
        written.map(|()| notes)
    };
    output::print_with(|out| {
        if request.output == Output::Table {
            let mut table = FitTable::begin(out, snapshot.nodes.len(), request.wide)?;
            let notes = place(&mut |pod| table.push(pod))?;
            table.end(&notes)
        } else {
            let mut list = ListWriter::begin(out, request.output, "pods")?;
            let notes = place(&mut |pod| list.push(&pod))?;
            list.end(&FitNotes { notes })
        }
    })?;
    Ok(is_worrying)
}

fn read_manifests(request: &FitRequest, source: &OpenSource) -> Result<Manifests, ForecastError> {
    let mut manifests =
        Manifests::new(request.namespace.clone().unwrap_or_else(|| source.namespace()));
    for path in &request.files {
        input::read_manifests(path, |kind, object| manifests.add(kind, object))?;
    }
    manifests.warnings().for_each(|it| output::warn(&it));
    if manifests.is_empty() { Err(ForecastError::NoWorkload) } else { Ok(manifests) }
}
