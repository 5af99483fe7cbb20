//! When each pod would leave. The deadlines are the real engine's, which is shown the snapshot as
//! at a start-up, and then the change as if from a watch.

use std::{collections::HashMap, sync::Arc, time::Duration};

use crate::domain::{
    engine::{BrakeState, Call, Control, Engine, Input, PodList, Reply, Settings, WatchKind},
    forecast::snapshot::Snapshot,
    model::{
        Budget, Moment, Node, NodeTaint, Now, Pod, ResourceVersion, SelectorIndex, Taint, Timestamp,
    },
    rules::{Protection, protection},
};

/// A pod that will be due.
pub struct Departure {
    /// Its place in the snapshot.
    pub pod: usize,
    pub taint: Arc<Taint>,
    /// When its eviction is first asked for, unless the brake is on.
    pub at: Moment,
    pub delayed_by: Option<Control>,
    pub hold: Option<BudgetHold>,
    dead_node_at: Moment,
    machine_off_at: Moment,
}

/// A budget's refusal.
pub struct BudgetHold {
    pub budget: Arc<str>,
    /// A second budget that selects the pod, which makes the API server refuse whatever they allow.
    pub rival: Option<Arc<str>>,
    /// When the pod is deleted if the budget never lets it go.
    pub until: Moment,
}

impl Departure {
    /// When it is gone at the latest.
    pub fn latest(&self) -> Moment {
        match self.delayed_by {
            Some(Control::Brake) => Moment::NEVER,
            _ => self.hold.as_ref().map_or(self.at, |hold| hold.until),
        }
    }
}

/// The pods that will be due, in the order in which they leave. The change is at [`Moment::START`].
pub fn forecast(snapshot: &Snapshot, settings: Settings, now: Timestamp) -> Vec<Departure> {
    let now = Now { moment: Moment::START, wall: now };
    let engine = shown(snapshot, settings, now);
    let braked = engine.status(now.moment).brake == BrakeState::Engaged;
    let depart = |(pod, uid)| {
        let pod_state = engine.pod_state(uid).filter(|it| it.deadline.at < Moment::NEVER)?;
        let at = pod_state.leaves_at.unwrap_or(pod_state.deadline.at);
        let (at, delayed_by) = match pod_state.machine_off_at {
            _ if !braked => (at, pod_state.delayed_by),
            Moment::NEVER => (at, Some(Control::Brake)),
            machine_off_at => (machine_off_at, None),
        };
        Some(Departure {
            pod,
            taint: pod_state.deadline.taint,
            at: at.max(now.moment),
            delayed_by,
            hold: None,
            dead_node_at: pod_state.dead_node_at,
            machine_off_at: pod_state.machine_off_at,
        })
    };
    let uids = snapshot.pods.iter().map(|it| &it.pod.uid);
    let mut departures: Vec<_> = uids.enumerate().filter_map(depart).collect();
    departures.sort_by_key(|it| it.at);
    let mut allowances = Allowances::of(&snapshot.budgets);
    let mut next_turn = Duration::ZERO;
    for departure in &mut departures {
        let turn = next_turn.max(departure.at.since(Moment::START));
        let is_paced =
            settings.controls.removal_interval.filter(|_| departure.at < departure.machine_off_at);
        if is_paced.is_some() && Moment::START + turn > departure.at {
            departure.at = (Moment::START + turn).min(departure.machine_off_at);
            departure.delayed_by.get_or_insert(Control::RateLimit);
        }
        let timed_out = settings.pdb_timeout.map_or(Moment::NEVER, |limit| departure.at + limit);
        let until = timed_out.min(departure.dead_node_at);
        let hold = allowances.evict(&snapshot.pods[departure.pod].pod, until);
        departure.hold = hold.filter(|_| until > departure.at);
        if let (Some(interval), None) = (is_paced, &departure.hold) {
            next_turn = turn.saturating_add(interval);
        }
    }
    departures.sort_by_key(Departure::latest);
    departures
}

fn shown(snapshot: &Snapshot, settings: Settings, now: Now) -> Engine {
    let mut pods_of: HashMap<&str, Vec<&Pod>> = HashMap::new();
    for record in &snapshot.pods {
        pods_of.entry(&record.pod.node).or_default().push(&record.pod);
    }
    // The controller that will act has been running all along, and so grants no grace.
    let mut engine = Engine::new(Settings { recovery_grace: Duration::ZERO, ..settings }, 0);
    let nodes = snapshot.nodes.iter().map(|it| it.node.clone()).collect();
    let start = [
        Input::NodesListed { nodes, after_outage: false },
        Input::Connected(WatchKind::Nodes),
        Input::Connected(WatchKind::Pods),
    ];
    let changed = snapshot.nodes.iter().filter_map(|record| {
        let taints = NodeTaint::no_execute(&record.node_info.taints);
        (taints != record.node.taints)
            .then(|| Input::NodeChanged(Node { taints, ..record.node.clone() }))
    });
    for inputs in [Vec::from(start), changed.collect()] {
        for input in inputs {
            engine.handle(input, now);
        }
        while let Some(Call::ListPods(call)) = engine.poll_list(now.moment) {
            let pods =
                pods_of.get(&*call.node).into_iter().flatten().map(|&it| it.clone()).collect();
            engine.finish(
                Reply::ListPods(call, Ok(PodList { version: ResourceVersion(1), pods })),
                now,
            );
            while engine.poll_notice().is_some() {}
        }
    }
    engine
}

/// The disruptions that each budget still allows. None is won back during a plan.
struct Allowances<'a> {
    budgets: &'a [Budget],
    by_namespace: HashMap<&'a str, SelectorIndex>,
    used: HashMap<(&'a str, &'a str), u32>,
}

impl<'a> Allowances<'a> {
    fn of(budgets: &'a [Budget]) -> Self {
        let mut by_namespace: HashMap<_, SelectorIndex> = HashMap::new();
        for (number, budget) in budgets.iter().enumerate() {
            let index = by_namespace.entry(&*budget.namespace).or_default();
            index.insert(number, budget.selector.as_ref());
        }
        Self { budgets, by_namespace, used: HashMap::new() }
    }

    /// Evicts `pod` on paper, or gives the refusal, which lasts `until` then.
    fn evict(&mut self, pod: &Pod, until: Moment) -> Option<BudgetHold> {
        let (index, pdb_inputs) =
            (self.by_namespace.get(&*pod.namespace)?, pod.pdb_inputs.as_ref()?);
        let budgets = index.find(&pdb_inputs.labels).map(|number| &self.budgets[number]);
        let (budget, rival) = match protection(pdb_inputs, budgets) {
            Protection::None => return None,
            Protection::Budget(budget) => (budget, None),
            Protection::Ambiguous(budget, rival) => (budget, Some(rival.name.clone())),
        };
        let used = self.used.entry((&budget.namespace, &budget.name)).or_default();
        if rival.is_none() && *used < budget.allowed {
            *used += 1;
            return None;
        }
        Some(BudgetHold { budget: budget.name.clone(), rival, until })
    }
}
