//! Plays the same random timelines against two controllers, and accounts for each difference.

pub mod judge;
pub mod play;
pub mod timeline;
