//! The result of a comparison. Its field names are the JSON and YAML format.

use serde::Serialize;

use crate::model::{Timestamp, Uid};

/// How the built-in controller's handling of a pod compares with this one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Verdict {
    Agree,
    BuiltinEarlier,
    BuiltinLater,
    Undecided,
}

impl Verdict {
    pub const ALL: [Self; 4] =
        [Self::Agree, Self::BuiltinEarlier, Self::BuiltinLater, Self::Undecided];

    pub fn is_difference(self) -> bool {
        matches!(self, Self::BuiltinEarlier | Self::BuiltinLater)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Agree => "Agree",
            Self::BuiltinEarlier => "BuiltinEarlier",
            Self::BuiltinLater => "BuiltinLater",
            Self::Undecided => "Undecided",
        }
    }
}

/// One pod that either side removed, or would have.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    pub namespace: String,
    pub name: String,
    pub uid: Uid,
    pub node: String,
    pub verdict: Verdict,
    pub cause: Option<String>,
    /// When the built-in controller removed it, if it has.
    pub builtin_at: Option<Timestamp>,
    /// When taint-evictor would have removed it, if ever.
    pub evictor_at: Option<Timestamp>,
}

/// What was watched, and how many pods got each verdict.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    #[serde(flatten)]
    pub totals: Totals,
    /// Pods that neither side has removed yet, and that have a due time.
    pub pending: usize,
    pub tainted_nodes: usize,
    pub in_sync: bool,
    pub from: Timestamp,
    pub until: Timestamp,
    pub tolerance_seconds: f64,
}

/// The number of pods with each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub agree: u64,
    pub builtin_earlier: u64,
    pub builtin_later: u64,
    pub undecided: u64,
}

impl Totals {
    pub fn add(&mut self, verdict: Verdict) {
        *match verdict {
            Verdict::Agree => &mut self.agree,
            Verdict::BuiltinEarlier => &mut self.builtin_earlier,
            Verdict::BuiltinLater => &mut self.builtin_later,
            Verdict::Undecided => &mut self.undecided,
        } += 1;
    }

    pub fn differences(&self) -> u64 {
        self.builtin_earlier + self.builtin_later
    }
}

/// The summary, then the pods: differences first.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub summary: Summary,
    pub pods: Vec<Finding>,
}
