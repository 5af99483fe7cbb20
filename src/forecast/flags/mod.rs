//! The flags of `plan`, `fit` and `policy explain`.

mod changes;

use std::{path::PathBuf, sync::Arc};

use clap::{ArgGroup, Args, builder::BoolishValueParser};

use self::changes::{ConditionTaints, PodName};
use super::plan::{NodeChoice, TaintChange, sweep::SweepBy};
use crate::{
    cli::{
        flags::{CheckFlag, ClusterFlags, EngineFlags, NodeFlags, OutputFlag, values::object_name},
        output::Output,
    },
    k8s::Target,
    model::{Selector, Taint, is_standard_input},
    status::flags::ControllerFlags,
};

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("choice").args(["node", "selector"])))]
#[command(group(ArgGroup::new("nodes").args(["node", "selector", "sweep"]).multiple(true)))]
#[command(mut_arg("node", |it| {
    it.help("A node to plan for. Without this or -l: every node whose taints evict")
}))]
#[command(mut_arg("selector", |it| {
    it.help("Plan for the nodes that match this label selector")
}))]
#[command(mut_arg("output", |it| {
    it.help("The format of the plan. wide shortens nothing, and has every column")
}))]
#[command(mut_arg("check", |it| {
    it.help("Exit with 3 on trouble: a pod that is held, blocked or left with no place, a lost control plane, or an unknown answer")
}))]
pub struct PlanFlags {
    #[command(flatten)]
    nodes: NodeFlags,

    /// Lose each node, or each value of this label, in turn. By default they go Ready=Unknown
    #[arg(long, env = "TAINT_EVICTOR_SWEEP", value_name = "node|LABEL", value_parser = changes::sweep)]
    sweep: Option<SweepBy>,

    /// A taint to add (KEY=VALUE:EFFECT, KEY:EFFECT) or to remove (KEY:EFFECT-, KEY-)
    #[arg(long, env = "TAINT_EVICTOR_TAINT", value_parser = changes::taint)]
    #[arg(requires = "nodes", value_delimiter = ',')]
    taint: Vec<TaintChange>,

    /// A condition for the nodes to report, like Ready=Unknown or MemoryPressure=True
    #[arg(long, env = "TAINT_EVICTOR_CONDITION", value_parser = changes::condition)]
    #[arg(requires = "nodes", value_delimiter = ',')]
    condition: Vec<ConditionTaints>,

    #[command(flatten)]
    output: OutputFlag,

    #[command(flatten)]
    pub common: ForecastFlags,

    #[command(flatten)]
    pub assumed: AssumedFlags,
}

#[derive(Debug, Args)]
#[command(mut_arg("output", |it| it.help("The format of the result. wide shortens nothing")))]
pub struct ExplainFlags {
    /// The pod, as NAME or NAMESPACE/NAME
    #[arg(value_name = "POD", value_parser = changes::pod)]
    pub pod: PodName,

    /// The pod's namespace, instead of the kubeconfig context's
    #[arg(long, short, env = "TAINT_EVICTOR_NAMESPACE", value_name = "NAME")]
    #[arg(value_parser = object_name)]
    pub namespace: Option<String>,

    /// The taint, as KEY:EFFECT or KEY=VALUE:EFFECT. The node need not have it
    #[arg(long, env = "TAINT_EVICTOR_TAINT", value_parser = changes::added_taint)]
    pub taint: Arc<Taint>,

    #[command(flatten)]
    pub output: OutputFlag,

    #[command(flatten)]
    pub source: SourceFlags,

    #[command(flatten)]
    pub assumed: AssumedFlags,
}

/// What the controller is taken to be like.
#[derive(Debug, Args)]
#[command(next_help_heading = "The controller")]
#[command(mut_arg("policy", |it| it.help("The policy file, or Helm values with policy.rules")))]
pub struct AssumedFlags {
    /// Take the running controller's flags, policy and clocks. Flags given here replace its own
    #[arg(long, env = "TAINT_EVICTOR_LIKE_CONTROLLER", value_parser = BoolishValueParser::new())]
    pub like_controller: bool,

