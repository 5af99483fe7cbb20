//! When each pod would leave. The real engine is shown the snapshot as at a start-up, then the
//! change as if from a watch, and then runs in virtual time until nothing more can happen.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    num::NonZeroUsize,
    sync::Arc,
    time::Duration,
};

use super::{
    lookup::{Lookup, Position, position_of, uid_at},
    node_controller::{Arrival, Arrivals},
    other_drains,
    other_removers::{self, OtherRemovals},
    replace_first::ReplaceFirst,
    replacements::{Replacement, ReplacementPods},
    replica_sets::ReplicaSets,
};
use crate::{
    engine::{
        Blockage, Call, Control, Controls, Input, NamespaceEvent, Notice, NoticeKind, Outcome,
        PodList, PodNotice, PodOutlook, Refusal, Reply, Settings, WatchKind,
        dry_run::{BudgetInput, DryRun, Protection},
    },
    forecast::{scheduler::Cluster, snapshot::NodeRecord},
    model::{Moment, Node, Now, ResourceVersion, Taint},
    policy::{PodSettings, RuleNames},
};

#[derive(Default)]
pub struct Forecast {
    /// In the order in which the pods leave.
    pub departures: Vec<Departure>,
    pub other_removals: OtherRemovals,
    /// The pods on which another tool's drain would hang.
    pub refused_for_good: BTreeMap<Position, Refusal>,
    /// The rules that keep a pod.
    pub ignored: HashMap<Position, RuleNames>,
    /// These are by the old pod.
    pub replacements: BTreeMap<Position, Replacement>,
    pub replace_first: HashMap<Position, (ReplaceFirst, RuleNames)>,
}

/// A pod that will be due.
pub struct Departure {
    pub pod: Position,
    pub taint: Arc<Taint>,
    /// When its eviction is first asked for, or would be but for a brake that never lets go.
    pub at: Moment,
    /// [`Moment::NEVER`] if a budget or the brake keeps it for good.
    pub left_at: Moment,
    pub delayed_by: Option<Control>,
    pub held_by: Option<HeldBy>,
    /// Why a drain leaves it serving for good.
    pub blockage: Option<Arc<Blockage>>,
    pub pod_settings: Arc<PodSettings>,
    pub rules: RuleNames,
}

impl Departure {
    pub fn is_braked_for_good(&self) -> bool {
        self.delayed_by == Some(Control::Brake) && self.left_at == Moment::NEVER
    }
}

/// What refuses a pod.
pub struct HeldBy {
    /// When the pod is deleted all the same, or would be.
    pub until: Moment,
    /// The budget lets it go before that, once a replacement is Ready.
    pub is_brief: bool,
    /// That of the budget, or the key of the annotation.
    pub name: Arc<str>,
    /// A second budget that selects the pod, which makes the API server refuse whatever they allow.
    pub rival: Option<Arc<str>>,
}

/// What has happened to one pod so far.
#[derive(Default)]
struct History {
    asked: Option<(Moment, Arc<Taint>)>,
    /// With whether that was by an eviction.
    left: Option<(Moment, bool)>,
    /// The first control that kept it from being asked, and since when.
    delayed: Option<(Moment, Control)>,
    /// With the end that was announced.
    held: Option<(Refusal, Option<Moment>)>,
    /// Its settings when it was first due.
    pod_settings: Option<Arc<PodSettings>>,
    rules: RuleNames,
}

/// One run of the engine.
struct EngineRun<'a> {
    lookup: &'a Lookup<'a>,
    dry_run: DryRun,
    /// For each pod that the engine has been shown.
    history: BTreeMap<Position, History>,
    ignored: HashMap<Position, RuleNames>,
    /// The budgets that the simulated Eviction API has been given.
    budgets: BTreeSet<usize>,
    /// The engine is not shown these pods, which are gone before it could act.
    other_removals: OtherRemovals,
}

