//! Why nodes are refused, in the scheduler's words, which people search for.

use std::collections::BTreeMap;

use super::{Cluster, FilterFailure, NodeId, PodRequirements};

const BOTH: [FilterFailure; 2] = [FilterFailure::VolumeAffinity, FilterFailure::VolumeBinding];

impl FilterFailure {
    /// There are several only where several resources are short, or several volumes out of reach.
    pub fn reasons(
        self,
        cluster: &Cluster,
        node: NodeId,
        requirements: &PodRequirements,
    ) -> Vec<String> {
        let words = match self {
            Self::NotNamed => "didn't satisfy plugin(s) [NodeAffinity]",
            Self::NodeName => "didn't match the requested node name",
            Self::Cordoned => "were unschedulable",
            Self::Taint => "had untolerated taint(s)",
            Self::NodeAffinity => "didn't match Pod's node affinity/selector",
            Self::Ports => "didn't have free ports for the requested pod ports",
            Self::Resources => return shortages(cluster, node, requirements),
            Self::VolumeInUse => {
                "unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::VolumeCount => "exceed max volume count",
            Self::VolumeAffinity => "didn't match PersistentVolume's node affinity",
            Self::VolumeBinding => "didn't find available persistent volumes to bind",
            Self::VolumeAffinityAndBinding => {
                return BOTH.map(|it| it.reasons(cluster, node, requirements)).concat();
            }
            Self::VolumeZone => "had no available volume zone",
            Self::SpreadLabel => {
                "didn't match pod topology spread constraints (missing required label)"
            }
            Self::Spread => "didn't match pod topology spread constraints",
            Self::PodAffinity => "didn't match pod affinity rules",
            Self::AntiAffinity => "didn't match pod anti-affinity rules",
            Self::OthersAntiAffinity => "didn't satisfy existing pods anti-affinity rules",
        };
        vec![format!("node(s) {words}")]
    }
}

fn shortages(cluster: &Cluster, node: NodeId, requirements: &PodRequirements) -> Vec<String> {
    let mut reasons = Vec::new();
    let lacks = |name| reasons.push(shortage(name));
    cluster.usage(node).shortages(cluster.node_info(node), &requirements.requests, lacks);
    reasons
}

fn shortage(resource: &str) -> String {
    match resource {
        "pods" => "Too many pods".to_owned(),
        _ => format!("Insufficient {resource}"),
    }
}

/// The message for a pod that every node refuses.
pub fn summary(
    cluster: &Cluster,
    requirements: &PodRequirements,
    failures: &[Option<FilterFailure>],
) -> String {
    let nodes = failures.len();
    // Thousands of nodes are refused for thousands of pods, so each reason is worded only once.
    let mut alike: BTreeMap<FilterFailure, (NodeId, usize)> = BTreeMap::new();
    let mut short: BTreeMap<&str, usize> = BTreeMap::new();
    for (node, failure) in failures.iter().enumerate() {
        match failure {
            Some(FilterFailure::Resources) => {
                let count = |name| *short.entry(name).or_default() += 1;
                cluster.usage(node).shortages(
                    cluster.node_info(node),
                    &requirements.requests,
                    count,
                );
            }
            Some(FilterFailure::VolumeAffinityAndBinding) => {
                for failure in BOTH {
                    alike.entry(failure).or_insert((node, 0)).1 += 1;
                }
            }
            Some(failure) => alike.entry(*failure).or_insert((node, 0)).1 += 1,
            None => {}
        }
    }
    let alike =
        alike.iter().map(|(it, &(node, n))| (n, it.reasons(cluster, node, requirements).concat()));
    let short = short.iter().map(|(name, &count)| (count, shortage(name)));
    let mut parts: Vec<_> = alike.chain(short).map(|(n, reason)| format!("{n} {reason}")).collect();
    // As text, so 10 comes before 2.
    parts.sort();
    format!("0/{nodes} nodes are available: {}.", parts.join(", "))
}
