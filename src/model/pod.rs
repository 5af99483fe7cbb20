//! A pod and its tolerations.

use std::fmt;

use super::{Effect, NodeName, Stamp, Uid, Version};

/// A pod that is bound to a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pod {
    pub namespace: String,
    pub name: String,
    pub uid: Uid,
    pub version: Version,
    pub node: NodeName,
    pub tolerations: Vec<Toleration>,
    /// The latest record of its creation, its binding or a write to its tolerations.
    pub settled: Option<Stamp>,
    /// Why no taint removes it, if that is so.
    pub exemption: Option<Exemption>,
}

/// `namespace/name`.
impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// A reason to leave a pod alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exemption {
    /// It is leaving already.
    Terminating,
    /// It stands for a static pod, which deleting it would not stop.
    Mirror,
    /// Its tolerations could not be decoded, so it cannot be judged.
    Unreadable,
}

/// An entry of `spec.tolerations`.
#[derive(Clone, Debug, PartialEq, Eq)]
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

/// How a toleration's value is compared with a taint's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    Exists,
    Gt,
    Lt,
    /// One from a newer Kubernetes.
    Unknown,
}