/// The change is at [`Moment::START`]. `cluster` has its taints already, and gets the replacements.
pub fn forecast(lookup: &Lookup, cluster: &mut Cluster, arrivals: &Arrivals) -> Forecast {
    let (settings, changes) = (lookup.controller.settings, node_changes(lookup, cluster, arrivals));
    let mut forecast = play_out(lookup, cluster, arrivals, &changes, settings);
    // For a pod that the brake keeps for good, the plan says what would follow were it lifted.
    if forecast.departures.iter().any(Departure::is_braked_for_good) {
        let controls = Controls { max_affected_nodes: None, ..settings.controls };
        let (mut spare, _) = lookup.snapshot.cluster_after_terminations();
        for &node in arrivals.0.keys() {
            spare.set_taints(node, cluster.node_info(node).taints.clone());
        }
        let unbraked =
            play_out(lookup, &mut spare, arrivals, &changes, Settings { controls, ..settings });
        let mut unbraked: HashMap<_, _> =
            unbraked.departures.into_iter().map(|it| (it.pod, it)).collect();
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

/// The writes to the chosen nodes, in the order of their times.
fn node_changes(lookup: &Lookup, cluster: &Cluster, arrivals: &Arrivals) -> Vec<(Moment, Node)> {
    let mut changes = Vec::new();
    for (&id, arrival) in &arrivals.0 {
        let (mut node, node_info) =
            (labelled(lookup, &lookup.snapshot.nodes[id]), cluster.node_info(id));
        node.set_taints(&node_info.taints, node_info.cordoned);
        if *arrival != Arrival::At(Moment::START) {
            if let Arrival::At(moment) = arrival {
                changes.push((*moment, node.clone()));
            }
            node.taints.retain(|it| !it.is_outage());
        }
        changes.push((Moment::START, node));
    }
    changes.sort_by_key(|it| it.0);
    changes
}

fn labelled(lookup: &Lookup, record: &NodeRecord) -> Node {
    let (node, labels) =
        (&record.node, record.node_info.labels.only(&lookup.controller.policy.node_keys));
    let (taints, no_schedule) = (node.taints.clone(), node.no_schedule.clone());
    Node {
        name: node.name.clone(),
        taints,
        no_schedule,
        taints_written: node.taints_written,
        hold: node.hold.clone(),
        labels,
        ..Node::default()
    }
}

fn play_out(
    lookup: &Lookup,
    cluster: &mut Cluster,
    arrivals: &Arrivals,
    changes: &[(Moment, Node)],
    settings: Settings,
) -> Forecast {
    // A stamp is placed at the moment at which it is made, so the wall clock can stand still.
    let at = |moment| Now { moment, wall: lookup.wall };
    let other_removals = other_removers::find(lookup, cluster, arrivals);
    let chosen = arrivals.0.keys().map(|&it| cluster.node_info(it));
    let mut to_drain: Vec<_> =
        chosen.flat_map(|it| other_drains::pods_to_drain(lookup, it)).collect();
    let mut run = EngineRun::start(lookup, changes, settings, other_removals, at(Moment::START));
    let mut replica_sets = ReplicaSets::new(lookup, ReplacementPods::new(lookup, cluster));
    let (mut changes, mut last) = (VecDeque::from(changes.to_vec()), Moment::START);
    let mut moment = Moment::START;
    while moment < Moment::NEVER {
        run.keep_watching(at(moment));
        let mut touched = Vec::new();
        while let Some((_, node)) = changes.pop_front_if(|it| it.0 <= moment) {
            touched.extend_from_slice(lookup.pods_on(&node.name));
            run.dry_run.engine.handle(Input::NodeChanged(node), at(moment));
        }
        run.list_pods(at(moment));
        run.note_ignored(&touched);
        if moment == Moment::START {
            run.let_others_remove(&mut replica_sets);
        }
        if run.play(&mut replica_sets, at(moment)) {
            last = moment;
        }
        moment =
            run.dry_run.engine.next_wake().min(changes.front().map_or(Moment::NEVER, |it| it.0));
    }
    let history = std::mem::take(&mut run.history).into_iter();
    let departures: Vec<_> =
        history.filter_map(|(pod, history)| run.departure(pod, history)).collect();
    let stuck: Vec<_> =
        departures.iter().filter(|it| it.left_at == Moment::NEVER).map(|it| it.pod).collect();
    let due: BTreeSet<_> = departures.iter().map(|it| it.pod).collect();
    to_drain.retain(|it| !due.contains(it));
    let refused_for_good = other_drains::refused_for_good(
        lookup,
        to_drain,
        &mut run.dry_run,
        &mut replica_sets,
        at(last),
    );
    let replacements = replica_sets.replacements.finish(&stuck, last);
    Forecast {
        departures,
        other_removals: run.other_removals,
        refused_for_good,
        ignored: run.ignored,
        replacements,
        replace_first: replica_sets.outcomes,
    }
}

impl<'a> EngineRun<'a> {
    fn start(
        lookup: &'a Lookup<'a>,
        changes: &[(Moment, Node)],
        settings: Settings,
        other_removals: OtherRemovals,
        now: Now,
    ) -> Self {
        // The controller that will act has been running all along, and its calls take no time.
        let (recovery_grace, max_concurrent_removals) = (Duration::ZERO, NonZeroUsize::MAX);
        let settings = Settings { recovery_grace, max_concurrent_removals, ..settings };
        // A budget is asked again when it is won back, and at no other time.
        let mut dry_run = DryRun::new(settings, 0, Duration::MAX).without_polling();
        if let Some(scope) = &lookup.controller.scope {
            dry_run.engine.confine_to(scope.clone());
        }
        let (history, ignored, budgets) = Default::default();
        let mut this = Self { lookup, dry_run, history, ignored, budgets, other_removals };

        let (snapshot, policy) = (lookup.snapshot, &lookup.controller.policy);
        let chosen: BTreeSet<_> = changes.iter().map(|(_, it)| &it.name).collect();
        let nodes = snapshot.nodes.iter().map(|record| {
            let name = &record.node.name;
            let matters = lookup
                .busy_nodes
                .as_ref()
                .is_none_or(|it| it.contains(name) || chosen.contains(name));
            if matters {
                labelled(lookup, record)
            } else {
                Node { name: name.clone(), ..Node::default() }
            }
        });
        this.dry_run.engine.handle(Input::Policy(policy.clone()), now);
        if policy.reader_of_namespaces().is_some() {
            let namespaces = snapshot.namespaces.clone().into_iter().collect();
            this.dry_run.engine.handle(Input::Namespaces(NamespaceEvent::Listed(namespaces)), now);
        }
        this.keep_watching(now);
        this.dry_run
            .engine
            .handle(Input::NodesListed { nodes: nodes.collect(), after_outage: false }, now);
        this.list_pods(now);
        this.adopt_clocks(now.moment);
        this
    }

    fn keep_watching(&mut self, now: Now) {
        self.dry_run.engine.handle(Input::Connected(WatchKind::Nodes), now);
        self.dry_run.engine.handle(Input::Connected(WatchKind::Pods), now);
    }

    fn list_pods(&mut self, now: Now) {
        let (lookup, dry_run) = (self.lookup, &mut self.dry_run);
        let mut budgets = BTreeSet::new();
        while let Some(Call::ListPods(call)) = dry_run.poll_read(now.moment) {
            let mut positions = lookup.pods_on(&call.node).to_vec();
            positions.retain(|it| !self.other_removals.contains_key(it));
            for &position in &positions {
                self.history.entry(position).or_default();
                budgets.extend(lookup.budgets_of(position).filter(|&it| self.budgets.insert(it)));
            }
            let pods = positions.iter().map(|&it| lookup.pod_at(it)).collect();
            dry_run.engine.finish(
                Reply::ListPods(call, Ok(PodList { version: ResourceVersion::default(), pods })),
                now,
            );
        }
        for budget in budgets {
            dry_run
                .eviction_api
                .handle(BudgetInput::Changed(lookup.snapshot.budgets[budget].clone()), now.moment);
        }
        // Only what holds once all the lists are in is a delay.
        if now.moment == Moment::START {
            dry_run.keep_only_lasting_delays();
        }
    }

    fn let_others_remove(&mut self, replica_sets: &mut ReplicaSets) {
        for &position in self.other_removals.keys() {
            let pod = self.lookup.pod_at(position);
            if !pod.terminating {
                self.dry_run.eviction_api.debit(&pod);
            }
            replica_sets.left(&pod);
        }
    }

    fn note_ignored(&mut self, pods: &[Position]) {
        for &pod in pods.iter().filter(|_| !self.lookup.controller.policy.written().is_empty()) {
            let rules = self.dry_run.engine.outlook(&uid_at(pod)).and_then(|it| it.ignored_by);
            self.ignored.extend(rules.map(|it| (pod, it)));
        }
    }

    fn adopt_clocks(&mut self, now: Moment) {
        let (dry_run, clocks) = (&mut self.dry_run, &self.lookup.controller.clocks);
        for (node, clocks) in &clocks.nodes {
            dry_run.adopt_taint_clocks(node, clocks, now);
        }
        for &position in self.history.keys() {
            if let Some(clocks) = clocks.of_pod(&self.lookup.snapshot.pods[position].pod) {
                dry_run.adopt_pod_clocks(&uid_at(position), clocks, now);
            }
        }
    }

    /// Plays out one moment. Returns whether a pod left.
    fn play(&mut self, replica_sets: &mut ReplicaSets, now: Now) -> bool {
        let (mut any, mut notices) = (false, Vec::new());
        loop {
            let mut removed = Vec::new();
            self.dry_run.remove_due_pods(now, |_, call, outcome| {
                let has_left = matches!(outcome, Outcome::Evicted | Outcome::Deleted);
                let evicted = *outcome == Outcome::Evicted;
                removed.extend(has_left.then(|| (call.pod.clone(), evicted)));
                // A replacement has no history.
                if let Some(history) = self.history.get_mut(&position_of(&call.pod)) {
                    history.asked.get_or_insert((now.moment, call.taint.clone()));
                    history.left = has_left.then_some((now.moment, evicted));
                }
            });
            self.sort_notices(replica_sets, &mut notices);
            // Pods that leave together are all gone, or terminating, before the first is replaced.
            removed.sort_by(|a, b| a.0.uid.cmp(&b.0.uid));
            for (pod, evicted) in &removed {
                if !evicted {
                    self.dry_run.eviction_api.debit(pod);
                }
                replica_sets.left(pod);
            }
            replica_sets.fill(&mut self.dry_run, now);
            any |= !removed.is_empty();
            if !replica_sets.answer(&mut self.dry_run, now) && removed.is_empty() {
                self.sort_notices(replica_sets, &mut notices);
                self.take_notices(notices, now.moment);
                return any;
            }
        }
    }

    /// Those about replacements are taken at once. Those about pods wait for the end of the moment.
    fn sort_notices(&mut self, replica_sets: &mut ReplicaSets, of_pods: &mut Vec<PodNotice>) {
        while let Some(notice) = self.dry_run.engine.poll_notice() {
            match notice {
                Notice::Replacement(notice) => replica_sets.note_outcome(notice),
                Notice::Pod(notice) => of_pods.push(notice),
                Notice::Node(_) => {}
            }
        }
    }

    fn take_notices(&mut self, notices: Vec<PodNotice>, now: Moment) {
        for notice in notices {
            let Some(History { asked, delayed, held, pod_settings, rules, .. }) =
                self.history.get_mut(&position_of(&notice.pod))
            else {
                continue;
            };
            if !matches!(notice.kind, NoticeKind::Scheduled | NoticeKind::Ignored) {
                rules.extend(notice.rules());
                *pod_settings = pod_settings.take().or(notice.pod_settings);
            }
            match notice.kind {
                // A delay that is over at the moment it begins is none.
                NoticeKind::Delayed(delay)
                    if asked.is_none() && delayed.is_none_or(|(since, _)| since == now) =>
                {
                    *delayed = Some((now, delay.control));
                }
                NoticeKind::Held { by, until } => {
                    asked.get_or_insert((now, notice.due_time.taint));
                    *held = Some((by, until));
                }
                _ => {}
            }
        }
    }

    fn departure(&self, pod: Position, mut history: History) -> Option<Departure> {
        let outlook = self.dry_run.engine.outlook(&uid_at(pod));
        history.rules.extend(self.ignored.get(&pod).cloned().into_iter().flatten());
        let stuck = outlook.filter(PodOutlook::is_leaving);
        let (at, taint) = history.asked.or_else(|| {
            let outlook = stuck.as_ref()?;
            Some((outlook.free_at().max(Moment::START), outlook.due_time.taint.clone()))
        })?;
        let pod_settings =
            history.pod_settings.or_else(|| Some(stuck.as_ref()?.pod_settings.clone()))?;
        let blockage = stuck.as_ref().and_then(|it| it.blockage.clone());
        let braked = stuck.and_then(|it| it.delayed_by()).filter(|&it| it == Control::Brake);
        let (left_at, evicted) = history.left.unwrap_or((Moment::NEVER, false));
        let held_by = history.held.and_then(|(refusal, announced)| {
            let (name, rival) = match (
                &refusal,
                self.dry_run.eviction_api.protection(&self.lookup.snapshot.pods[pod].pod),
            ) {
                (Refusal::OptOut(it), _) => (it.key().into(), None),
                (_, Protection::None) => return None,
                (_, Protection::Budget(budget)) => (budget.name.clone(), None),
                (_, Protection::Ambiguous(budget, rival)) => {
                    (budget.name.clone(), Some(rival.name.clone()))
                }
            };
            let announced = announced.unwrap_or(Moment::NEVER);
            let is_brief = evicted && left_at < announced && matches!(refusal, Refusal::Budget(_));
            Some(HeldBy {
                until: if is_brief { announced } else { left_at },
                is_brief,
                name,
                rival,
            })
        });
        let delayed_by = braked.or(history.delayed.map(|(_, control)| control));
        Some(Departure {
            pod,
            taint,
            at,
            left_at,
            delayed_by,
            held_by,
            blockage,
            pod_settings,
            rules: history.rules,
        })
    }
}
