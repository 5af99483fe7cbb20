//! When each pod would leave. The real engine is shown the snapshot as at a start-up, then the
//! change as if from a watch, and then runs in virtual time until nothing more can happen.

use std::{collections::HashMap, num::NonZeroUsize, sync::Arc, time::Duration};

use super::{
    Controller,
    replace_first::ReplaceFirst,
    stand_ins::{StandIn, StandIns, pod_at},
};
use crate::domain::{
    dry_run::{BudgetInput, DryRun},
    engine::{
        Call, Control, Controls, Engine, Input, NamespaceEvent, NoticeKind, Outcome, PodList,
        Refusal, Reply, Settings, WatchKind,
    },
    forecast::snapshot::{NodeRecord, Snapshot},
    model::{Moment, Node, Now, Pod, ResourceVersion, Taint, Timestamp, Uid},
    policy::{RuleNames, Terms},
    rules::Protection,
    status::RunningClocks,
};

pub struct Forecast {
    /// In the order in which the pods leave.
    pub departures: Vec<Departure>,
    /// The rules that keep a pod, by its place in the snapshot.
    pub ignored: HashMap<usize, RuleNames>,
    /// These are by the old pod's place too.
    pub stand_ins: HashMap<usize, StandIn>,
    pub replace_first: HashMap<usize, (ReplaceFirst, RuleNames)>,
}

/// A pod that will be due.
pub struct Departure {
    /// Its place in the snapshot.
    pub pod: usize,
    pub taint: Arc<Taint>,
    /// When its eviction is first asked for, or would be but for a brake that never lets go.
    pub at: Moment,
    /// [`Moment::NEVER`] if a budget or the brake keeps it for good.
    pub left_at: Moment,
    pub delayed_by: Option<Control>,
    pub held_by: Option<HeldBy>,
    pub terms: Arc<Terms>,
    pub rules: RuleNames,
}

impl Departure {
    pub fn is_braked_for_good(&self) -> bool {
        self.delayed_by == Some(Control::Brake) && self.left_at == Moment::NEVER
    }
}

/// What refuses a pod.
pub struct HeldBy {
    /// When the pod is deleted all the same.
    pub until: Moment,
    /// That of the budget, or the key of the annotation.
    pub name: Arc<str>,
    /// A second budget that selects the pod, which makes the API server refuse whatever they allow.
    pub rival: Option<Arc<str>>,
}

/// What has happened to one pod so far.
#[derive(Clone, Default)]
struct History {
    asked: Option<(Moment, Arc<Taint>)>,
    left_at: Option<Moment>,
    /// The first control that kept it from being asked, and since when.
    delayed: Option<(Moment, Control)>,
    held: Option<Refusal>,
    /// Its terms when it was first due.
    terms: Option<Arc<Terms>>,
    rules: RuleNames,
}

/// The change is at [`Moment::START`].
pub fn forecast(snapshot: &Snapshot, controller: &Controller, wall: Timestamp) -> Forecast {
    let settings = controller.settings;
    let mut forecast = play_out(snapshot, controller, settings, wall);
    // For a pod that the brake keeps for good, the plan says what would follow were it lifted.
    if forecast.departures.iter().any(Departure::is_braked_for_good) {
        let controls = Controls { max_affected_nodes: None, ..settings.controls };
        let unbraked =
            play_out(snapshot, controller, Settings { controls, ..settings }, wall).departures;
        let mut unbraked: HashMap<usize, Departure> =
            unbraked.into_iter().map(|it| (it.pod, it)).collect();
        for braked in forecast.departures.iter_mut().filter(|it| it.is_braked_for_good()) {
            if let Some(unbraked) = unbraked.remove(&braked.pod) {
                *braked =
                    Departure { left_at: Moment::NEVER, delayed_by: braked.delayed_by, ..unbraked };
            }
        }
    }
    forecast.departures.sort_by_key(|it| (it.left_at, it.at));
    forecast
}

