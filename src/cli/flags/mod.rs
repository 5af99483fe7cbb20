//! The flags that several commands share, and the parsers of their values.

mod as_text;
mod groups;
mod results;
pub mod selectors;
pub mod values;

pub use self::{
    groups::{CONCURRENT_REMOVALS, ClusterFlags, ComparisonFlags, DefaultsFlags, EngineFlags},
    results::{CheckFlag, NodeFlags, NodeSelector, OutputFlag},
};

/// The cause of a usage error, without the usage text that follows it.
pub fn usage_error(error: &clap::Error) -> String {
    let text = error.render().to_string();
    let wanted = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
    let parts: Vec<&str> = text.split("\n\n").map(str::trim).filter(wanted).collect();
    parts.join("; ").trim_start_matches("error: ").to_owned()
}
