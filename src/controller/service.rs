//! What `run` sets up in either mode.

use std::sync::Arc;

use tokio::sync::watch;
use tracing::info;

use super::{
    RunError,
    admin::{Admin, Heartbeat, PodsRoute},
    metrics::Metrics,
};
use crate::{
    engine::Status,
    k8s::{Api, Connection, PolicySource, Target},
    policy::PolicyFile,
    process::{clock::Clock, listen::ListenAddress, shutdown::Shutdown},
};

/// A process that is connected and serving, and has yet to start its loop.
pub struct Service {
    pub api: Api,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
    pub heartbeat: watch::Sender<Heartbeat>,
    pub shutdown: Shutdown,
    pub policy: Option<PolicySource>,
}

impl Service {
    /// `None` if a signal came first.
    pub async fn start(
        target: &Target,
        listen: &ListenAddress,
        policy: Option<PolicyFile>,
        pods_route: PodsRoute,
    ) -> Result<Option<Self>, RunError> {
        let mut shutdown = Shutdown::listen()?;
        let connection = tokio::select! {
            connection = Connection::open(target) => connection?,
            () = shutdown.requested() => return Ok(None),
        };
        let clock = Clock::start();
        let metrics = Arc::new(Metrics::new()?);
        let heartbeat = watch::Sender::new(Heartbeat {
            at: clock.moment(),
            status: Status::default(),
            leader: false,
        });
        let (listener, address) = listen.bind()?;
        let admin =
            Admin { metrics: metrics.clone(), heartbeat: heartbeat.subscribe(), clock, pods_route };
        admin.serve(listener).map_err(|cause| listen.error(cause))?;
        let (version, server) = (env!("CARGO_PKG_VERSION"), connection.server());
        info!(version, server, listen = %address, "starting");
        let counter = metrics.clone();
        let api = Api::new(connection).observed_by(Arc::new(move |verb, resource, outcome| {
            counter.api_call(verb, resource, outcome);
        }));
        let policy = PolicySource::open(policy, &api).await?;
        if let Some(source) = &policy {
            metrics.follow_policy(source.health());
        }
        Ok(Some(Self { api, metrics, clock, heartbeat, shutdown, policy }))
    }
}
