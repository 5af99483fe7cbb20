//! Nodes, pods, labels, time and tolerations, cut down to what the decisions need. No I/O.

mod budget;
mod default_tolerations;
mod detachment;
pub mod durations;
mod index;
mod input_error;
mod labels;
pub mod names;
mod node;
mod pod;
mod pool;
pub mod text;
mod time;
pub mod tolerations;
mod workload;
pub mod written_selector;

use std::{fmt, sync::Arc};

pub use budget::{Budget, PdbInputs};
pub use default_tolerations::{Defaults, STOCK_SECONDS};
pub use detachment::{DeploymentRef, Detachment, HASH_LABEL};
pub use index::{LabelIndex, SelectorIndex};
pub use input_error::{Fault, InputError, is_standard_input, name_of};
pub use labels::{
    Labels, PER_POD_LABELS, REGION_LABELS, Requirement, Selector, Test, TopologyLabels, ZONE_LABELS,
};
pub use node::{
    DISK_PRESSURE, Effect, HoldUntil, MEMORY_PRESSURE, NETWORK_UNAVAILABLE, NOT_READY, Node,
    OUT_OF_SERVICE, PID_PRESSURE, Taint, UNREACHABLE, UNSCHEDULABLE, Urgency,
};
pub use pod::{Exemption, Operator, OptOut, Pod, ReplicaSetRef, Toleration};
pub use pool::Pool;
pub use time::{Moment, Now, Timestamp};
pub use workload::{
    BeforeDrain, DRAIN_NOTE, Deployment, NamespaceSelectors, Replica, ReplicaSet, ReplicaTemplate,
    Scale, Separation, Workload, WorkloadKey, deployment_name,
};

/// The name of a node.
pub type NodeName = Arc<str>;

/// An object's `metadata.uid`, which tells it from other objects of the same name.
pub type Uid = Arc<str>;

/// A `resourceVersion`. Among objects of one kind, a later write has a greater one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ResourceVersion(pub u64);

impl ResourceVersion {
    /// Reads the decimal form that the API server writes.
    pub fn parse(text: &str) -> Option<Self> {
        text.parse().ok().map(Self)
    }
}

impl fmt::Display for ResourceVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
