//! What came of each case, and the totals.

use std::{fmt, time::Duration};

use super::{
    Pair,
    case::Case,
    history::History,
    judge::{self, Finding, Verdict},
    record::Record,
};

/// It prints as the whole story of the case.
pub struct Outcome {
    case: Case,
    histories: Pair<History>,
    records: Pair<Record>,
    findings: Vec<Finding>,
    length: Duration,
    /// Those of taint-evictor and the Deployment controller, in the copy with `replaceFirst`.
    pub events: Vec<String>,
}

/// It prints the story of each case that is worse, and then the totals.
#[derive(Default)]
pub struct Tally(pub Vec<Outcome>);

impl Outcome {
    pub fn new(case: &Case, histories: Pair<History>, length: Duration) -> Self {
        let records = histories.map(|it| Record::of(case, it, length));
        let findings = judge::compare(case, &records);
        Self { case: case.clone(), histories, records, findings, length, events: Vec::new() }
    }

    pub fn verdict(&self) -> Verdict {
        judge::verdict(&self.findings)
    }
}

impl Tally {
    pub fn seeds(&self, verdict: Verdict) -> Vec<u64> {
        self.0.iter().filter(|it| it.verdict() == verdict).map(|it| it.case.seed).collect()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Seed {}: {:?}, after {:.0?}", self.case.seed, self.verdict(), self.length)?;
        self.findings.iter().try_for_each(|it| writeln!(f, "  {:?}: {}", it.verdict, it.text))?;
        let Pair { with, without } = &self.histories;
        write!(f, "The case:\n{}With replaceFirst:\n{with}Without:\n{without}", self.case)?;
        writeln!(f, "The Events with replaceFirst:")?;
        self.events.iter().try_for_each(|it| writeln!(f, "  {it}"))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for outcome in self.0.iter().filter(|it| it.verdict() == Verdict::Worse) {
            writeln!(f, "{outcome}")?;
        }
        let [better, same, excused, worse] =
            [Verdict::Better, Verdict::Same, Verdict::Excused, Verdict::Worse]
                .map(|it| self.seeds(it));
        let deployments: usize = self.0.iter().map(|it| it.case.deployments.len()).sum();
        let with: Duration = self.0.iter().map(|it| it.records.with.downtime()).sum();
        let without: Duration = self.0.iter().map(|it| it.records.without.downtime()).sum();
        writeln!(f, "{} cases, with {deployments} Deployments", self.0.len())?;
        writeln!(f, "{:6}  better", better.len())?;
        writeln!(f, "{:6}  the same", same.len())?;
        writeln!(f, "{:6}  excused, seeds {excused:?}", excused.len())?;
        writeln!(f, "{:6}  worse, seeds {worse:?}", worse.len())?;
        write!(f, "Downtime in all: {with:.0?} with replaceFirst, {without:.0?} without")
    }
}
