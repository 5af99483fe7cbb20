//! What can be done about a pod that is to be replaced first, or is detached.

use std::mem::discriminant;

use super::{
    notice::{Progress, Reason},
    obstacle::Obstacle,
};
use crate::engine::Blockage;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Replacing first has no part in what becomes of it.
    Ordinary,
    Skip(Obstacle),
    /// It is a replacement that has to leave, and a detached pod serves meanwhile.
    Covered,
    /// It is evicted while it is detached.
    Leave(Progress),

    /// A drain leaves it serving.
    Block(Blockage),
    /// It is detached, and another process looks after it.
    LeaveToAnother,
    /// It waits for something that no read of its workload would show.
    Pause,
    /// It waits for its replacement, or for its turn to be detached.
    Await,
    /// It or another pod was put back, and it waits until the `ReplicaSet` has dropped the surplus.
    AwaitAdoption,
    /// Its last call failed, and it waits to make the next.
    BackOff,
    /// What comes next takes a fresher read.
    ReadWorkload,

    DryRunEviction,
    ListNodesInDomain,
    Detach {
        available_before: usize,
    },
    Reattach(Reason),
    /// Its time has run out and it cannot be put back, so it may also leave as it is.
    ReattachOrLeave(Reason),
    EvictOrphan,
    DeleteOrphan,
}

impl Action {
    /// The one answer to "may this pod go?"
    pub fn lets_go(&self) -> bool {
        matches!(
            self,
            Self::Ordinary
                | Self::Skip(_)
                | Self::Covered
                | Self::Leave(_)
                | Self::ReattachOrLeave(_)
        )
    }

    pub fn puts_back(&self) -> bool {
        matches!(self, Self::Reattach(_) | Self::ReattachOrLeave(_))
    }

    pub fn takes_a_call(&self) -> bool {
        matches!(
            self,
            Self::DryRunEviction
                | Self::ListNodesInDomain
                | Self::Detach { .. }
                | Self::Reattach(_)
                | Self::ReattachOrLeave(_)
                | Self::EvictOrphan
                | Self::DeleteOrphan
        )
    }

    /// What keeps the pod from being replaced first.
    pub fn obstacle(&self) -> Option<&Obstacle> {
        match self {
            Self::Skip(obstacle) | Self::Block(Blockage::NotReplaced(obstacle)) => Some(obstacle),
            _ => None,
        }
    }

    /// Whether the time counts towards the time-out of a pod that waits to be detached.
    pub fn is_in_line(&self) -> bool {
        matches!(
            self,
            Self::Await
                | Self::BackOff
                | Self::ReadWorkload
                | Self::DryRunEviction
                | Self::ListNodesInDomain
                | Self::Detach { .. }
        ) || matches!(self.obstacle(), Some(Obstacle::NoSurgeSlot | Obstacle::CallsFail(_)))
    }

    /// Whether the two differ only in their details.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Leave(a), Self::Leave(b)) => discriminant(a) == discriminant(b),
            (Self::Block(a), Self::Block(b)) => a == b,
            _ => discriminant(self) == discriminant(other),
        }
    }
}
