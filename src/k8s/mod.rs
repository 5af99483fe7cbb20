//! Kubernetes' side: the API server, and files of its objects. API types become model types here.

pub mod admission;
mod calls;
mod client;
mod decode;
mod events;
pub mod files;
mod lease;
pub mod objects;
mod pages;
mod replies;
mod watch;

pub use calls::perform;
pub use client::api::Api;
pub use client::connection::{ConnectError, Connection};
pub use client::error::ApiError;
pub use client::kubeconfig::Target;
pub use client::lease_guard::LeaseGuard;
pub use client::warm::Warmer;
pub use decode::{ApiBudget, ApiNode, ApiPod, ApiRequirement, ApiSelector, ApiToleration, Detail};
pub use events::{EventKind, EventNote, Events, Subject};
pub use lease::{LeaseClient, LeaseObject};
pub use pages::{Collection, Pages};
pub use watch::{Watches, watch_budgets};
