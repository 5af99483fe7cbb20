//! What any process has: the real clocks, a log, signals, files and an HTTP server.

pub mod clock;
pub mod listen;
pub mod logging;
pub mod policy_file;
pub mod server;
pub mod shutdown;
