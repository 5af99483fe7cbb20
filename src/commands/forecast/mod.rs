//! `taint-evictor plan` and `fit`: read a cluster, work out the answer, print it. Neither writes.

mod assumptions;
mod source;

use std::io;

use chrono::Utc;

use self::{
    assumptions::Assumptions,
    source::{Opened, Purpose},
};
use crate::{
    cli::{
        FitRequest, PlanFlags, PlanRequest, Source,
        output::{self, Output},
        tables,
    },
    domain::forecast::{
        fit,
        plan::{self, PlanError},
    },
    k8s::{ApiError, ConnectError, files::InputError, objects::Manifests, status::StatusError},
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
    #[error("the cluster has no nodes")]
    NoNodes,
    #[error(
        "the manifests have no Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob"
    )]
    NoWorkload,
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

/// Prints the plan. Returns whether `--check` would fail.
pub async fn plan(flags: &PlanFlags) -> Result<bool, ForecastError> {
    let PlanRequest { choice, changes, output } = flags.request();
    let mut assumed = Assumptions::of(flags).await?;
    let replacer = assumed.controller.policy.replacer();
    let purpose = replacer.map_or(Purpose::Plan, |_| Purpose::PlanWithWorkloads);
    let snapshot = Opened::open(flags.common.source()).await?.read(purpose).await?;
    assumed.read_clocks().await?;
    let report = plan::plan(snapshot, &choice, &changes, &assumed.controller, Utc::now())?;
    output::print(output, &report, |out| tables::forecast::plan(out, &report, &assumed.sentence))?;
    Ok(report.is_worrying())
}

/// Prints where the manifests' pods could run. Returns whether `--check` would fail.
pub async fn fit(source: Source, request: FitRequest) -> Result<bool, ForecastError> {
    let source = Opened::open(source).await?;
    // The manifests come first, so that a mistake in them does not wait for a long read.
    let mut manifests = Manifests::new(request.namespace.unwrap_or_else(|| source.namespace()));
    for file in &request.files {
        source::read_file(file, |kind, object| manifests.add(kind, object))?;
    }
    if manifests.is_empty() {
        return Err(ForecastError::NoWorkload);
    }
    let mut snapshot = source.read(Purpose::Fit).await?;
    let workloads = manifests.finish(&mut snapshot);
    let nodes = request.output != Output::Table;
    let options = fit::FitOptions { each: request.each, nodes, refused: request.wide };
    let report = fit::fit(&snapshot, &workloads, options);
    output::print(request.output, &report, |out| {
        tables::forecast::fit(out, &report, snapshot.nodes.len())
    })?;
    Ok(report.pods.iter().any(|it| it.verdict.is_worrying()))
}
