//! `taint-evictor run`: sets up the parts, and hands them to the control loop.

mod control_loop;
mod leadership;
mod report;
mod wording;

use std::sync::Arc;

use tokio::{sync::watch, task::JoinError};
use tracing::info;

pub use self::leadership::ElectionSettings;
use self::{control_loop::ControlLoop, leadership::Leadership};
use crate::{
    admin::{Admin, Pulse},
    clock::Clock,
    cluster::{Api, ConnectError, Connection, Target},
    engine::{Settings, Status},
    listen::{ListenAddress, ListenError},
    metrics::Metrics,
    shutdown::{Shutdown, SignalError},
};

/// Why the controller could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Listen(#[from] ListenError),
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
    election: Option<ElectionSettings>,
) -> Result<(), RunError> {
    let mut shutdown = Shutdown::listen()?;
    let connection = tokio::select! {
        connection = Connection::open(target) => connection?,
        () = shutdown.requested() => return Ok(()),
    };
    let clock = Clock::start();
    let metrics = Arc::new(Metrics::new()?);
    let (pulse, pulse_reader) = watch::channel(Pulse {
        at: clock.moment(),
        status: Status::default(),
        leader: false,
    });

    let (listener, address) = listen.bind()?;
    let admin = Admin {
        metrics: metrics.clone(),
        pulse: pulse_reader,
        clock,
    };
    admin.serve(listener).map_err(|cause| listen.error(cause))?;
    info!(
        version = env!("CARGO_PKG_VERSION"),
        server = connection.server(),
        listen = %address,
        "starting"
    );

    let api = Api::new(connection, metrics.clone());
    let leadership = Leadership::new(election, &api, clock);
    ControlLoop::start(settings, leadership, api, metrics, clock, pulse)
        .run(shutdown)
        .await?;
    info!("stopped");
    Ok(())
}
