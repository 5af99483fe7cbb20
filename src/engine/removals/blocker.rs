//! Who has refused a pod, which says what other pods it waits with.

use std::sync::Arc;

use crate::{
    engine::Refusal,
    model::{Pod, Uid},
};

/// What a group of pods waits for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Blocker {
    Budget {
        namespace: Arc<str>,
        name: Arc<str>,
    },
    /// A refusal that names no budget says nothing about other pods, so this one waits alone.
    Unnamed {
        namespace: Arc<str>,
        workload: Option<Arc<str>>,
        pod: Uid,
    },
    /// The watch shows the end of an opt-out, so there is nothing to ask, and no group.
    OptOut(Uid),
}

impl Blocker {
    pub fn of(refusal: &Refusal, pod: &Pod) -> Self {
        match refusal {
            Refusal::Budget(name) => {
                Self::Budget { namespace: pod.namespace.clone(), name: name.clone() }
            }
            Refusal::Other(_) => Self::Unnamed {
                namespace: pod.namespace.clone(),
                workload: pod.workload.clone(),
                pod: pod.uid.clone(),
            },
            Refusal::OptOut(_) => Self::OptOut(pod.uid.clone()),
        }
    }
}
