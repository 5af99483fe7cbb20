//! Everything that speaks to the API server. API types become model types here.

mod api;
mod calls;
mod connection;
mod decode;
mod error;
mod events;
mod kubeconfig;
mod lease;
mod mandate;
mod pages;
mod replies;
mod warm;
mod watch;

pub use api::Api;
pub use calls::perform;
pub use connection::{ConnectError, Connection};
pub use decode::{ApiBudget, ApiNode, ApiPod, ApiRequirement, ApiSelector, ApiToleration, Detail};
pub use error::ApiError;
pub use events::{EventKind, EventNote, Events, Subject};
pub use kubeconfig::Target;
pub use lease::{LeaseClient, LeaseObject};
pub use mandate::Mandate;
pub use pages::{Collection, Pages};
pub use warm::Warmer;
pub use watch::{Watches, watch_budgets};
