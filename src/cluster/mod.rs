//! Everything that speaks to the API server. API types become model types here.

mod api;
mod calls;
mod connection;
mod decode;
mod error;
mod events;
mod kubeconfig;
mod replies;
mod watch;

pub use api::Api;
pub use calls::perform;
pub use connection::{ConnectError, Connection};
#[cfg(test)]
pub use decode::ApiPod;
pub use events::{EventKind, Events, PodEventNote};
pub use kubeconfig::Target;
pub use watch::{watch_nodes, watch_pods};
