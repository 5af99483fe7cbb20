//! Compares the records of a case's two copies.

use std::{cmp::Ordering, time::Duration};

use super::{
    Pair,
    case::{Case, Constraint},
    record::Record,
};

/// Downtimes that are this close are the same. A pod takes longer to start, so no outage hides in it.
pub const NOISE: Duration = Duration::from_secs(3);

/// How the copy with `replaceFirst` fared. A case has the last of these that any finding has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Same,
    Better,
    /// A hard spread ended worse, and its budget allowed no eviction at all. The pod could only be
    /// replaced first, while it still counted in its domain. So the pods are skewed, or later ones
    /// find no place. Downtime is never excused.
    Excused,
    Worse,
}

/// One measure in which the copies differ.
#[derive(Debug)]
pub struct Finding {
    pub verdict: Verdict,
    pub text: String,
}

pub fn verdict(findings: &[Finding]) -> Verdict {
    findings.iter().map(|it| it.verdict).max().unwrap_or(Verdict::Same)
}

pub fn compare(case: &Case, records: &Pair<Record>) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut note = |verdict, what: String, values: Pair<String>| {
        if verdict != Verdict::Same {
            let text =
                format!("{what}: {} with replaceFirst, {} without", values.with, values.without);
            findings.push(Finding { verdict, text });
        }
    };
    for number in 0..case.deployments.len() {
        let of = records.map(|it| &it.deployments[number]);
        let downtime = of.map(|it| it.downtime);
        if downtime.with.abs_diff(downtime.without) > NOISE {
            let seconds = downtime.map(|it| format!("{it:.1?}"));
            note(less_is_better(&downtime), format!("downtime of app-{number}"), seconds);
        }
        let mut at_the_end = |what, verdict: Verdict, pods: Pair<usize>| {
            note(verdict, format!("{what} of app-{number} at the end"), pods.map(usize::to_string));
        };
        let (due, detached) = (of.map(|it| it.on_tainted_node), of.map(|it| it.detached));
        at_the_end("pods on the tainted node", less_is_better(&due), due);
        at_the_end("detached pods", less_is_better(&detached), detached);

        let has_spread =
            matches!(case.deployments[number].constraint, Some(Constraint::Spread { .. }));
        let excuse = |verdict| match verdict {
            Verdict::Worse if has_spread && case.allows_no_eviction(number) => Verdict::Excused,
            other => other,
        };
        let (skew, ready) = (of.map(|it| it.excess_skew), of.map(|it| it.ready));
        at_the_end("excess skew", excuse(less_is_better(&skew)), skew);
        at_the_end("Ready pods", excuse(more_is_better(&ready)), ready);
    }
    for number in 0..case.budgets.len() {
        let least = records.map(|it| it.least_ready[number]);
        let what = format!("least Ready pods under budget-{number}");
        note(more_is_better(&least), what, least.map(usize::to_string));
    }
    findings
}

fn more_is_better<T: Ord>(values: &Pair<T>) -> Verdict {
    match values.with.cmp(&values.without) {
        Ordering::Greater => Verdict::Better,
        Ordering::Equal => Verdict::Same,
        Ordering::Less => Verdict::Worse,
    }
}

fn less_is_better<T: Ord>(values: &Pair<T>) -> Verdict {
    more_is_better(&values.map(std::cmp::Reverse))
}
