//! The verdicts that have been reached.

use std::collections::{HashSet, VecDeque};

use super::report::{Finding, Totals};
use crate::model::{Timestamp, Uid};

/// How many decided pods are remembered, so that none is judged twice.
const DECIDED: usize = 50_000;

/// Which findings a report lists.
#[derive(Clone, Copy, Debug)]
pub enum Keep {
    All,
    /// This many of the latest differences, so that memory stays bounded.
    Differences(usize),
}

/// Totals of all verdicts, and the findings that are kept.
pub struct Archive {
    pub totals: Totals,
    pub findings: VecDeque<Finding>,
    keep: Keep,
    decided: HashSet<Uid>,
    decided_order: VecDeque<Uid>,
}

impl Archive {
    pub fn new(keep: Keep) -> Self {
        Self {
            totals: Totals::default(),
            findings: VecDeque::new(),
            keep,
            decided: HashSet::new(),
            decided_order: VecDeque::new(),
        }
    }

    pub fn has_decided(&self, uid: &Uid) -> bool {
        self.decided.contains(uid)
    }

    pub fn file(&mut self, finding: Finding) {
        self.totals.add(finding.verdict);
        self.decided.insert(finding.uid.clone());
        match self.keep {
            Keep::All => self.findings.push_back(finding),
            Keep::Differences(most) => {
                self.decided_order.push_back(finding.uid.clone());
                self.findings.extend(finding.verdict.is_difference().then_some(finding));
                self.findings.drain(..self.findings.len().saturating_sub(most));
                for old in
                    self.decided_order.drain(..self.decided_order.len().saturating_sub(DECIDED))
                {
                    self.decided.remove(&old);
                }
            }
        }
    }

    /// The built-in controller has got round to a pod that it was late for.
    pub fn removed_at_last(&mut self, uid: &Uid, at: Option<Timestamp>) {
        if let Some(finding) = self.findings.iter_mut().rfind(|it| it.uid == *uid) {
            finding.builtin_at = finding.builtin_at.or(at);
        }
    }
}
