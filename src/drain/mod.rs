//! `taint-evictor drain`: cordons nodes, and empties one after another with the controller's own engine.
//!
//! It has no rule of its own for when a pod may leave. [`preflight`] looks before anything is changed,
//! [`node_loop`] drives the engine for one node, [`record`] notes what has left, [`looks`] and
//! [`recovery`] say when that is back, and [`stop_signs`] when to give up.
//! [`waits`], [`display`] and [`summary`] are for the person who is watching.

mod baseline;
mod display;
pub mod flags;
mod looks;
mod node_loop;
mod preflight;
mod record;
mod recovery;
mod stop;
mod stop_signs;
mod summary;
mod waits;

use std::{io, sync::Arc};

use tokio::task::JoinError;

use self::{
    display::Display,
    flags::DrainFlags,
    node_loop::NodeLoop,
    preflight::PreflightError,
    stop::{Stop, Stopper},
    summary::Coverage,
};
use crate::{
    controller::{Reporter, metrics::Metrics},
    engine::Scope,
    k8s::{
        Api, ApiError, ConnectError, Connection,
        writes::cordon::{cordon, set_drain_note},
    },
    model::{InputError, Node, NodeName},
    policy::Policy,
    process::shutdown::SignalError,
};

#[derive(Debug, thiserror::Error)]
pub enum DrainError {
    #[error(transparent)]
    Policy(#[from] InputError),
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("{0}; nothing was changed")]
    Preflight(#[from] PreflightError),
    #[error(
        "{cause}; any node that was cordoned still is, so run this again, or `kubectl uncordon` it"
    )]
    Api { cause: ApiError },
    #[error(
        "some pods may still be detached; they keep serving, and `taint-evictor reattach` puts them back"
    )]
    LeftDetached,
    #[error(transparent)]
    Signals(#[from] SignalError),
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("a task crashed: {0}; `taint-evictor reattach` puts back any pod that is detached")]
    Crashed(#[from] JoinError),
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

/// What the nodes of one run have in common.
struct DrainRun {
    api: Api,
    policy: Arc<Policy>,
    /// With all the nodes.
    scope: Scope,
    stopper: Stopper,
    display: Display,
    /// For the Events.
    reporter: Reporter,
}

/// Returns whether it is safe to reboot all the nodes.
pub async fn drain(flags: &DrainFlags) -> Result<bool, DrainError> {
    let (mut stopper, policy) = (Stopper::start(flags.timeout())?, flags.policy()?);
    let prepared = async {
        let api = Api::new(Connection::open(&flags.cluster.target()).await?);
        let nodes = preflight::check(&api, flags, &policy).await?;
        Ok::<_, DrainError>((api, nodes))
    };
    let (api, nodes) = match stopper.unless_stopped(prepared).await {
        Ok(prepared) => prepared?,
        Err(stop) => return Ok(summary::write_early_stop(&stop).map(|()| false)?),
    };
    let mut run = DrainRun {
        reporter: Reporter::new(api.clone(), Arc::new(Metrics::new()?)),
        scope: flags.scope(&nodes),
        display: Display::start(),
        api,
        policy,
        stopper,
    };
    let result = run.drain_all(&nodes).await;
    run.reporter.flush().await;
    result
}

impl DrainRun {
    /// All of them before any is emptied, so that no pod moves twice.
    async fn cordon_all(&self, nodes: &[Node]) -> Result<(), ApiError> {
        for node in nodes {
            // Any note that it has is of a drain that was given up.
            if !node.is_cordoned() {
                set_drain_note(&self.api, &node.name, &[]).await?;
            }
            cordon(&self.api, &node.name).await?;
            self.display.say(&format!("Cordoned node {}", node.name));
        }
        Ok(())
    }

    async fn drain_all(&mut self, nodes: &[Node]) -> Result<bool, DrainError> {
        self.cordon_all(nodes).await.map_err(|cause| DrainError::Api { cause })?;
        let nodes: &[NodeName] = &nodes.iter().map(|it| it.name.clone()).collect::<Vec<_>>();
        let mut coverage =
            if self.scope.pods.0.is_empty() { Coverage::Whole } else { Coverage::Partial };
        for (position, node) in nodes.iter().enumerate() {
            let report = Box::pin(NodeLoop::drain(self, node)).await?;
            self.display.clear();
            summary::write_node(&report)?;
            if let Some(stop) = &report.stop {
                summary::write_stop(stop, nodes, position)?;
                let is_sure = report.detached.iter().all(|it| it.is_orphaned())
                    && *stop != Stop::ConnectionLost;
                return if is_sure { Ok(false) } else { Err(DrainError::LeftDetached) };
            }
            if report.record.has_exempted_pod() {
                coverage = Coverage::Partial;
            }
            set_drain_note(&self.api, node, &[])
                .await
                .map_err(|cause| DrainError::Api { cause })?;
        }
        summary::write_all_clear(nodes, coverage)?;
        Ok(true)
    }
}
