//! Adds up the rules' scores. The arithmetic is the scheduler's, so that its ties are ours.

use super::NodeId;

/// What a rule gives its best node, before its weight.
pub const FULL: i64 = 100;

/// The total so far of each node that passed the filters.
pub struct Scores<'a> {
    nodes: &'a [NodeId],
    totals: Vec<i64>,
}

impl<'a> Scores<'a> {
    pub fn new(nodes: &'a [NodeId]) -> Self {
        Self { nodes, totals: vec![0; nodes.len()] }
    }

    pub fn nodes(&self) -> &'a [NodeId] {
        self.nodes
    }

    /// Adds one score for each of [`Self::nodes`], in their order.
    pub fn add(&mut self, weight: i64, scores: impl Iterator<Item = i64>) {
        self.totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
    }

    /// Scores each node by its `value` as a percentage of the highest.
    pub fn add_share_of_highest(&mut self, weight: i64, value: impl Fn(NodeId) -> i64) {
        let values = self.nodes.iter().map(|&node| value(node));
        if let Some(highest @ 1..) = values.clone().max() {
            self.add(weight, values.map(|it| FULL * it / highest));
        }
    }

    /// Of the nodes with the highest total, the first by name.
    pub fn best(&self) -> Option<NodeId> {
        let totals = self.nodes.iter().zip(&self.totals);
        totals.min_by_key(|&(_, total)| -total).map(|(&node, _)| node)
    }
}

#[expect(clippy::cast_precision_loss, reason = "the scheduler converts in the same way")]
pub fn float(number: i64) -> f64 {
    number as f64
}

#[expect(clippy::cast_possible_truncation, reason = "the scheduler converts in the same way")]
pub fn truncated(number: f64) -> i64 {
    number as i64
}
