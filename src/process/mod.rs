//! What any service has: an HTTP server, metrics, a log, signals and the real clocks.

pub mod admin;
pub mod certificate;
pub mod clock;
pub mod durations;
pub mod listen;
pub mod logging;
pub mod metrics;
pub mod server;
pub mod shutdown;
pub mod text;
