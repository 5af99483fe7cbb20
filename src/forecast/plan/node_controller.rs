//! When the node controller gives each failed node its `NoExecute` taint, with its default flags.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Duration,
};

use super::TaintChange;
use crate::{
    forecast::{scheduler::NodeId, snapshot::NodeRecord},
    model::{
        Effect, Labels, Moment, NOT_READY, REGION_LABELS, TopologyLabels, UNREACHABLE, ZONE_LABELS,
    },
};

const PACE: Duration = Duration::from_secs(10);
/// In a zone of which [`UNHEALTHY_PERCENT`] is down, if it has more than [`LARGE_ZONE`] nodes.
const SLOW_PACE: Duration = Duration::from_secs(100);
const LARGE_ZONE: usize = 50;
const UNHEALTHY_PERCENT: usize = 55;
/// A node with this label counts for no zone's health.
const EXCLUDED: &str = "node.kubernetes.io/exclude-disruption";

/// For each chosen node, when its `not-ready` or `unreachable` taint comes.
#[derive(Default)]
pub struct Arrivals(pub BTreeMap<NodeId, Arrival>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// A node that is to get no such taint has [`Moment::START`].
    At(Moment),
    /// With the reason, as a sentence.
    Never(&'static str),
}

#[derive(Clone, Copy, Default)]
struct Health {
    up: usize,
    down: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Zone<'a> {
    region: &'a str,
    name: &'a str,
}

impl Arrivals {
    pub fn of(changes: &[TaintChange], chosen: &BTreeSet<NodeId>, nodes: &[NodeRecord]) -> Self {
        let mut arrivals: BTreeMap<_, _> =
            chosen.iter().map(|&it| (it, Arrival::At(Moment::START))).collect();
        if !fails_nodes(changes) {
            return Self(arrivals);
        }
        let mut zones: HashMap<_, Health> = HashMap::new();
        for (node, record) in nodes.iter().enumerate() {
            let labels = &record.node_info.labels;
            if labels.get(EXCLUDED).is_none() {
                let health = zones.entry(zone_of(labels)).or_default();
                *if record.is_ready && !chosen.contains(&node) {
                    &mut health.up
                } else {
                    &mut health.down
                } += 1;
            }
        }
        let all_down = !zones.is_empty() && zones.values().all(|it| it.up == 0);
        let mut next: HashMap<_, Moment> = HashMap::new();
        for (&node, arrival) in &mut arrivals {
            let zone = zone_of(&nodes[node].node_info.labels);
            *arrival = match zones.get(&zone).copied().unwrap_or_default().pace() {
                _ if all_down => Arrival::Never(
                    "With every node down, the node controller adds no NoExecute taint, so there is no failover.",
                ),
                // One outage's taint is swapped for the other's at once.
                _ if nodes[node].node.taints.iter().any(|it| it.is_outage()) => continue,
                None => Arrival::Never(
                    "With 55% of a zone of up to 50 nodes down, the node controller adds no NoExecute taint, so there is no failover.",
                ),
                Some(pace) => {
                    let turn = next.entry(zone).or_insert(Moment::START);
                    Arrival::At(std::mem::replace(turn, *turn + pace))
                }
            };
        }
        Self(arrivals)
    }
}

impl Health {
    /// `None` if it taints no node. A zone that is wholly down is taken to be really so.
    fn pace(self) -> Option<Duration> {
        let nodes = self.up + self.down;
        let is_partly_down =
            self.up > 0 && self.down > 2 && self.down * 100 >= nodes * UNHEALTHY_PERCENT;
        if is_partly_down { (nodes > LARGE_ZONE).then_some(SLOW_PACE) } else { Some(PACE) }
    }
}

/// Whether the last word on the nodes' `Ready` condition is that they are not.
fn fails_nodes(changes: &[TaintChange]) -> bool {
    [NOT_READY, UNREACHABLE].into_iter().any(|outage| {
        let last = changes.iter().rev().find(|it| it.key() == outage);
        matches!(last, Some(TaintChange::Condition { effects, .. }) if effects.contains(&Effect::NoExecute))
    })
}

fn zone_of(labels: &Labels) -> Zone<'_> {
    let value =
        |key: TopologyLabels| labels.get(key.beta).or(labels.get(key.stable)).unwrap_or_default();
    Zone { region: value(REGION_LABELS), name: value(ZONE_LABELS) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_depends_on_how_much_of_how_large_a_zone_is_down() {
        for (up, down, seconds) in [
            (3, 2, Some(10)),
            (1, 2, Some(10)),
            (2, 3, None),
            (9, 11, None),
            (10, 11, Some(10)),
            (22, 28, None),
            (22, 29, Some(100)),
            (0, 9, Some(10)),
        ] {
            assert_eq!(Health { up, down }.pace(), seconds.map(Duration::from_secs), "{up} {down}");
        }
    }
}
