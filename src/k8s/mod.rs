//! Kubernetes' side: the API server, and files of its objects. API types become model types here.

pub mod admission;
mod calls;
mod client;
pub mod decode;
mod events;
pub mod files;
mod lease;
pub mod objects;
mod pages;
mod policy;
pub mod replacing;
mod replies;
pub mod status;
mod watch;

pub use self::{
    calls::Calls,
    client::{
        api::Api,
        connection::{ConnectError, Connection},
        error::ApiError,
        kubeconfig::Target,
        lease_guard::LeaseGuard,
        warm::Warmer,
    },
    decode::{ApiBudget, ApiNode, ApiRequirement, ApiSelector, ApiToleration},
    events::{EventKind, EventNote, Events, Subject},
    lease::{LeaseClient, LeaseObject},
    pages::{Collection, Pages},
    policy::{PolicyFile, PolicySource},
    watch::{Watches, watch_budgets},
};
