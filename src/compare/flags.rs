//! The flags of `compare`.

use std::time::Duration;

use clap::Args;

use crate::{
    cli::{
        flags::{CheckFlag, ClusterFlags, ComparisonFlags, EngineFlags, OutputFlag},
        output::Output,
    },
    model::durations,
};

#[derive(Debug, Args)]
#[command(mut_arg("output", |it| it.help("The format of the report")))]
#[command(mut_arg("check", |it| it.help("Exit with 3 if there is a difference")))]
pub struct CompareFlags {
    /// How long to watch. Ctrl-C ends it sooner, and still prints the report
    #[arg(long, env = "TAINT_EVICTOR_DURATION", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = durations::duration, allow_hyphen_values = true)]
    duration: Duration,

    #[command(flatten)]
    output: OutputFlag,

    #[command(flatten)]
    pub check: CheckFlag,

    #[command(flatten)]
    comparison: ComparisonFlags,

    #[command(flatten)]
    pub cluster: ClusterFlags,

    #[command(flatten)]
    pub engine: EngineFlags,
}

/// How to compare.
#[derive(Clone, Copy, Debug)]
pub struct CompareOptions {
    pub duration: Duration,
    pub tolerance: Duration,
    pub output: Output,
    pub wide: bool,
}

impl CompareFlags {
    pub fn options(&self) -> CompareOptions {
        CompareOptions {
            duration: self.duration,
            tolerance: self.comparison.tolerance,
            output: self.output.format(),
            wide: self.output.is_wide(),
        }
    }
}
