//! The flags of `status`, and those by which `plan` finds the controller too.

use std::time::Duration;

use clap::{Args, builder::BoolishValueParser};

use super::client::{Endpoint, LeaseChoice};
use crate::{
    cli::flags::{ClusterFlags, NodeFlags, OutputFlag, values::object_name},
    model::durations::duration,
};

#[derive(Debug, Args)]
#[command(mut_arg("node", |it| {
    it.help("A node to show. Without this or -l: every node whose taints evict")
        .value_parser(object_name)
        .conflicts_with("selector")
}))]
#[command(mut_arg("selector", |it| {
    it.help("Show the nodes that match this label selector")
}))]
#[command(mut_arg("output", |it| {
    it.help("The format of the status. wide shortens nothing, and adds each pod's workload and taint")
}))]
pub struct StatusFlags {
    #[command(flatten)]
    pub nodes: NodeFlags,

    /// Only the pods of this namespace, instead of all
    #[arg(long, short, env = "TAINT_EVICTOR_NAMESPACE", value_name = "NAME")]
    #[arg(value_parser = object_name)]
    pub namespace: Option<String>,

    #[command(flatten)]
    pub output: OutputFlag,

    /// Wait until every pod that is to leave has gone, and its volumes are detached
    #[arg(long, env = "TAINT_EVICTOR_WAIT", value_parser = BoolishValueParser::new())]
    pub wait: bool,

    /// Wait no longer than this, and then exit with 3
    #[arg(long, env = "TAINT_EVICTOR_TIMEOUT", value_name = "DURATION", requires = "wait")]
    #[arg(value_parser = duration, allow_hyphen_values = true)]
    pub timeout: Option<Duration>,

    #[command(flatten)]
    pub controller: ControllerFlags,

    #[command(flatten)]
    pub cluster: ClusterFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Finding the controller")]
pub struct ControllerFlags {
    /// Ask the controller at this address, instead of port-forwarding to the leader
    #[arg(long, env = "TAINT_EVICTOR_ENDPOINT", value_name = "URL")]
    pub endpoint: Option<Endpoint>,

    /// The namespace of its Lease, if there are several or you may not search for it
    #[arg(long, env = "TAINT_EVICTOR_CONTROLLER_NAMESPACE", value_name = "NAME")]
    #[arg(value_parser = object_name, alias = "leader-elect-resource-namespace")]
    controller_namespace: Option<String>,

    /// The name of its Lease, likewise
    #[arg(long, env = "TAINT_EVICTOR_LEASE", value_name = "NAME")]
    #[arg(value_parser = object_name, alias = "leader-elect-resource-name")]
    lease: Option<String>,
}

impl ControllerFlags {
    pub fn lease(&self) -> LeaseChoice {
        LeaseChoice { namespace: self.controller_namespace.clone(), name: self.lease.clone() }
    }
}
