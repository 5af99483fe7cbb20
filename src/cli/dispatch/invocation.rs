//! The name under which the program runs, for its help and its shell completions.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::Path,
};

use clap::{Command, CommandFactory, FromArgMatches};
use clap_complete::Shell;

use super::Cli;
use crate::cli::output;

/// kubectl finds `kubectl taint-evictor` under this name.
const PLUGIN: &str = "kubectl-taint_evictor";

impl Cli {
    /// Reads and checks the program's arguments.
    pub fn of_this_process() -> Result<Self, clap::Error> {
        let arguments: Vec<OsString> = env::args_os().collect();
        let name = arguments.first().and_then(|it| Path::new(it).file_stem());
        let mut command = Self::command();
        if name.is_some_and(|it| it == PLUGIN) {
            command = command.bin_name("kubectl taint-evictor");
        }
        Self::from_arg_matches(&command.try_get_matches_from(arguments)?)?.checked()
    }
}

pub fn print_completions(shell: Shell) -> io::Result<()> {
    // The generator panics if it cannot write, as to a closed pipe.
    let (mut command, mut script): (Command, _) = (Cli::command(), Vec::new());
    clap_complete::generate(shell, &mut command, env!("CARGO_PKG_NAME"), &mut script);
    // For bash it spells the dash of the name in two ways, which keeps flags from completing.
    let script =
        String::from_utf8_lossy(&script).replace("taint__subcmd__evictor", "taint__evictor");
    output::print_with(|out| out.write_all(script.as_bytes()))
}
