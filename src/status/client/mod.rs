//! Asks a running controller for its status: directly, or through a port-forward to the leader.

mod exchange;
mod leader;

use std::collections::BTreeSet;

use http::StatusCode;
use tokio::net::TcpStream;

use self::leader::Leader;
pub use self::{exchange::Endpoint, leader::LeaseChoice};
use super::report::StatusReport;
use crate::{
    k8s::{Api, ApiError},
    model::NodeName,
};

/// More names than this might not fit a request's head, so all nodes are asked for instead.
const MAX_NAMES: usize = 100;

/// The way to a controller.
pub enum Route {
    Direct(Endpoint),
    ToLeader(Api, LeaseChoice),
}

/// Which part of the status is wanted.
#[derive(Clone, Copy)]
pub enum StatusQuery<'a> {
    Settings,
    Nodes(&'a BTreeSet<NodeName>),
    All,
    WithClocks,
}

/// Why there is no status. Each says what to do about it.
#[derive(Debug, thiserror::Error)]
pub enum StatusError {
    #[error(
        "no controller was found {0}. Install one, say where it is with --controller-namespace and \
         --lease, or reach one that runs outside the cluster or with no election by --endpoint"
    )]
    NoController(String),
    #[error(
        "the controller {0} runs in shadow mode, and removes no pod. It serves its findings at \
         /report, as docs/controller.md#compare shows; `taint-evictor plan` shows what a taint would do"
    )]
    Shadow(String),
    #[error(
        "several controllers are running ({0}). Choose one with --controller-namespace and --lease"
    )]
    Several(String),
    #[error(
        "the controller has no leader, so no pod is being removed: {cause}. See why with: kubectl -n \
         {namespace} get pods -l app.kubernetes.io/component=controller"
    )]
    NoLeader { namespace: String, cause: String },
    #[error(
        "you may not port-forward to the leader, {namespace}/{pod}. Ask for get and create on \
         pods/portforward in the namespace {namespace}"
    )]
    NoPortForward { namespace: String, pod: String },
    #[error("cannot ask the controller {controller}: {cause}")]
    Unreachable { controller: String, cause: String },
    #[error("the controller {controller} gave no status: {cause}")]
    Refused { controller: String, cause: String },
    #[error(transparent)]
    Api(#[from] ApiError),
}

impl StatusError {
    /// Whether a hand-over, a restart or an outage could be all that is wrong.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::NoLeader { .. } | Self::Unreachable { .. } => true,
            Self::Api(error) => {
                !(error.has_code(StatusCode::FORBIDDEN) || error.has_code(StatusCode::UNAUTHORIZED))
            }
            _ => false,
        }
    }
}

impl Route {
    /// Returns the report, and the name of the controller that gave it.
    pub async fn ask(&self, scope: StatusQuery<'_>) -> Result<(StatusReport, String), StatusError> {
        let path = scope.path();
        let (controller, reply) = match self {
            Self::Direct(endpoint) => {
                let connecting = TcpStream::connect(endpoint.address());
                (endpoint.to_string(), exchange::get(connecting, &path).await)
            }
            Self::ToLeader(api, choice) => {
                let leader = Leader::find(api, choice).await?;
                (leader.to_string(), leader.get(api, &path).await?)
            }
        };
        let (code, body) = match reply {
            Ok(reply) => reply,
            Err(cause) => return Err(StatusError::Unreachable { controller, cause }),
        };
        let words = || String::from_utf8_lossy(&body).trim().to_owned();
        let cause = match code {
            StatusCode::OK => match serde_json::from_slice(&body) {
                Ok(report) => return Ok((report, controller)),
                Err(error) => format!("its answer is not one ({error})"),
            },
            StatusCode::CONFLICT => return Err(StatusError::Shadow(controller)),
            StatusCode::NOT_FOUND => "it has no /status. Is it an older version?".to_owned(),
            _ if code.is_server_error() => {
                return Err(StatusError::Unreachable { controller, cause: words() });
            }
            _ => format!("{} (HTTP {})", words(), code.as_u16()),
        };
        Err(StatusError::Refused { controller, cause })
    }
}

impl StatusQuery<'_> {
    fn path(self) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        match self {
            // No node has an empty name.
            Self::Settings => query.append_pair("node", ""),
            Self::Nodes(names) if names.len() <= MAX_NAMES => {
                query.extend_pairs(names.iter().map(|it| ("node", it)))
            }
            Self::Nodes(_) | Self::All => &mut query,
            Self::WithClocks => query.append_pair("clocks", "true"),
        };
        format!("/status?{}", query.finish()).trim_end_matches('?').to_owned()
    }
}
