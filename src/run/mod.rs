//! `taint-evictor run`: sets up the parts, and hands them to the control loop.

mod control_loop;
mod report;
mod wording;

use std::{io, sync::Arc};

use tokio::{sync::watch, task::JoinError};
use tracing::info;

use self::control_loop::ControlLoop;
use crate::{
    admin::{Admin, Pulse},
    clock::Clock,
    cluster::{Api, ConnectError, Connection, Target},
    engine::{Settings, Status},
    listen::{ListenAddress, ListenError},
    metrics::Metrics,
    shutdown::Shutdown,
};

/// Why the controller could not start, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error("cannot listen for signals: {0}")]
    Signals(io::Error),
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
) -> Result<(), RunError> {
    let mut shutdown = Shutdown::listen().map_err(RunError::Signals)?;
    let connection = tokio::select! {
        connection = Connection::open(target) => connection?,
        () = shutdown.requested() => return Ok(()),
    };
    let clock = Clock::start();
    let metrics = Arc::new(Metrics::new()?);
    let (pulse, pulse_reader) = watch::channel(Pulse {
        at: clock.moment(),
        status: Status::default(),
    });

    let listener = listen.bind()?;
    let address = listener.local_addr().map_err(|cause| listen.error(cause))?;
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
    ControlLoop::start(settings, api, metrics, clock, pulse)
        .run(shutdown)
        .await?;
    info!("stopped");
    Ok(())
}
