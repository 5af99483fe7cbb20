//! `taint-evictor run`: sets up the parts, and hands them to the control loop.

pub mod admin;
mod control_loop;
mod flags;
mod leadership;
pub mod metrics;
mod reattach;
mod reporting;
pub mod service;
mod status_route;

use tokio::task::JoinError;
use tracing::info;

pub use self::reporting::{Reporter, log_reply};
use self::{control_loop::ControlLoop, service::Service};
pub use self::{
    flags::{ReattachFlags, RunFlags, RunMode},
    reattach::reattach,
};
use crate::{
    k8s::ConnectError,
    model::InputError,
    policy::PolicyFile,
    process::{listen::ListenError, shutdown::SignalError},
};

/// Why the controller could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Policy(#[from] InputError),
    #[error(transparent)]
    Signals(#[from] SignalError),
    #[error("cannot register the metrics: {0}")]
    Metrics(#[from] prometheus::Error),
    #[error("a task crashed: {0}")]
    Crashed(#[from] JoinError),
}

/// Runs the controller until it is asked to stop.
pub async fn run(flags: &RunFlags, policy: Option<PolicyFile>) -> Result<(), RunError> {
    let (pods_route, questions) = status_route::channel();
    let Some(service) =
        Service::start(&flags.cluster.target(), &flags.listen, policy, pods_route).await?
    else {
        return Ok(());
    };
    let (control_loop, shutdown) = ControlLoop::start(flags, service, questions);
    control_loop.run(shutdown).await?;
    info!("stopped");
    Ok(())
}