fn play_out(
    snapshot: &Snapshot,
    controller: &Controller,
    settings: Settings,
    wall: Timestamp,
) -> Forecast {
    let policy = &controller.policy;
    let mut dry_run = start(snapshot, controller, settings, Now { moment: Moment::START, wall });
    let mut history = vec![History::default(); snapshot.pods.len()];
    let mut ignored = HashMap::new();
    for (pod, history) in history.iter_mut().enumerate().filter(|_| !policy.written().is_empty()) {
        if let Some(rules) = dry_run.engine.pod_state(&uid_at(pod)).and_then(|it| it.ignored_by) {
            history.rules = rules.clone();
            ignored.insert(pod, rules);
        }
    }
    let mut stand_ins = StandIns::new(snapshot);
    let mut moment = Moment::START;
    while moment < Moment::NEVER {
        // A stamp is placed at the moment at which it is made, so the wall clock can stand still.
        play(&mut dry_run, &mut stand_ins, &mut history, Now { moment, wall });
        moment = dry_run.engine.next_wake();
    }
    let departure = |(pod, history)| departure(&dry_run, snapshot, pod, history);
    let departures = history.into_iter().enumerate().filter_map(departure).collect();
    Forecast { departures, ignored, stand_ins: stand_ins.made, replace_first: stand_ins.outcomes }
}

fn start(snapshot: &Snapshot, controller: &Controller, settings: Settings, now: Now) -> DryRun {
    let Controller { policy, clocks, .. } = controller;
    // The controller that will act has been running all along, and its calls take no time.
    let (recovery_grace, max_concurrent_removals) = (Duration::ZERO, NonZeroUsize::MAX);
    let engine = Engine::new(Settings { recovery_grace, max_concurrent_removals, ..settings }, 0);
    // No budget is won back during a plan, so asking it again would change nothing.
    let mut dry_run = DryRun::new(engine.without_probes(), Duration::MAX);
    dry_run.eviction_api.handle(BudgetInput::Listed(snapshot.budgets.clone()), now.moment);

    let mut pods_of: HashMap<&str, Vec<usize>> = HashMap::new();
    for (position, record) in snapshot.pods.iter().enumerate() {
        pods_of.entry(&record.pod.node).or_default().push(position);
    }
    let labelled = |record: &NodeRecord| Node {
        labels: record.node_info.labels.only(&policy.node_keys),
        ..record.node.clone()
    };
    let nodes = snapshot.nodes.iter().map(labelled).collect();
    let changed = snapshot.nodes.iter().filter_map(|record| {
        let mut node = labelled(record);
        node.set_taints(&record.node_info.taints, record.node_info.cordoned);
        node.repelling_taints()
            .ne(record.node.repelling_taints())
            .then_some(Input::NodeChanged(node))
    });
    let engine = &mut dry_run.engine;
    let namespaces = snapshot.namespaces.clone().into_iter().collect();
    engine.handle(Input::Policy(policy.clone()), now);
    engine.handle(Input::Namespaces(NamespaceEvent::Listed(namespaces)), now);
    keep_watching(engine, now);
    let list_pods = |engine: &mut Engine| {
        while let Some(Call::ListPods(call)) = engine.poll_list(now.moment) {
            let positions = pods_of.get(&*call.node).into_iter().flatten();
            let pods = positions.map(|&it| pod_at(snapshot, it));
            let list = PodList { version: ResourceVersion::default(), pods: pods.collect() };
            engine.finish(Reply::ListPods(call, Ok(list)), now);
            while engine.poll_notice().is_some() {}
        }
    };
    engine.handle(Input::NodesListed { nodes, after_outage: false }, now);
    list_pods(engine);
    adopt_clocks(engine, snapshot, clocks, now.moment);
    for input in changed {
        engine.handle(input, now);
    }
    list_pods(engine);
    engine.repeat_delays();
    dry_run
}

fn adopt_clocks(engine: &mut Engine, snapshot: &Snapshot, clocks: &RunningClocks, now: Moment) {
    for (node, clocks) in &clocks.nodes {
        engine.adopt_taint_clocks(node, clocks, now);
    }
    for (position, record) in snapshot.pods.iter().enumerate() {
        if let Some(clocks) = clocks.of_pod(&record.pod) {
            engine.adopt_pod_clocks(&uid_at(position), clocks, now);
        }
    }
    while engine.poll_notice().is_some() {}
}

