//! The flags of the commands that print a result.
//!
//! Each command words their help for itself, with `mut_arg`.

use clap::{Args, builder::BoolishValueParser};

use super::selectors;
use crate::{
    cli::output::{Output, WideOutput},
    model::Selector,
};

#[derive(Debug, Args)]
pub struct OutputFlag {
    #[arg(long, short, env = "TAINT_EVICTOR_OUTPUT", value_name = "FORMAT")]
    #[arg(default_value = "table")]
    output: WideOutput,
}

#[derive(Debug, Args)]
pub struct CheckFlag {
    #[arg(long, env = "TAINT_EVICTOR_CHECK", value_parser = BoolishValueParser::new())]
    check: bool,
}

#[derive(Debug, Args)]
pub struct NodeFlags {
    #[arg(long = "node", id = "node", env = "TAINT_EVICTOR_NODE", value_name = "NAME")]
    #[arg(value_delimiter = ',')]
    pub names: Vec<String>,

    #[arg(long, short = 'l', env = "TAINT_EVICTOR_SELECTOR", value_parser = NodeSelector::parse)]
    pub selector: Option<NodeSelector>,
}

/// The value of `--selector`.
#[derive(Clone, Debug)]
pub struct NodeSelector {
    /// As it was typed, for the API server.
    pub text: String,
    pub parsed: Selector,
}

impl OutputFlag {
    pub fn format(&self) -> Output {
        self.output.into()
    }

    pub fn is_wide(&self) -> bool {
        self.output == WideOutput::Wide
    }
}

impl CheckFlag {
    pub fn is_set(&self) -> bool {
        self.check
    }
}

impl NodeSelector {
    pub fn parse(text: &str) -> Result<Self, String> {
        Ok(Self { text: text.to_owned(), parsed: selectors::selector(text)? })
    }
}
