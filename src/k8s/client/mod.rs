//! The HTTP client: credentials, connections, time limits and errors.

pub mod api;
pub mod connection;
pub mod error;
pub mod kubeconfig;
pub mod lease_guard;
pub mod warm;
