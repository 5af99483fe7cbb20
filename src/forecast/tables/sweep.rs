//! A sweep, for people to read.

use std::{
    collections::BTreeMap,
    io::{self, Write},
};

use indexmap::IndexMap;

use crate::{
    cli::layout::{Notes, Table, node_name, paragraph, some_of, span},
    forecast::plan::sweep::{Affected, Domain, Impact, Sweep, SweepBy},
    model::text::counted,
};

/// How many domains a row or a sentence names.
const IN_A_ROW: usize = 1;
const IN_A_SENTENCE: usize = 5;

/// A row for each workload, with its worst case and the domains whose loss is that bad. A wide table has every case.
pub fn write(
    out: &mut impl Write,
    sweep: &Sweep,
    by: &SweepBy,
    settings: &str,
    wide: bool,
) -> io::Result<()> {
    let mut by_workload: BTreeMap<_, Vec<(&Affected, &str)>> = BTreeMap::new();
    for (domain, it) in
        sweep.domains.iter().flat_map(|domain| domain.workloads.iter().map(move |it| (domain, it)))
    {
        by_workload
            .entry((&it.namespace, &it.name, &it.kind))
            .or_default()
            .push((it, &domain.name));
    }
    let mut rows: Vec<&[(&Affected, &str)]> = Vec::new();
    for cases in by_workload.values_mut() {
        cases.sort_by_key(|it| it.0.severity());
        let alike =
            cases.chunk_by(|a, b| a.0.severity() == b.0.severity() && a.0.cause == b.0.cause);
        rows.extend(alike.take(if wide { usize::MAX } else { 1 }));
    }
    rows.sort_by_key(|it| it[0].0.severity());
    let mut table =
        Table::new(&["WORKLOAD", "KIND", "IMPACT", "RECOVERS", "ON LOSING", "CAUSE AND CURE"]);
    let mut notes = Notes::default();
    for cases in &rows {
        let it = cases[0].0;
        table.push(&[
            &format!("{}/{}", it.namespace, it.name),
            &it.kind,
            &format!("{:?}", it.impact),
            &match it.recovers_after_seconds {
                None if it.is_uncertain => "unknown".to_owned(),
                None => "never".to_owned(),
                Some(0) => "at once".to_owned(),
                Some(seconds) => format!("after {}", span(seconds)),
            },
            &some_of(
                cases.iter().map(|it| node_name(it.1, wide)),
                if wide { usize::MAX } else { IN_A_ROW },
            ),
            &notes
                .cell(&[&format!("{} {}", it.cause, it.cure.as_deref().unwrap_or_default())], wide),
        ]);
    }
    if !rows.is_empty() {
        table.write(out, wide)?;
    }
    notes.write(out)?;
    write_troubles(out, sweep, wide)?;
    paragraph(out, settings)?;
    paragraph(out, &summary(sweep, by))
}

/// Each once, with the domains whose loss brings it.
fn write_troubles(out: &mut impl Write, sweep: &Sweep, wide: bool) -> io::Result<()> {
    let mut domains: IndexMap<&str, Vec<&str>> = IndexMap::new();
    for domain in &sweep.domains {
        domain.troubles.iter().for_each(|it| domains.entry(it).or_default().push(&domain.name));
    }
    for (trouble, names) in domains {
        let names = some_of(names.iter(), if wide { usize::MAX } else { IN_A_SENTENCE });
        paragraph(out, &format!("On losing {names}: {trouble}"))?;
    }
    Ok(())
}

fn summary(Sweep { domains }: &Sweep, by: &SweepBy) -> String {
    let swept = match by {
        SweepBy::Node => counted(domains.len(), "node"),
        SweepBy::Label(key) => format!("{} of {key}", counted(domains.len(), "value")),
    };
    let can_be_lost = |domain: &&Domain| {
        !domain.fails_check && domain.workloads.iter().all(|it| it.impact == Impact::Degraded)
    };
    let spare: Vec<&str> = domains.iter().filter(can_be_lost).map(|it| &*it.name).collect();
    let spare =
        if spare.is_empty() { "none".to_owned() } else { some_of(spare.iter(), IN_A_SENTENCE) };
    format!("Swept {swept}. Can be lost with nothing Down and everything recovered: {spare}.")
}
