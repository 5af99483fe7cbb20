//! The command line: [`dispatch`] to each command, and the flags and the output that they share.

pub mod dispatch;
pub mod flags;
pub mod layout;
pub mod output;
mod policy_check;
pub mod progress;
