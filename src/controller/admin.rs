//! The HTTP server for `/metrics`, `/readyz`, `/healthz`, `/status` and `/report`.

use std::{
    future::pending,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use axum::{
    Extension, Router,
    body::Body,
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::get,
};
use axum_server::accept::DefaultAcceptor;
use tokio::sync::watch;

use super::metrics::Metrics;
use crate::{
    engine::Status,
    model::{Moment, Now},
    process::{
        clock::Clock,
        server::{self, Peer},
    },
};

/// The loop turns at least this often, whatever the API server does.
pub const HEARTBEAT_PERIOD: Duration = Duration::from_secs(1);

const MAX_CONNECTIONS: usize = 64;

const STUCK_AFTER: Duration = Duration::from_secs(10);
const STUCK: &str = "the control loop is stuck\n";

/// What the loop publishes on each turn.
#[derive(Clone, Copy, Debug)]
pub struct Heartbeat {
    pub at: Moment,
    pub status: Status,
    pub leader: bool,
}

/// Not all of loopback: a service mesh's proxy brings outside callers in from 127.0.0.6.
const OWN_ADDRESSES: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

const JSON: [(header::HeaderName, &str); 1] = [(header::CONTENT_TYPE, "application/json")];

/// What a process has to say of pods, which depends on its mode.
#[derive(Clone)]
pub enum PodsRoute {
    /// Writes the body of `/status`, for this query.
    Status(Arc<dyn Fn(&str) -> Body + Send + Sync>),
    Report {
        /// Writes the body of `/report`.
        write: Arc<dyn Fn(Now) -> serde_json::Result<String> + Send + Sync>,
        /// Whether it is only for the callers that `/status` is for.
        confined: bool,
    },
}

/// What the handlers read.
#[derive(Clone)]
pub struct Admin {
    pub metrics: Arc<Metrics>,
    pub heartbeat: watch::Receiver<Heartbeat>,
    pub clock: Clock,
    pub pods_route: PodsRoute,
}

impl Admin {
    /// Serves on a thread of its own, so that it can still say when the rest is stuck.
    pub fn serve(self, listener: TcpListener) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let routes = Router::new()
            .route("/metrics", get(metrics))
            .route("/readyz", get(readyz))
            .route("/healthz", get(healthz))
            .route("/status", get(status))
            .route("/report", get(report))
            .with_state(self);
        let serve = move || {
            runtime.block_on(server::serve(
                listener,
                DefaultAcceptor,
                routes,
                MAX_CONNECTIONS,
                pending(),
            ))
        };
        std::thread::Builder::new().name("admin".into()).spawn(serve)?;
        Ok(())
    }

    fn is_stuck(&self) -> bool {
        self.clock.moment().since(self.heartbeat.borrow().at) > STUCK_AFTER
    }

    /// The last heartbeat, less the claims that a stuck loop cannot keep up.
    fn state(&self) -> Heartbeat {
        let mut heartbeat = *self.heartbeat.borrow();
        heartbeat.status.in_sync &= !self.is_stuck();
        heartbeat.leader &= !self.is_stuck();
        heartbeat
    }
}

async fn metrics(
    State(admin): State<Admin>,
    Extension(Peer(peer)): Extension<Peer>,
    headers: HeaderMap,
) -> Response {
    let scraper = headers.contains_key("x-prometheus-scrape-timeout-seconds").then_some(peer.ip());
    let state = admin.state();
    match admin.metrics.render(&state.status, state.leader, scraper, admin.clock.moment()) {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

/// Whether the call comes from inside the pod, as one through a port-forward does.
fn is_own(peer: SocketAddr) -> bool {
    OWN_ADDRESSES.contains(&peer.ip().to_canonical())
}

/// It names pods, so it is only for those whom RBAC lets port-forward.
async fn status(
    State(admin): State<Admin>,
    Extension(Peer(peer)): Extension<Peer>,
    uri: Uri,
) -> Response {
    let (code, words) = match &admin.pods_route {
        _ if !is_own(peer) => {
            (StatusCode::FORBIDDEN, "/status is only for 127.0.0.1 and ::1; use a port-forward\n")
        }
        PodsRoute::Report { .. } => {
            (StatusCode::CONFLICT, "shadow mode removes no pod; see /report\n")
        }
        PodsRoute::Status(_) if admin.is_stuck() => (StatusCode::SERVICE_UNAVAILABLE, STUCK),
        PodsRoute::Status(write) => {
            return (JSON, write(uri.query().unwrap_or_default())).into_response();
        }
    };
    (code, words).into_response()
}

async fn report(
    State(mut admin): State<Admin>,
    Extension(Peer(peer)): Extension<Peer>,
) -> Response {
    let PodsRoute::Report { write, confined } = admin.pods_route else {
        return (StatusCode::NOT_FOUND, "there is a report only with --mode shadow\n")
            .into_response();
    };
    if confined && !is_own(peer) {
        let words =
            "with --confine-report, /report is only for 127.0.0.1 and ::1; use a port-forward\n";
        return (StatusCode::FORBIDDEN, words).into_response();
    }
    match write(admin.clock.now()) {
        Ok(json) => (JSON, json).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn readyz(State(admin): State<Admin>) -> (StatusCode, &'static str) {
    probe_response(admin.state().status.in_sync, "not in sync with the API server\n")
}

async fn healthz(State(admin): State<Admin>) -> (StatusCode, &'static str) {
    probe_response(!admin.is_stuck(), STUCK)
}

fn probe_response(passes: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if passes { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_loop_that_is_stuck_fails_both_probes_and_claims_no_leadership() {
        let clock = Clock::start();
        for (at, want) in [(clock.moment(), 200), (Moment::LONG_AGO, 503)] {
            let status = Status { in_sync: true, ..Status::default() };
            let (_, heartbeat) = watch::channel(Heartbeat { at, status, leader: true });
            let pods_route = PodsRoute::Status(Arc::new(|_| Body::empty()));
            let admin =
                Admin { metrics: Metrics::new().unwrap().into(), heartbeat, clock, pods_route };
            assert_eq!(admin.state().leader, want == 200);
            assert_eq!(
                [healthz(State(admin.clone())).await.0, readyz(State(admin)).await.0],
                [want; 2]
            );
        }
    }
}
