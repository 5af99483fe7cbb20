//! The flags of `compare`.

use std::time::Duration;

use clap::{Args, builder::BoolishValueParser};

use crate::{
    cli::{
        flags::{ClusterFlags, ComparisonFlags, EngineFlags},
        output::{Output, WideOutput},
    },
    model::durations,
};

#[derive(Debug, Args)]
pub struct CompareFlags {
    /// How long to watch. Ctrl-C ends it sooner, and still prints the report
    #[arg(long, env = "TAINT_EVICTOR_DURATION", value_name = "DURATION")]
    #[arg(default_value = "10m", value_parser = durations::duration, allow_hyphen_values = true)]
    duration: Duration,

    /// The format of the report
    #[arg(
        long,
        short,
        env = "TAINT_EVICTOR_OUTPUT",
        value_name = "FORMAT",
        default_value = "table"
    )]
    output: WideOutput,

    /// Exit with 3 if there is a difference
    #[arg(long, env = "TAINT_EVICTOR_CHECK", value_parser = BoolishValueParser::new())]
    pub check: bool,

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
            output: self.output.into(),
            wide: self.output == WideOutput::Wide,
        }
    }
}
