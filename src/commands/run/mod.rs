//! `taint-evictor run`: sets up the parts, and hands them to the control loop.

mod control_loop;
mod leadership;
mod replacing;
mod report;
mod wording;

use tokio::task::JoinError;
use tracing::info;

pub use self::report::log_reply;
use self::{control_loop::ControlLoop, leadership::Leadership};
use super::service::Service;
use crate::{
    domain::{election::ElectionSettings, engine::Settings},
    k8s::{ConnectError, PolicyFile, Target, files::InputError},
    process::{
        listen::{ListenAddress, ListenError},
        shutdown::SignalError,
    },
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
pub async fn run(
    target: &Target,
    listen: &ListenAddress,
    settings: Settings,
    policy: Option<PolicyFile>,
    election: Option<ElectionSettings>,
) -> Result<(), RunError> {
    let Some(Service { api, metrics, clock, heartbeat, shutdown, policy }) =
        Service::start(target, listen, policy, None).await?
    else {
        return Ok(());
    };
    if let Some(source) = &policy {
        tokio::spawn(source.check_replacing());
    }
    let leadership = Leadership::new(election, &api, clock);
    ControlLoop::start(settings, policy, leadership, api, metrics, clock, heartbeat)
        .run(shutdown)
        .await?;
    info!("stopped");
    Ok(())
}