fn keep_watching(engine: &mut Engine, now: Now) {
    engine.handle(Input::Connected(WatchKind::Nodes), now);
    engine.handle(Input::Connected(WatchKind::Pods), now);
}

/// Plays out one moment.
fn play(dry_run: &mut DryRun, stand_ins: &mut StandIns, history: &mut [History], now: Now) {
    keep_watching(&mut dry_run.engine, now);
    loop {
        let mut removed = Vec::new();
        dry_run.remove_due_pods(now, |_, call, outcome| {
            let has_left = matches!(outcome, Outcome::Evicted | Outcome::Deleted);
            removed.extend(has_left.then(|| call.pod.clone()));
            // A stand-in has no history.
            if let Some(history) = history.get_mut(position_of(&call.pod)) {
                history.asked.get_or_insert((now.moment, call.taint.clone()));
                history.left_at = has_left.then_some(now.moment);
            }
        });
        stand_ins.note_outcomes(&mut dry_run.engine);
        for pod in &removed {
            stand_ins.left(pod, dry_run, now);
        }
        if !stand_ins.answer(dry_run, now) && removed.is_empty() {
            break;
        }
    }
    while let Some(notice) = dry_run.engine.poll_notice() {
        let Some(History { asked, delayed, held, terms, rules, .. }) =
            history.get_mut(position_of(&notice.pod))
        else {
            continue;
        };
        rules.extend(notice.rules());
        *terms = terms.take().or(notice.terms);
        match notice.kind {
            // A delay that is over at the moment it begins is none.
            NoticeKind::Delayed(delay)
                if asked.is_none() && delayed.is_none_or(|(since, _)| since == now.moment) =>
            {
                *delayed = Some((now.moment, delay.control));
            }
            NoticeKind::Held { by, .. } => {
                asked.get_or_insert((now.moment, notice.deadline.taint));
                *held = Some(by);
            }
            _ => {}
        }
    }
}

fn departure(
    dry_run: &DryRun,
    snapshot: &Snapshot,
    pod: usize,
    history: History,
) -> Option<Departure> {
    let stuck = dry_run.engine.pod_state(&uid_at(pod)).filter(|it| it.deadline.at < Moment::NEVER);
    let (at, taint) = history.asked.or_else(|| {
        let state = stuck.as_ref()?;
        Some((state.free_at.max(Moment::START), state.deadline.taint.clone()))
    })?;
    let terms = history.terms.or_else(|| Some(stuck.as_ref()?.terms.clone()))?;
    let braked = stuck.and_then(|it| it.delayed_by).filter(|&it| it == Control::Brake);
    let left_at = history.left_at.unwrap_or(Moment::NEVER);
    let held_by = match dry_run.eviction_api.protection(&snapshot.pods[pod].pod) {
        _ if history.held.is_none() => None,
        _ if let Some(Refusal::OptOut(it)) = history.held => {
            Some(HeldBy { until: left_at, name: it.key().into(), rival: None })
        }
        Protection::None => None,
        Protection::Budget(budget) => {
            Some(HeldBy { until: left_at, name: budget.name.clone(), rival: None })
        }
        Protection::Ambiguous(budget, rival) => Some(HeldBy {
            until: left_at,
            name: budget.name.clone(),
            rival: Some(rival.name.clone()),
        }),
    };
    Some(Departure {
        pod,
        taint,
        at,
        left_at,
        delayed_by: braked.or(history.delayed.map(|(_, control)| control)),
        held_by,
        terms,
        rules: history.rules,
    })
}

/// Like any API server, the one on paper gives its pods their UIDs. They sort as the names do.
pub fn uid_at(position: usize) -> Uid {
    format!("{position:010}").into()
}

pub fn position_of(pod: &Pod) -> usize {
    pod.uid.parse().expect("a UID from `uid_at`")
}
