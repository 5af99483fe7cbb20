//! A few cases of the test that `replaceFirst` leaves no workload worse off, and proof that it can fail.

use anyhow::Result;
use testbed::{
    downtime::{
        self, Pair,
        case::{Amount, Budget, Case, Constraint, Deployment, Limit, Topology},
        history::{History, Pod, State},
        judge::Verdict,
        tally::{Outcome, Tally},
    },
    pool::Loan,
    secs,
};

use crate::test_cluster::{binary, seat};

/// Short ones that together have a `DaemonSet`, a quota, a shared budget, a spread, an anti-affinity,
/// a rollout and scaling.
const SEEDS: [u64; 6] = [4, 11, 16, 25, 66, 89];

#[tokio::test]
async fn no_random_workload_is_worse_off_for_being_replaced_first() -> Result<()> {
    let _seat = seat().await?;
    let plane = Loan::shared().await?;
    let tally = Tally(downtime::run(&plane, binary(), &SEEDS).await?);
    assert!(tally.seeds(Verdict::Worse).is_empty(), "{tally}");
    assert!(!tally.seeds(Verdict::Better).is_empty(), "{tally}");
    Ok(())
}

/// The second at which a pod is Ready, its node, and the second at which it goes.
type Life = (f64, usize, Option<f64>);

/// One Deployment with these replicas, in two zones of two nodes each. Node 0 is tainted.
fn case(placement: &[usize], limit: Option<Limit>) -> Case {
    Case {
        zones: vec![0, 1, 0, 1],
        deployments: vec![Deployment { placement: placement.to_vec(), ..Deployment::default() }],
        budgets: limit.map(|limit| Budget { deployments: vec![0], limit }).into_iter().collect(),
        ..Case::default()
    }
}

fn history(lives: &[Life]) -> History {
    let mut changes = Vec::new();
    for (number, &(ready, node, gone)) in lives.iter().enumerate() {
        let name = format!("pod-{number}");
        let pod =
            Pod { name, deployment: 0, node: Some(node), state: State::Ready, is_detached: false };
        changes.extend(gone.map(|at| (secs(at), Pod { state: State::Gone, ..pod.clone() })));
        changes.push((secs(ready), pod));
    }
    changes.sort_by_key(|it| it.0);
    History(changes)
}

fn verdict(case: &Case, with: &[Life], without: &[Life]) -> Verdict {
    Outcome::new(case, Pair { with: history(with), without: history(without) }, secs(60.0))
        .verdict()
}

#[test]
fn the_judge_finds_downtime_that_is_longer_by_more_than_the_noise() {
    let case = case(&[0], None);
    let back_at = |second| [(0.0, 0, Some(10.0)), (second, 1, None)];
    let evicted = back_at(15.0);
    assert_eq!(verdict(&case, &back_at(9.0), &evicted), Verdict::Better);
    assert_eq!(verdict(&case, &back_at(17.0), &evicted), Verdict::Same);
    assert_eq!(verdict(&case, &back_at(19.0), &evicted), Verdict::Worse);

    let twice = [(0.0, 0, Some(10.0)), (15.0, 1, Some(20.0)), (25.0, 1, None)];
    assert_eq!(verdict(&case, &twice, &evicted), Verdict::Worse);
    let never_back = |second| [(0.0, 0, Some(second))];
    assert_eq!(verdict(&case, &never_back(10.0), &never_back(20.0)), Verdict::Worse);
}

#[test]
fn the_judge_finds_a_budget_that_allowed_more_however_briefly() {
    let case = case(&[0, 1], Some(Limit::MaxUnavailable(Amount::Pods(0))));
    let held = [(0.0, 0, None), (0.0, 1, None)];
    let leaves_at = |second| [(0.0, 0, Some(second)), (0.0, 1, None), (10.0, 2, None)];
    assert_eq!(verdict(&case, &leaves_at(10.1), &held), Verdict::Better);
    assert_eq!(verdict(&case, &leaves_at(9.9), &held), Verdict::Worse);
}

#[test]
fn the_judge_finds_a_move_that_did_not_finish() {
    let case = case(&[0, 1], None);
    let moved = [(0.0, 0, Some(5.0)), (0.0, 1, None), (10.0, 2, None)];
    assert_eq!(verdict(&case, &[(0.0, 0, None), (0.0, 1, None)], &moved), Verdict::Worse);
    assert_eq!(verdict(&case, &moved[..2], &moved), Verdict::Worse);
}

#[test]
fn the_judge_excuses_a_worse_spread_only_if_the_budget_allows_no_eviction() {
    let spread = |limit| {
        let mut case = case(&[0, 1], limit);
        case.deployments[0].constraint = Some(Constraint::Spread {
            over: Topology::Zone,
            honors_taints: false,
            by_revision: false,
        });
        case
    };
    let moves_to = |node| [(0.0, 0, Some(11.0)), (0.0, 1, None), (10.0, node, None)];
    let (in_one_zone, in_both) = (moves_to(3), moves_to(2));
    for (limit, expected) in [
        (None, Verdict::Worse),
        (Some(Limit::MinAvailable(Amount::Percent(50))), Verdict::Worse),
        (Some(Limit::MaxUnavailable(Amount::Percent(25))), Verdict::Worse),
        (Some(Limit::MinAvailable(Amount::Pods(2))), Verdict::Excused),
        (Some(Limit::MaxUnavailable(Amount::Pods(0))), Verdict::Excused),
    ] {
        assert_eq!(verdict(&spread(limit), &in_one_zone, &in_both), expected, "{limit:?}");
    }

    // Nothing else is excused.
    let closed = spread(Some(Limit::MinAvailable(Amount::Pods(2))));
    let evicted_early = [(0.0, 0, Some(5.0)), (0.0, 1, None), (10.0, 3, None)];
    assert_eq!(verdict(&closed, &evicted_early, &in_both), Verdict::Worse);
}
