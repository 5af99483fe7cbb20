mod reference;

use std::time::Duration;

use clap::CommandFactory;

use super::*;
use crate::{
    cli::flags::usage_error,
    engine::{NodeLimit, Settings},
};

fn settings(flags: &str) -> Result<Settings, String> {
    let args = ["taint-evictor", "run"].into_iter().chain(flags.split_whitespace());
    let cli = Cli::try_parse_from(args).map_err(|error| usage_error(&error))?;
    let Command::Run(run) = cli.command else {
        panic!("{cli:?}");
    };
    Ok(run.engine.settings())
}

fn every_flag() -> Vec<clap::Arg> {
    let cli = Cli::command();
    let commands = reference::commands(&cli).into_iter().map(|(_, command)| command).chain([&cli]);
    commands
        .flat_map(clap::Command::get_arguments)
        .filter(|it| !it.is_positional())
        .cloned()
        .collect()
}

#[test]
fn every_flag_is_also_an_environment_variable() {
    for flag in every_flag() {
        let name = flag.get_long().unwrap().to_uppercase().replace('-', "_");
        assert_eq!(flag.get_env().unwrap(), &*format!("TAINT_EVICTOR_{name}"));
    }
}

#[test]
fn durations_read_as_people_write_them() {
    for (text, seconds) in [
        ("90s", 90.0),
        ("10m", 600.0),
        ("1h30m", 5400.0),
        ("1.5s", 1.5),
        ("250ms", 0.25),
        ("0", 0.0),
    ] {
        let got = settings(&format!("--pdb-timeout {text}")).unwrap().pdb_timeout;
        assert_eq!(got, Some(Duration::from_secs_f64(seconds)), "{text}");
    }
    assert_eq!(settings("--pdb-timeout never").unwrap().pdb_timeout, None);
}

#[test]
fn a_duration_that_could_be_misread_is_refused() {
    for text in ["10", "10M", "18446744073709551615s1000000000ns", "-5s", "soon", "never"] {
        let error = settings(&format!("--recovery-grace {text}")).unwrap_err();
        assert!(error.contains("--recovery-grace") && error.contains("like 90s"), "{error}");
    }
}

#[test]
fn a_switch_may_stand_alone_or_take_a_value() {
    for (flag, want) in [
        ("", false),
        ("--override-stock-defaults", true),
        ("--override-stock-defaults=false", false),
    ] {
        assert_eq!(settings(flag).unwrap().defaults.override_stock, want, "{flag}");
    }
}

#[test]
fn the_limits_of_the_controls_must_make_sense() {
    let controls =
        settings("--max-affected-nodes 2.5% --max-removals-per-second 0.5").unwrap().controls;
    assert_eq!(controls.max_affected_nodes, Some(NodeLimit::Percent(2.5)));
    assert_eq!(controls.removal_interval, Some(Duration::from_secs(2)));
    for value in ["-1", "1.5", "101%", "NaN%", "%"] {
        assert!(settings(&format!("--max-affected-nodes {value}")).is_err(), "{value}");
    }
    for value in ["0", "-1", "NaN", "inf", "1/s"] {
        assert!(settings(&format!("--max-removals-per-second {value}")).is_err(), "{value}");
    }
}

#[test]
fn a_plan_takes_the_controller_s_flags_but_for_those_that_it_is_given() {
    let engine = |args: &str| match Cli::parse_from(args.split(' ')).command {
        Command::Run(flags) => flags.engine,
        Command::Plan(flags) => flags.assumed.engine,
        other => panic!("{other:?}"),
    };
    let theirs = engine(
        "x run --policy p --pdb-timeout never --allow-holds --taint-settle 5s --max-affected-nodes 5%",
    );
    let merged = engine("x plan --taint-settle 0s").on_top_of(theirs.values()).unwrap();
    assert_eq!(merged.summary(), "--pdb-timeout=never --allow-holds=true --max-affected-nodes=5%");
    assert_eq!(
        (merged.settings().pdb_timeout, merged.settings().controls.allow_holds),
        (None, true)
    );
    assert_eq!(engine("x plan").summary(), "--pdb-timeout=10m");
    let newer = [("quorum".to_owned(), "2".to_owned())].into();
    assert!(engine("x plan").on_top_of(&newer).unwrap_err().contains("--quorum"));
}
