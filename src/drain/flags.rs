//! The flags of `drain`, and the engine's settings and rules that follow from them.

use std::{path::PathBuf, sync::Arc, time::Duration};

use clap::{ArgAction, ArgGroup, Args, builder::BoolishValueParser};

use crate::{
    cli::flags::{CONCURRENT_REMOVALS, ClusterFlags, NodeSelector, selectors, values::object_name},
    engine::{Controls, OnRestart, Scope, Settings},
    model::{Defaults, InputError, Node, Selector, UNSCHEDULABLE, durations::duration},
    policy::{Match, Pattern, Policy, Rule, Value},
    process::policy_file,
};

// A switch takes its value only after `=`, as kubectl's do, since the nodes' names follow it.
#[derive(Debug, Args)]
#[command(group(ArgGroup::new("choice").args(["nodes", "selector"]).required(true)))]
pub struct DrainFlags {
    /// The nodes, which are cordoned together and emptied in this order
    #[arg(value_name = "NODE", value_parser = node_name)]
    pub nodes: Vec<String>,

    /// Drain the nodes that match this label selector
    #[arg(long, short = 'l', env = "TAINT_EVICTOR_SELECTOR", value_parser = NodeSelector::parse)]
    pub selector: Option<NodeSelector>,

    /// Move only the pods that match this label selector
    #[arg(long, env = "TAINT_EVICTOR_POD_SELECTOR", value_name = "SELECTOR", value_parser = selectors::selector)]
    pub pod_selector: Option<Selector>,

    /// Give up after this long in all, and exit with 3. Without it, or with 0s, there is no limit
    #[arg(long, env = "TAINT_EVICTOR_TIMEOUT", value_name = "DURATION")]
    #[arg(value_parser = duration, allow_hyphen_values = true)]
    timeout: Option<Duration>,

    /// How long a pod waits for its replacement, before it is put back and blocks the drain
    #[arg(long, env = "TAINT_EVICTOR_REPLACE_TIMEOUT", value_name = "DURATION")]
    #[arg(default_value = "5m", value_parser = replace_timeout, allow_hyphen_values = true)]
    replace_timeout: Duration,

    /// Whether a Deployment's pod leaves only once its replacement is available
    #[arg(long, env = "TAINT_EVICTOR_REPLACE_FIRST", value_name = "BOOL", require_equals = true)]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "true", default_missing_value = "true", hide_possible_values = true)]
    replace_first: bool,

    /// Also evict the running pods that have no controller, which nothing will make again
    #[arg(long, env = "TAINT_EVICTOR_FORCE", value_name = "BOOL", require_equals = true)]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new(), num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true", hide_possible_values = true)]
    force: bool,

    /// Further rules for the cordon, which come before these flags. replaceTimeout: never is passed over
    #[arg(long, env = "TAINT_EVICTOR_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,

    /// Only print the plan, and exit with 0. kubectl's values client, server and none are taken too
    #[arg(long, env = "TAINT_EVICTOR_DRY_RUN", value_name = "BOOL", require_equals = true)]
    #[arg(action = ArgAction::Set, value_parser = dry_run, num_args = 0..=1)]
    #[arg(default_value = "false", default_missing_value = "true")]
    pub dry_run: bool,

    /// As for kubectl drain. The pods of daemon sets always stay
    #[arg(
        long = "ignore-daemonsets",
        env = "TAINT_EVICTOR_IGNORE_DAEMONSETS",
        value_name = "true"
    )]
    #[arg(require_equals = true, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = ["true"], hide_possible_values = true)]
    _ignore_daemonsets: Option<String>,

    /// As for kubectl drain. A pod always loses its emptyDir volumes
    #[arg(
        long = "delete-emptydir-data",
        env = "TAINT_EVICTOR_DELETE_EMPTYDIR_DATA",
        value_name = "true"
    )]
    #[arg(require_equals = true, num_args = 0..=1, default_missing_value = "true")]
    #[arg(value_parser = ["true"], hide_possible_values = true)]
    _delete_emptydir_data: Option<String>,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

/// Each run starts afresh, so a pod that the last one gave up on is tried again.
pub const SETTINGS: Settings = Settings {
    defaults: Defaults::STOCK,
    on_restart: OnRestart::Reset,
    recovery_grace: Duration::ZERO,
    pdb_timeout: None,
    max_concurrent_removals: CONCURRENT_REMOVALS,
    controls: Controls {
        taint_settle: Duration::ZERO,
        allow_holds: false,
        loop_backoff: true,
        max_affected_nodes: None,
        removal_interval: None,
    },
};

impl DrainFlags {
    pub fn timeout(&self) -> Option<Duration> {
        self.timeout.filter(|it| !it.is_zero())
    }

    pub fn scope(&self, nodes: &[Node]) -> Scope {
        Scope {
            nodes: nodes.iter().map(|it| it.name.clone()).collect(),
            pods: self.pod_selector.clone().unwrap_or_default(),
            evicts_bare_pods: self.force,
        }
    }

    /// The file's rules, and then one for the cordon that holds these flags.
    pub fn policy(&self) -> Result<Arc<Policy>, InputError> {
        let file = self.policy.as_deref().map(policy_file::read).transpose()?;
        let mut rules = file.map(|it| it.policy.written().to_vec()).unwrap_or_default();
        // A controller leaves a pod to the command until its time-out, so there must be one.
        for rule in &mut rules {
            rule.values.retain(|it| *it != Value::ReplaceTimeout(None));
        }
        rules.push(Rule {
            name: "built-in/drain".into(),
            r#match: Match {
                taints: Some(vec![Pattern::Exact(UNSCHEDULABLE.into())]),
                ..Match::default()
            },
            values: vec![
                Value::Drain(true),
                Value::ReplaceFirst(self.replace_first),
                Value::ReplaceTimeout(Some(self.replace_timeout)),
            ],
        });
        Ok(Arc::new(Policy::new(rules)))
    }
}

/// Also as `kubectl get -o name` prints it.
fn node_name(text: &str) -> Result<String, String> {
    object_name(text.strip_prefix("node/").unwrap_or(text))
}

fn replace_timeout(text: &str) -> Result<Duration, String> {
    let range = Duration::from_secs(1)..=Duration::from_hours(24 * 7);
    Some(duration(text)?)
        .filter(|it| range.contains(it))
        .ok_or_else(|| "expected 1s to 7days".to_owned())
}

fn dry_run(text: &str) -> Result<bool, String> {
    match &*text.to_lowercase() {
        "true" | "1" | "client" | "server" => Ok(true),
        "false" | "0" | "none" => Ok(false),
        _ => Err("expected true, client, server, false or none".to_owned()),
    }
}