    #[command(flatten)]
    pub controller: ControllerFlags,

    #[command(flatten)]
    pub engine: EngineFlags,
}

#[derive(Debug, Args)]
#[command(mut_arg("output", |it| {
    it.help("The format of the result. wide adds why each node is refused")
}))]
#[command(mut_arg("check", |it| {
    it.help("Exit with 3 if a pod has no place or cannot start, or if that is unknown")
}))]
pub struct FitFlags {
    /// A file of manifests, a directory of them, or - for standard input
    #[arg(long, short, env = "TAINT_EVICTOR_FILENAME", value_name = "FILE", required = true)]
    filename: Vec<PathBuf>,

    /// The namespace of manifests that name none, instead of the kubeconfig context's
    #[arg(long, short, env = "TAINT_EVICTOR_NAMESPACE", value_name = "NAME")]
    #[arg(value_parser = object_name)]
    namespace: Option<String>,

    /// Judge every document alone, instead of one after another
    #[arg(long, env = "TAINT_EVICTOR_EACH", value_parser = BoolishValueParser::new())]
    each: bool,

    #[command(flatten)]
    output: OutputFlag,

    #[command(flatten)]
    pub common: ForecastFlags,
}

#[derive(Debug, Args)]
pub struct ForecastFlags {
    #[command(flatten)]
    pub check: CheckFlag,

    #[command(flatten)]
    pub source: SourceFlags,
}

#[derive(Debug, Args)]
pub struct SourceFlags {
    /// Work offline, on what kubectl get has written, or on the directory of a dump or a support bundle
    #[arg(long, env = "TAINT_EVICTOR_SNAPSHOT", value_name = "FILE")]
    snapshot: Option<PathBuf>,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

/// Where the cluster is to be found.
pub enum Source {
    File(PathBuf),
    Live(Target),
}

/// What `plan` is asked.
pub struct PlanRequest {
    pub choice: NodeChoice,
    pub changes: Vec<TaintChange>,
    pub sweep: Option<SweepBy>,
    pub output: Output,
    pub wide: bool,
}

/// What `fit` is asked.
pub struct FitRequest {
    pub files: Vec<PathBuf>,
    /// For manifests that name none, instead of the kubeconfig context's.
    pub namespace: Option<String>,
    pub each: bool,
    pub output: Output,
    pub wide: bool,
}

impl SourceFlags {
    pub fn source(&self) -> Source {
        self.snapshot.clone().map_or_else(|| Source::Live(self.cluster.target()), Source::File)
    }
}

impl PlanFlags {
    pub fn request(&self) -> PlanRequest {
        let conditions = self.condition.iter().flat_map(|it| &it.0);
        let mut changes: Vec<_> = conditions.chain(&self.taint).cloned().collect();
        if self.sweep.is_some() && changes.is_empty() {
            changes = changes::condition("Ready=Unknown").expect("a valid condition").0;
        }
        PlanRequest {
            choice: match &self.nodes.selector {
                Some(selector) => NodeChoice::Selected(selector.parsed.clone()),
                None if !self.nodes.names.is_empty() => NodeChoice::Named(self.nodes.names.clone()),
                None if self.sweep.is_some() => NodeChoice::Selected(Selector::default()),
                None => NodeChoice::Tainted,
            },
            changes,
            sweep: self.sweep.clone(),
            output: self.output.format(),
            wide: self.output.is_wide(),
        }
    }
}

impl FitFlags {
    pub fn request(&self) -> FitRequest {
        FitRequest {
            files: self.filename.clone(),
            namespace: self.namespace.clone(),
            each: self.each,
            wide: self.output.is_wide(),
            output: self.output.format(),
        }
    }

    pub fn check(&self) -> Result<(), String> {
        let files = self.filename.iter().chain(&self.common.source.snapshot);
        if files.filter(|it| is_standard_input(it)).count() > 1 {
            return Err("standard input (-) can be read only once".to_owned());
        }
        Ok(())
    }
}
