//! What a drain is waiting for, in words, and what would help.

use super::record::{DrainRecord, Recovery};
use crate::{
    engine::{Blockage, NodeOutlook, PodOutlook, Refusal, TerminatingPod, Wait},
    k8s::volumes::AttachedVolume,
    model::Moment,
    status::{report::TERMINATING, rows::leaving_row},
};

/// One thing that keeps a node from being done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Awaited {
    /// A pod, a workload or a volume.
    pub subject: String,
    pub state: String,
    pub reason: String,
    pub cure: String,
}

/// The pods that have yet to go.
pub fn pods(node: &NodeOutlook, is_dead: bool, now: Moment) -> Vec<Awaited> {
    let leaving = node.leaving.iter().map(|outlook| {
        let row = leaving_row(outlook, now);
        Awaited {
            subject: outlook.pod.to_string(),
            state: row.state,
            reason: row.reason,
            cure: cure_for(outlook),
        }
    });
    let mut all: Vec<Awaited> =
        leaving.chain(node.terminating.iter().map(|it| terminating(it, is_dead))).collect();
    all.sort_by(|a, b| a.subject.cmp(&b.subject));
    all
}

/// The workloads that have yet to come back.
pub fn workloads(record: &DrainRecord) -> impl Iterator<Item = Awaited> {
    record.interruptions.iter().filter_map(|(workload, interruption)| {
        let Recovery::Awaited(reason) = &interruption.recovery else {
            return None;
        };
        Some(Awaited {
            subject: format!("{}/{}", workload.namespace, workload.name),
            state: "recovering".to_owned(),
            reason: reason.clone(),
            cure: "Get it Ready before you go on, or uncordon the node to give it room.".to_owned(),
        })
    })
}

pub fn volume(attachment: &AttachedVolume) -> Awaited {
    Awaited {
        subject: attachment.to_string(),
        state: "attached".to_owned(),
        reason: "waiting for it to be detached".to_owned(),
        cure: "See its status, and the log of its CSI driver.".to_owned(),
    }
}

/// The volumes cannot be looked at.
pub fn unknown_volumes(cause: String) -> Awaited {
    let cure = "Mend that.".to_owned();
    Awaited { subject: "volumes".to_owned(), state: "unknown".to_owned(), reason: cause, cure }
}

fn terminating(pod: &TerminatingPod, is_dead: bool) -> Awaited {
    let (reason, cure) = if is_dead {
        ("stuck, as its node is dead", "Only its kubelet can confirm that it has stopped.")
    } else {
        ("shutting down", "Give it more time, or look at its grace period and its finalizers.")
    };
    let subject = format!("{}/{}", pod.namespace, pod.name);
    Awaited {
        subject,
        state: TERMINATING.to_owned(),
        reason: reason.to_owned(),
        cure: cure.to_owned(),
    }
}

fn cure_for(outlook: &PodOutlook) -> String {
    let shortfall = outlook.replacement.as_ref().and_then(|it| it.shortfall.clone());
    match (outlook.blockage.as_deref(), &outlook.waits_for, shortfall) {
        (Some(Blockage::NoController), ..) => "--force evicts it for good.".to_owned(),
        (Some(blockage @ Blockage::NoReplacement(_)), ..) => {
            format!("{} Or accept downtime, with --replace-first=false.", blockage.cure())
        }
        (Some(blockage), ..) => blockage.cure().to_owned(),
        (_, Wait::Held { by: Refusal::Budget(name), .. }, _) => {
            let namespace = &outlook.pod.namespace;
            format!(
                "Scale its workload up, mend its other pods, or loosen the PDB: kubectl get pdb -n {namespace} {name}"
            )
        }
        (_, Wait::Held { by: Refusal::OptOut(_), .. }, _) => "Take the annotation off.".to_owned(),
        (_, Wait::Held { .. }, _) => "Mend what refuses its eviction.".to_owned(),
        (_, _, Some(shortfall)) => Blockage::NoReplacement(shortfall).cure().to_owned(),
        _ => "Give it more time.".to_owned(),
    }
}
