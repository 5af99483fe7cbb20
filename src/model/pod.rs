//! A pod and its tolerations.

use std::{fmt, sync::Arc, time::Duration};

use super::{Detachment, Effect, Labels, NodeName, PdbInputs, ResourceVersion, Timestamp, Uid};

/// What the API server writes into `terminationGracePeriodSeconds`.
const DEFAULT_GRACE_SECONDS: u32 = 30;

/// A pod that is bound to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Pod {
    pub namespace: Arc<str>,
    pub name: String,
    pub uid: Uid,
    pub version: ResourceVersion,
    pub node: NodeName,
    pub tolerations: Arc<[Toleration]>,
    /// The latest record of its creation, its binding or a write to its tolerations.
    pub tolerating_since: Option<Timestamp>,
    pub terminating: bool,
    /// Its phase is `Succeeded` or `Failed`.
    pub finished: bool,
    /// The Eviction API has given it the `DisruptionTarget` condition.
    pub evicted: bool,
    /// Why no taint ever removes it, if that is so.
    pub exemption: Option<Exemption>,
    /// When the built-in controller marked it for deletion, if it has.
    pub built_in_removal: Option<Timestamp>,
    /// Changes when its labels, its phase or its readiness do, which is all that a budget looks at.
    pub pdb_digest: u64,
    /// Kept only for a comparison. `run` leaves budgets to the API server.
    pub pdb_inputs: Option<Box<PdbInputs>>,
    /// The engine keeps only those that its policy reads.
    pub labels: Option<Arc<Labels>>,
    /// What would make another like it, as `Kind/name`.
    pub workload: Option<Arc<str>>,
    pub grace_seconds: u32,
    pub has_volume_claim: bool,
    pub opt_out: Option<OptOut>,
    pub ready: bool,
    /// The one that owns it, unless something else is its controller and it is not detached.
    pub replica_set: Option<Arc<ReplicaSetRef>>,
    pub detachment: Option<Box<Detachment>>,
    /// When the wait for its replacement was last given up.
    pub replace_timed_out: Option<Timestamp>,
}

impl Pod {
    /// One that tolerates nothing, and has no UID or version yet.
    pub fn new(namespace: Arc<str>, name: String, node: NodeName) -> Self {
        Self {
            namespace,
            name,
            uid: Uid::default(),
            version: ResourceVersion::default(),
            node,
            tolerations: Arc::default(),
            tolerating_since: None,
            terminating: false,
            finished: false,
            evicted: false,
            exemption: None,
            built_in_removal: None,
            pdb_digest: 0,
            pdb_inputs: None,
            labels: None,
            workload: None,
            grace_seconds: DEFAULT_GRACE_SECONDS,
            has_volume_claim: false,
            opt_out: None,
            ready: false,
            replica_set: None,
            detachment: None,
            replace_timed_out: None,
        }
    }

    /// Takes its `terminationGracePeriodSeconds`.
    pub fn set_grace(&mut self, seconds: Option<i64>) {
        self.grace_seconds =
            seconds.map_or(DEFAULT_GRACE_SECONDS, |it| it.max(0).try_into().unwrap_or(u32::MAX));
    }

    pub fn grace_period(&self) -> Duration {
        Duration::from_secs(self.grace_seconds.into())
    }

    /// Whether it is detached, and has only its Deployment left, since its `ReplicaSet` has gone.
    pub fn is_orphaned(&self) -> bool {
        self.replica_set.is_none()
            && self.detachment.as_ref().is_some_and(|it| it.deployment.is_some())
    }

    /// Whether it has no controller and has not finished, so that its removal would end it for good.
    pub fn is_bare_and_running(&self) -> bool {
        self.workload.is_none() && !self.finished
    }

    /// The kind of [`Self::workload`].
    pub fn workload_kind(&self) -> Option<&str> {
        Some(self.workload.as_ref()?.split_once('/')?.0)
    }

    pub fn is_daemon(&self) -> bool {
        self.workload_kind() == Some("DaemonSet")
    }

    /// Whether it is not to be removed, whatever its node's taints.
    pub fn is_left_alone(&self) -> bool {
        self.terminating || self.exemption.is_some()
    }
}

/// `namespace/name`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A pod's reference to its `ReplicaSet`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ReplicaSetRef {
    pub name: Arc<str>,
    pub uid: Uid,
    /// False while the pod is detached, and until it has been adopted again.
    pub controller: bool,
}

/// A reason to leave a pod alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// It stands for a static pod, which deleting it would not stop.
    Mirror,
    /// Its tolerations could not be decoded, so it cannot be judged.
    Unreadable,
}

/// An annotation by which a pod asks an autoscaler not to disrupt it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OptOut {
    DoNotDisrupt,
    NotSafeToEvict,
}

impl OptOut {
    pub fn key(self) -> &'static str {
        match self {
            Self::DoNotDisrupt => "karpenter.sh/do-not-disrupt",
            Self::NotSafeToEvict => "cluster-autoscaler.kubernetes.io/safe-to-evict",
        }
    }
}

/// An entry of `spec.tolerations`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// Empty matches every key.
    pub key: String,
    pub operator: Operator,
    pub value: String,
    /// `None` matches every effect.
    pub effect: Option<Effect>,
    /// `None` tolerates for ever.
    pub seconds: Option<i64>,
}

impl Toleration {
    /// One for every taint with this key and effect.
    pub fn of_key(key: &str, effect: Effect, seconds: Option<i64>) -> Self {
        let (key, value) = (key.to_owned(), String::new());
        Self { key, operator: Operator::Exists, value, effect: Some(effect), seconds }
    }
}

/// What it matches and for how long, like `key=value for 300s`. `*` is every key.
impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.key.is_empty() { "*" } else { &self.key })?;
        match self.operator {
            Operator::Equal => write!(f, "={}", self.value)?,
            Operator::Gt => write!(f, ">{}", self.value)?,
            Operator::Lt => write!(f, "<{}", self.value)?,
            Operator::Exists | Operator::Unknown => {}
        }
        self.seconds.map_or(Ok(()), |seconds| write!(f, " for {seconds}s"))
    }
}

/// How a toleration's value is compared with a taint's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operator {
    Equal,
    Exists,
    Gt,
    Lt,
    /// One from a newer Kubernetes.
    Unknown,
}
