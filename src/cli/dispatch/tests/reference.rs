//! Makes the command line's reference page from the flags' definitions.

use std::{env, fmt::Write, fs};

use clap::{Arg, Command, CommandFactory};
use indexmap::{IndexMap, IndexSet};
use testbed::manifests::project_file;

use super::Cli;

const PAGE: &str = "docs/reference/command-line.md";
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test --lib reference -->\n";
const HEAD: &str = "| Flag | Default | Meaning |\n|---|---|---|\n";

/// Those that do something, each with its whole name.
pub fn commands(parent: &Command) -> Vec<(String, &Command)> {
    let mut all = Vec::new();
    for command in parent.get_subcommands() {
        let (name, below) = (command.get_name(), commands(command));
        all.extend(below.is_empty().then(|| (name.to_owned(), command)));
        all.extend(below.into_iter().map(|(rest, it)| (format!("{name} {rest}"), it)));
    }
    all
}

fn row(flag: &Arg) -> String {
    let takes_value = flag.get_action().takes_values();
    let own = flag.get_id().as_str().to_uppercase();
    let value = flag.get_value_names().map_or(own, |it| it[0].to_string());
    let name = match flag.get_long() {
        None => format!("`{value}`"),
        Some(long) if !takes_value => format!("`--{long}`"),
        Some(long) if flag.get_num_args().is_some_and(|it| it.min_values() == 0) => {
            format!("`--{long}[={value}]`")
        }
        Some(long) => format!("`--{long} {value}`"),
    };
    let short = flag.get_short().map(|it| format!(", `-{it}`")).unwrap_or_default();
    let default = flag.get_default_values().first().map(|it| format!("`{}` ", it.display()));
    let mut meaning: Vec<String> = flag.get_help().iter().map(ToString::to_string).collect();
    if takes_value && !flag.is_hide_possible_values_set() && !flag.get_possible_values().is_empty()
    {
        let values =
            flag.get_possible_values().into_iter().map(|it| format!("`{}`", it.get_name()));
        meaning.push(format!("One of {}", values.collect::<Vec<_>>().join(", ")));
    }
    let [name, meaning] = [name, meaning.join(". ")].map(|it| it.replace('|', "\\|"));
    format!("| {name}{short} | {}| {meaning}. |\n", default.unwrap_or_default())
}

/// A flag with a heading stands once, under that, and a command names the headings that it takes.
fn generated() -> String {
    let (cli, mut text) = (Cli::command(), String::new());
    let mut groups: IndexMap<&str, IndexMap<_, String>> = IndexMap::new();
    let mut add_to_group = |flag: &'_ Arg, heading| {
        let rows = groups.entry(heading).or_default();
        *rows.entry(flag.get_id().clone()).or_insert_with(|| row(flag)) == row(flag)
    };
    for (name, command) in commands(&cli) {
        let (mut own, mut headings) = (String::new(), IndexSet::new());
        for flag in command.get_arguments().filter(|it| !it.is_hide_set()) {
            match flag.get_help_heading() {
                Some(heading) if add_to_group(flag, heading) => drop(headings.insert(heading)),
                _ => own += &row(flag),
            }
        }
        write!(text, "\n## {name}\n\n{}.", command.get_about().unwrap()).unwrap();
        let link = |it: &&str| format!("[{it}](#{})", it.to_lowercase().replace(' ', "-"));
        if !headings.is_empty() {
            let links: Vec<_> = headings.iter().map(link).collect();
            write!(text, " It also takes: {}.", links.join(", ")).unwrap();
        }
        write!(text, "\n\n{HEAD}{own}").unwrap();
    }
    for flag in cli.get_arguments() {
        add_to_group(flag, flag.get_help_heading().unwrap());
    }
    text += "\n## Shared flags\n";
    for (heading, rows) in groups {
        write!(text, "\n### {heading}\n\n{HEAD}{}", rows.into_values().collect::<String>())
            .unwrap();
    }
    text
}

#[test]
fn the_reference_has_every_flag_as_it_is_defined() {
    let page = fs::read_to_string(project_file(PAGE)).unwrap();
    let current = format!("{}{MARK}{}", page.split_once(MARK).unwrap().0, generated());
    if env::var_os("UPDATE_DOCS").is_some() {
        fs::write(project_file(PAGE), current).unwrap();
    } else {
        assert!(page == current, "run this test with UPDATE_DOCS=1");
    }
}
