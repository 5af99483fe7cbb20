//! The API server: the client, the watches, the lean decoder, and in [`writes`] every write.

mod calls;
mod client;
pub mod decode;
mod nodes;
mod pages;
mod reads;
pub mod replace_first;
mod replies;
pub mod scale;
pub mod volumes;
pub mod watch;
pub mod writes;

pub use self::{
    calls::Calls,
    client::{
        api::Api,
        connection::{ConnectError, Connection},
        error::{ApiError, Permission, one_line_with_causes},
        kubeconfig::Target,
        lease_guard::LeaseGuard,
        warm::Warmer,
    },
    decode::{ApiBudget, ApiNode, ApiToleration},
    nodes::{nodes_matching, nodes_named},
    pages::{Collection, EncodedObject, Encoding, PAGE_SIZE, Pages},
    reads::{list_pods, read_node},
    watch::{PolicyHealth, PolicySource, Watches},
    writes::lease::{LeaseClient, LeaseObject},
};
