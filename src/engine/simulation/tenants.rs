//! What each namespace does to the calls on its pods.

use super::server::Server;
use crate::engine::{Call, Failure, FailureKind, Outcome, Refusal, ReplacementCall, Step};

pub const NAMESPACES: [&str; 3] = ["x", "y", "z"];

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Reception {
    #[default]
    Normal,
    /// A webhook is silent.
    Hangs,
    /// Any status code comes to one of these.
    Fails(FailureKind),
    Contended,
    /// An admission rule says no, which names no budget.
    Refuses,
    /// RBAC has no permission for a call of replacing first.
    Forbidden,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Writes {
    #[default]
    None,
    /// One lands before each call.
    Annotations,
    Labels,
}

#[derive(Clone, Copy, Default)]
pub struct Tenant {
    evictions: Reception,
    conditions: Reception,
    /// Those that detach a pod and put it back.
    pub patches: Reception,
    pub deletes_hang: bool,
    pub writes: Writes,
    /// The disruptions that its budget allows.
    pub allowance: u32,
}

impl Tenant {
    /// With `overload`, the server's own 429 is among the replies.
    pub fn misbehave(&mut self, overload: bool, rng: &mut fastrand::Rng) {
        let kinds = [
            FailureKind::Denied,
            FailureKind::TimedOut,
            FailureKind::Other,
            FailureKind::Overloaded,
        ];
        let mut reception = || match rng.u8(0..6) {
            0 | 1 => Reception::Hangs,
            2 => Reception::Fails(kinds[rng.usize(0..3 + usize::from(overload))]),
            _ => Reception::Normal,
        };
        (self.evictions, self.conditions, self.patches) = (reception(), reception(), reception());
        match rng.u8(0..10) {
            0 => self.evictions = Reception::Contended,
            1 => self.evictions = Reception::Refuses,
            _ => {}
        }
        self.writes =
            [Writes::None, Writes::None, Writes::Annotations, Writes::Labels][rng.usize(0..4)];
    }

    /// Has an admission rule refuse its evictions, or no longer.
    pub fn toggle_refusals(&mut self) {
        let refuses = self.evictions == Reception::Refuses;
        self.evictions = if refuses { Reception::Normal } else { Reception::Refuses };
    }

    pub fn reception(self, step: Step) -> Reception {
        match step {
            Step::Evict => self.evictions,
            Step::SetDisruptionTarget => self.conditions,
            Step::Delete if self.deletes_hang => Reception::Hangs,
            _ => Reception::Normal,
        }
    }
}

impl Server {
    pub fn reception(&self, call: &Call) -> Reception {
        match call {
            Call::Pod(call) => self.tenants[&*call.pod.namespace].reception(call.step),
            Call::Replacement(call) if (self.forbids)(call) => Reception::Forbidden,
            Call::Replacement(ReplacementCall::Pod(pod, _)) => {
                self.tenants[&*pod.namespace].patches
            }
            _ => Reception::Normal,
        }
    }
}

impl Reception {
    /// The reply that takes the server's place.
    pub fn outcome(self) -> Option<Outcome> {
        match self {
            Self::Normal | Self::Hangs | Self::Forbidden => None,
            Self::Fails(kind) => Some(Outcome::Failed(Failure::new(kind, "any code"))),
            Self::Contended => Some(Outcome::Contended),
            Self::Refuses => Some(Outcome::Refused(Refusal::Other("denied".into()))),
        }
    }
}
