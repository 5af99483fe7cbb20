//! The flags that bear on decisions, as text, so that one process can hand them to another.

use std::collections::BTreeMap;

use clap::{ArgMatches, Args, Command, FromArgMatches, parser::ValueSource};

use super::{EngineFlags, usage_error};

/// A path means nothing on another machine.
const LEFT_OUT: &str = "policy";

/// The one that a user should know even if it is left alone.
const ALWAYS_NAMED: &str = "pdb-timeout";

/// The values of [`EngineFlags`], by the flags' names. It adds no flag of its own.
#[derive(Debug, Default)]
pub struct AsText {
    all: BTreeMap<String, String>,
    /// Those that the user set.
    given: BTreeMap<String, String>,
}

impl EngineFlags {
    /// With the defaults filled in.
    pub fn values(&self) -> &BTreeMap<String, String> {
        &self.as_text.all
    }

    /// Another process's flags, but for those that this one was given.
    pub fn on_top_of(&self, theirs: &BTreeMap<String, String>) -> Result<Self, String> {
        let values: BTreeMap<_, _> = theirs.iter().chain(&self.as_text.given).collect();
        let arguments = values.iter().map(|(name, value)| format!("--{name}={value}"));
        let command = command().no_binary_name(true).mut_args(|it| it.env(None));
        let matches = command.try_get_matches_from(arguments);
        let flags = matches.and_then(|it| Self::from_arg_matches(&it));
        flags.map_err(|error| usage_error(&error))
    }

    /// Whether this is the name of one of them, and not of another flag of `run`.
    pub fn has(name: &str) -> bool {
        name != LEFT_OUT && command().get_arguments().any(|it| it.get_long() == Some(name))
    }

    /// As on a command line, without the defaults.
    pub fn summary(&self) -> String {
        let command = command();
        let notable = command.get_arguments().filter_map(|flag| {
            let (name, value) = self.values().get_key_value(flag.get_long()?)?;
            let is_default = flag.get_default_values().iter().any(|it| it == value.as_str());
            (!is_default || name == ALWAYS_NAMED).then(|| format!("--{name}={value}"))
        });
        notable.collect::<Vec<_>>().join(" ")
    }
}

fn command() -> Command {
    EngineFlags::augment_args(Command::new("run"))
}

impl FromArgMatches for AsText {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut this = Self::default();
        for flag in command().get_arguments() {
            let id = flag.get_id().as_str();
            if let Some(name) = flag.get_long().filter(|it| *it != LEFT_OUT)
                && let Some(value) = matches.get_raw(id).and_then(Iterator::last)
            {
                let entry = (name.to_owned(), value.to_string_lossy().into_owned());
                let is_given = matches.value_source(id) != Some(ValueSource::DefaultValue);
                this.given.extend(is_given.then(|| entry.clone()));
                this.all.extend([entry]);
            }
        }
        Ok(this)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}

impl Args for AsText {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
