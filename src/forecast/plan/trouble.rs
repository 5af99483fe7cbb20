//! What a sweep says is wrong with a pod, and what would cure it.

use super::{HoldKind, Plan, PlannedPod, ReplaceOutcome, Replacement};
use crate::forecast::{
    owner::{Owner, OwnerKind},
    scheduler::{Lack, Problem, Schedulability},
};

/// A sentence on what is wrong, and one on what would cure it.
type Trouble = (String, String);

/// `pod` is one of `plan`'s.
pub fn trouble(pod: &PlannedPod, owner: &Owner, plan: &Plan) -> Option<Trouble> {
    let both = |cause: &str, cure: &str| Some((cause.to_owned(), cure.to_owned()));
    let hint = pod.hint.as_deref();
    match (&pod.replacement, &pod.held_by) {
        _ if pod.stranded && plan.control_plane_lost.is_some() => {
            both(hint?, "Run the control plane on three nodes, each in a zone of its own.")
        }
        _ if pod.stranded => {
            both(hint?, "Add nodes to the zone, or taint the dead ones out-of-service.")
        }
        _ if pod.needed_by.is_some() => both(hint?, ""),
        (None, _) if pod.blocked => both(hint?, "Give it a PDB that can be met."),
        (None, _) => both(
            hint.unwrap_or("It tolerates the dead node for ever."),
            "Let its pods leave a dead node after a time.",
        ),
        _ if pod.braked => both("The brake keeps its pod in place.", "Raise --max-affected-nodes."),
        (Some(replacement), _)
            if let Some(trouble) =
                trouble_of(replacement, pod.on_dead_node && owner.kind != OwnerKind::Pod)
                && !(replacement.verdict == Schedulability::NotRecreated && pod.is_held()) =>
        {
            Some(trouble)
        }
        _ if pod.blocked => both(hint?, "See the plan for that node."),
        (_, Some(holder)) if pod.is_held() => {
            let end = if pod.hold == Some(HoldKind::TimesOut) {
                "until the time-out"
            } else {
                "for ever"
            };
            // No budget's name has a slash, and the key of each opt-out has.
            let cure = if holder.contains('/') {
                "Take that annotation off, or turn honorOptOuts off."
            } else {
                "Give it a PDB that can be met."
            };
            both(&format!("{holder} holds its pod {end}."), cure)
        }
        _ if pod.replace_outcome() == Some(ReplaceOutcome::GivenUp) => {
            both(&pod.replace_first.as_ref()?.message, "Make room for a second copy.")
        }
        _ => None,
    }
}

fn trouble_of(replacement: &Replacement, waits_for_its_node: bool) -> Option<Trouble> {
    const FENCE: &str = "Have a dead node marked out-of-service once it is known to be off.";
    let cure = match (replacement.verdict, replacement.problem, replacement.lack) {
        (_, Some(Problem::VolumeAttachedElsewhere), _) => FENCE,
        (_, Some(Problem::DriverMissing), _) => "Keep it to nodes that have the driver.",
        (_, Some(Problem::NodeDown), _) => {
            "Have it tolerate a dead node's taints only with the effect NoExecute."
        }
        (_, Some(Problem::LeavesAgain), _) => "Give the node a NoSchedule taint too.",
        (_, Some(Problem::JobFails), _) => {
            "Give it a podFailurePolicy that ignores DisruptionTarget."
        }
        (_, Some(Problem::WaitsForEarlierPod), _) => "Give it podManagementPolicy: Parallel.",
        _ if replacement.is_unwanted => return None,
        (Schedulability::Fits, ..) => return None,
        (Schedulability::Unknown, ..) => "Check this one yourself, or take a fuller snapshot.",
        (.., Some(Lack::Room)) => "Make more room on the other nodes.",
        (.., Some(Lack::Volume)) => {
            "Give it storage that other nodes can reach, or a node where its volume is."
        }
        (.., Some(Lack::Neighbours)) => "Add a node, or loosen its affinity or spread constraint.",
        (.., Some(Lack::Node)) => "Add a node that it selects and tolerates.",
        (.., Some(Lack::Admission)) => "Raise the quota or the LimitRange.",
        (.., None) if waits_for_its_node => FENCE,
        (.., None) => "Run it under a controller that recreates it.",
    };
    let hint = replacement.hint.as_deref().filter(|_| replacement.message.is_empty());
    Some((hint.unwrap_or(&replacement.message).to_owned(), cure.to_owned()))
}
