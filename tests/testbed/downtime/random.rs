//! Makes a case from a seed.

use fastrand::Rng;

use super::case::{
    Action,
    Amount::{Percent, Pods},
    Budget, Case, Change, Constraint, Deployment, Limit, Step, Strategy, TAINT_AT, TAINTED,
    Topology,
};

/// Changes come up to this many seconds into a case, which is past the first `replaceTimeout`.
const LAST_CHANGE: f64 = 20.0;

impl Case {
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let zones = rng.usize(2..=3);
        let mut case = Self {
            seed,
            zones: (0..rng.usize(zones..=zones + 2)).map(|node| node % zones).collect(),
            pdb_timeout_is_never: rng.bool(),
            spare_quota: (rng.u8(0..4) == 0).then(|| pick(rng, &[0, 0, 1, 2])),
            has_daemon_set: rng.u8(0..4) == 0,
            steps: vec![Step { at: TAINT_AT, action: Action::Taint }],
            ..Self::default()
        };
        for number in 0..rng.usize(1..=3) {
            case.deployments.push(deployment(rng, &case));
            case.steps.extend(changes(rng, number));
        }
        case.steps.sort_by(|a, b| a.at.total_cmp(&b.at));
        case.budgets = budgets(rng, &case);
        case
    }
}

fn deployment(rng: &mut Rng, case: &Case) -> Deployment {
    let over = pick(rng, &[Topology::Zone, Topology::Zone, Topology::Hostname]);
    let constraint = match rng.u8(0..8) {
        0 | 1 => Some(Constraint::Spread {
            over,
            honors_taints: rng.bool(),
            by_revision: rng.u8(0..4) == 0,
        }),
        2 => Some(Constraint::AntiAffinity(over)),
        _ => None,
    };
    let rolling =
        |max_surge, max_unavailable| Strategy::RollingUpdate { max_surge, max_unavailable };
    let strategy = match rng.u8(0..16) {
        0 => Strategy::Recreate,
        1 => rolling(Pods(0), Pods(1)),
        2 | 3 => rolling(Pods(1), Pods(1)),
        4 | 5 => rolling(Pods(2), Pods(0)),
        6 | 7 => rolling(Percent(100), Pods(0)),
        _ => rolling(Percent(25), Percent(25)),
    };
    let mut preference: Vec<_> = (0..case.zones.len()).collect();
    rng.shuffle(&mut preference);
    Deployment { placement: placement(rng, case, constraint), preference, strategy, constraint }
}

/// One that the scheduler could have made, with the first replica on the node that is tainted.
fn placement(rng: &mut Rng, case: &Case, constraint: Option<Constraint>) -> Vec<usize> {
    let mut placement = vec![TAINTED];
    for _ in 1..pick(rng, &[1, 1, 2, 2, 3, 4]) {
        let fits = |&node: &usize| match constraint {
            None => true,
            Some(Constraint::Spread { over, .. }) => {
                let pods = case.pods_by_domain(over, &placement);
                pods.values().min() == pods.get(&case.domain(over, node))
            }
            Some(Constraint::AntiAffinity(over)) => {
                case.pods_by_domain(over, &placement)[&case.domain(over, node)] == 0
            }
        };
        let nodes: Vec<_> = (0..case.zones.len()).filter(fits).collect();
        placement.extend(rng.choice(nodes));
    }
    placement
}

fn changes(rng: &mut Rng, deployment: usize) -> Vec<Step> {
    let step = |at, change| Step { at, action: Action::Change { deployment, change } };
    // Half of the moments are close to the taint.
    let [first, second] = [(); 2].map(|()| rng.f64() * pick(rng, &[2.0 * TAINT_AT, LAST_CHANGE]));
    let scale = Change::Scale(rng.usize(1..=4));
    match rng.u8(0..12) {
        0 | 1 => vec![step(first, Change::Rollout)],
        2 => vec![step(first, Change::StalledRollout)],
        3 => vec![step(first, Change::Rollout), step(first + 1.0, Change::Pause)],
        4 | 5 => vec![step(first, scale)],
        6 => vec![step(first, Change::Rollout), step(second, scale)],
        _ => Vec::new(),
    }
}

/// Most Deployments have one of their own, or all share one. Rarely, a pod has two.
fn budgets(rng: &mut Rng, case: &Case) -> Vec<Budget> {
    let all: Vec<_> = (0..case.deployments.len()).collect();
    let selections: Vec<Vec<usize>> = match rng.u8(0..16) {
        0 => vec![all, vec![0]],
        1..6 => vec![all],
        _ => all.into_iter().filter(|_| rng.u8(0..4) > 0).map(|it| vec![it]).collect(),
    };
    let budget = |deployments: Vec<usize>| {
        let pods: usize = deployments.iter().map(|&it| case.deployments[it].placement.len()).sum();
        let limit = if rng.bool() {
            let amounts = [Pods(1), Pods((pods - 1).max(1)), Pods(pods), Percent(50), Percent(100)];
            Limit::MinAvailable(pick(rng, &amounts))
        } else {
            let amounts = [Pods(0), Pods(1), Pods(1), Percent(0), Percent(25), Percent(50)];
            Limit::MaxUnavailable(pick(rng, &amounts))
        };
        Budget { deployments, limit }
    };
    selections.into_iter().map(budget).collect()
}

fn pick<T: Copy>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())]
}
