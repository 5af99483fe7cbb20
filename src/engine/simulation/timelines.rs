//! What becomes of a pod that is to be replaced first, case by case.

use std::time::Duration;

use super::{
    policies::{Draft, OPTED_OUT, Regime, dress},
    replica::Wiring,
    server::Server,
    tenants::{NAMESPACES, Reception},
    workloads::{NO_WAIT, Set},
    world::World,
};
use crate::{
    engine::{
        Control, CutShort, FailureKind, NodeLimit, Obstacle, Progress, Reason, ReplacementCall,
        ReplacementStep, Shortfall, Step, UrgentReason,
    },
    fixtures::tolerations,
    model::{NamespaceSelectors, OptOut, Selector, Separation, UNREACHABLE},
    policy::Value,
};

pub const NEVER: Duration = Duration::from_secs(1000);

/// A set with a pod on each of `nodes`, and the name of the first.
pub fn with(nodes: &[&str], change: impl FnOnce(&mut Set)) -> (World, String) {
    let mut settings = Server::settings(Duration::from_secs(30));
    settings.controls.allow_holds = true;
    let mut server = Server::new(settings, fastrand::Rng::with_seed(1));
    let mut set = Set::of(NAMESPACES[0], nodes.len());
    change(&mut set);
    let pods = server.add_set("web", set, nodes);
    server.set_replacing(true);
    let mut world =
        World::new(server, Wiring::sound(settings.controls), fastrand::Rng::with_seed(1));
    world.run_to(10);
    (world, pods[0].clone())
}

/// One replica behind a budget, detached at second 10 for a replacement that is slow to start.
fn waiting() -> (World, String) {
    let (mut world, pod) = with(&["a"], |it| (it.max_unavailable, it.start_up) = (Some(0), NEVER));
    world.server.taint("a", &["planned"]);
    world.run_to(12);
    assert!(world.is_detached(&pod));
    (world, pod)
}

impl World {
    pub fn web(&mut self) -> &mut Set {
        self.server.etcd.sets.get_mut("web").unwrap()
    }

    pub fn is_detached(&self, pod: &str) -> bool {
        self.server.etcd.pods.get(pod).is_some_and(|it| it.pod.detachment.is_some())
    }

    /// What was told of the pod, apart from its being detached.
    fn story(&self, pod: &str) -> Vec<Progress> {
        let own = self.server.replacing.told.iter().filter(|it| it.0 == pod).map(|it| it.1.clone());
        own.filter(|it| !matches!(it, Progress::Requested { .. })).collect()
    }

    pub fn left(&self, pod: &str) -> Option<(f64, Step)> {
        self.server.replacing.removed.get(pod).copied()
    }
}

#[test]
fn a_pod_is_evicted_once_its_replacement_is_available_and_counts_once() {
    for (min_ready, leaves) in [(0, 12.5), (5, 17.0)] {
        let (mut world, pod) =
            with(&["a"], |it| it.deployment.min_ready = Duration::from_secs(min_ready));
        world.server.taint("a", &["planned"]);
        world.run_to(12);
        let status = world.leader_status();
        assert_eq!(
            (status.delayed[Control::Replacement as usize].pods, status.detached.pods),
            (1, 1)
        );
        world.run_to(30);
        assert!(matches!(&world.story(&pod)[..], [Progress::Ready { node, .. }] if **node == *"b"));
        assert_eq!(
            (
                world.left(&pod),
                world.server.replacing.fewest["web"],
                world.server.replacing.outcomes
            ),
            (Some((leaves, Step::Evict)), 1, 1)
        );
        assert!(world.is_at_rest());
    }
}

#[test]
fn ten_replicas_go_in_waves_of_max_surge_however_long_that_takes() {
    let (mut world, _) = with(&["a"; 10], |it| {
        (it.deployment.max_surge, it.start_up) = (Some(3), Duration::from_secs(15));
    });
    world.server.taint("a", &["planned"]);
    world.run_to(100);
    let mut waves: Vec<_> =
        world.server.replacing.removed.values().map(|it| it.0.to_string()).collect();
    waves.sort();
    assert_eq!(waves.chunk_by(|a, b| a == b).map(<[_]>::len).collect::<Vec<_>>(), [3, 3, 3, 1]);
    assert_eq!(world.server.replacing.fewest["web"], 10);
}

#[test]
fn a_pod_of_which_two_copies_must_not_run_is_evicted_at_once() {
    let table: [(fn(&mut Set), _); 7] = [
        (|it| it.deployment.max_surge = None, Obstacle::Recreate),
        (|it| it.deployment.max_surge = Some(0), Obstacle::NoSurge),
        (|it| it.template.exclusive_claim = Some("data".into()), Obstacle::Claim("data".into())),
        (
            |it| {
                let on_hash =
                    vec![("Service s".into(), Selector::of([("pod-template-hash", "0")]))];
                it.selectors = NamespaceSelectors { on_hash, ..Default::default() }.into();
            },
            Obstacle::SelectsHash("Service s".into()),
        ),
        (
            |it| {
                let budgets = vec![Selector::default(); 2];
                it.selectors = NamespaceSelectors { budgets, ..Default::default() }.into();
            },
            Obstacle::TwoBudgets,
        ),
        (|it| it.template.template.node_name = "a".into(), Obstacle::SameNode),
        (
            |it| {
                it.template.template.tolerations =
                    tolerations("[{key: planned, tolerationSeconds: 1}]").into();
            },
            Obstacle::SameNode,
        ),
    ];
    for (change, obstacle) in table {
        let (mut world, pod) = with(&["a"], change);
        world.server.taint("a", &["planned"]);
        world.run_to(11);
        assert_eq!(
            (world.story(&pod), world.left(&pod)),
            (vec![Progress::Skipped(obstacle)], Some((10.0, Step::Evict)))
        );
    }
}

#[test]
fn a_cordon_lets_a_pod_that_tolerates_the_taint_for_a_while_be_replaced_first() {
    let (mut world, pod) = with(&["a"], |it| {
        it.template.template.tolerations = tolerations("[{key: planned}]").into();
    });
    world.server.taint("a", &["planned", "cordon"]);
    world.run_to(20);
    assert!(matches!(world.story(&pod)[..], [Progress::Ready { .. }]));
}

#[test]
fn a_pod_is_put_back_when_its_reason_goes() {
    let table: [(fn(&mut World), _); 7] = [
        (|it| it.server.taint("a", &[]), Reason::NotDue),
        (|it| it.server.set_replacing(false), Reason::RuleGone),
        (
            |it| {
                it.web().deployment.max_surge = None;
                // Such a rollout begins with the end of the old pods.
                let replacement = it.server.attached_to("web-0").remove(0).pod.name;
                it.server.write_pod(&replacement, |it| it.terminating = true);
            },
            Reason::Obstacle(Obstacle::Recreate),
        ),
        (|it| it.web().scale(0), Reason::Obstacle(Obstacle::ScaledToZero)),
        (|it| it.server.hold("a", NEVER), Reason::Delayed(Control::NodeHold)),
        (
            |it| {
                it.server.taint("a", &[]);
                it.server.set_regime(Regime::default());
                it.restart();
            },
            Reason::NotDue,
        ),
        (
            |it| {
                let rules =
                    vec![Draft::for_all(&[Value::ReplaceFirst(true), Value::HonorOptOuts(true)])];
                it.server.set_regime(Regime { rules, ..Regime::default() });
                let pod = it.server.replacing.told[0].0.clone();
                it.server.write_pod(&pod, |it| dress(it, OPTED_OUT));
            },
            Reason::Obstacle(Obstacle::OptOut(OptOut::DoNotDisrupt)),
        ),
    ];
    for (change, reason) in table {
        let (mut world, pod) = waiting();
        change(&mut world);
        world.run_to(19);
        assert_eq!(world.story(&pod)[0], Progress::Cancelled(reason));
        assert!(!world.is_detached(&pod) && world.left(&pod).is_none());
        assert_eq!(world.server.attached_to("web-0").len(), world.web().replicas());
    }
}

#[test]
fn the_pod_goes_once_its_deployment_has_as_many_without_it_as_it_had_or_as_it_wants() {
    for (nodes, replicas, leaves) in
        [(&["a", "b", "b"][..], 2, 12.0..13.0), (&["a"], 3, 18.0..19.0)]
    {
        let (mut world, pod) = with(nodes, |it| it.start_up = Duration::from_secs(8));
        world.server.taint("a", &["planned"]);
        world.run_to(12);
        world.web().scale(replicas);
        world.run_to(40);
        assert!(matches!(world.story(&pod)[..], [Progress::Ready { .. }]));
        assert!(
            world.left(&pod).is_some_and(|it| leaves.contains(&it.0)),
            "{:?}",
            world.left(&pod)
        );
        assert_eq!(world.server.replacing.fewest["web"], replicas.min(nodes.len()));
    }
}

#[test]
fn a_replica_that_was_broken_before_keeps_no_pod() {
    let (mut world, _) = with(&["a", "a", "b"], |_| {});
    let broken = world.server.etcd.pods.keys().next_back().unwrap().clone();
    world.server.taint("a", &["planned"]);
    for _ in 0..40 {
        world.server.set_ready(&broken, false);
        world.server.etcd.pods.get_mut(&broken).unwrap().since = world.server.time;
        world.tick();
    }
    assert_eq!((world.server.counts.replaced_first, world.server.replacing.fewest["web"]), (2, 2));
}

#[test]
fn a_rollout_before_the_taint_or_after_it_costs_no_downtime() {
    for is_before in [true, false] {
        let (mut world, pod) = with(&["a"], |it| it.start_up = Duration::from_secs(6));
        if is_before {
            world.web().roll_out();
        }
        world.run_to(11);
        world.server.taint("a", &["planned"]);
        world.run_to(12);
        world.web().roll_out();
        world.run_to(60);
        assert!(matches!(world.story(&pod)[..], [Progress::Ready { .. }]));
        assert!(world.server.replacing.fewest["web"] == 1 && world.is_at_rest());
    }
}

#[test]
fn a_pod_whose_replica_set_has_gone_serves_until_it_is_replaced_or_its_deployment_is_at_zero() {
    let ends: [fn(&mut World); 2] =
        [|it| it.web().start_up = Duration::ZERO, |it| it.web().scale(0)];
    for (end, taints) in ends.into_iter().flat_map(|it| [(it, &["planned"][..]), (it, &[])]) {
        let (mut world, pod) = waiting();
        world.server.write_pod(&pod, |it| it.replica_set = None);
        world.server.taint("a", taints);
        world.run_to(100);
        assert!(world.is_detached(&pod) && world.server.replacing.fewest["web"] == 1);
        end(&mut world);
        world.run_to(105);
        assert!(world.is_at_rest() && !world.server.etcd.pods.contains_key(&pod));
    }
}

#[test]
fn a_detached_pod_that_has_finished_goes_and_the_next_has_its_turn() {
    let (mut world, pod) = with(&["a", "a"], |it| it.start_up = Duration::from_secs(8));
    world.server.taint("a", &["planned"]);
    world.run_to(12);
    world.server.write_pod(&pod, |it| (it.finished, it.ready) = (true, false));
    world.run_to(25);
    assert_eq!(world.story(&pod), [Progress::CutShort(CutShort::Finished)]);
    assert!(world.left(&pod) == Some((12.0, Step::Evict)) && world.is_at_rest());
}

#[test]
fn a_pod_with_no_replacement_is_put_back_before_it_is_evicted_even_from_a_dead_node() {
    for (taints, leaves) in
        [(&["planned"][..], 30.0..31.0), (&["planned", UNREACHABLE], 25.0..26.0)]
    {
        let (mut world, pod) = with(&["a"], |it| it.quota = Some(1));
        world.server.taint("a", &["planned"]);
        world.run_to(25);
        world.server.taint("a", taints);
        world.run_to(60);
        assert_eq!(world.story(&pod).last(), Some(&Progress::Cancelled(Reason::NoReplacement)));
        assert!(world.left(&pod).is_some_and(|it| leaves.contains(&it.0)));
        assert!(world.server.replacing.downtime["web"] <= Duration::from_secs(4));
    }
}

#[test]
fn a_replaced_pod_that_a_budget_holds_is_put_back_if_its_replica_set_cannot_make_pods() {
    let (mut world, pod) = with(&["a"], |it| (it.quota, it.max_unavailable) = (Some(2), Some(0)));
    world.server.taint("a", &["planned"]);
    world.run_to(11);
    world.web().scale(3);
    world.run_to(40);
    assert!(!world.is_detached(&pod) && world.left(&pod).is_none(), "{:?}", world.story(&pod));
}

#[test]
fn when_the_rule_goes_a_pod_that_is_replaced_leaves_and_any_other_waits_for_its_replica_set() {
    for (start_up, is_replaced) in [(3, true), (100, false)] {
        let (mut world, pod) = with(&["a"], |it| it.start_up = Duration::from_secs(start_up));
        world.server.taint("a", &["planned"]);
        world.run_to(11);
        world.web().sync_period = Duration::from_secs(8);
        // The replicas sleep until the replacement is Ready, if that is soon.
        while world.server.replicas_of("web").filter(|it| it.pod.ready).count() < 2
            && world.server.time < Duration::from_secs(14)
        {
            world.server.run_controllers();
            world.server.time += super::TICK;
        }
        world.server.set_replacing(false);
        world.run_to(40);
        assert_eq!(matches!(world.story(&pod)[0], Progress::Ready { .. }), is_replaced);
        assert_eq!(world.left(&pod).unwrap().0 < 15.0, is_replaced);
    }
}

#[test]
fn a_pod_has_one_time_out_and_three_detaches_whatever_puts_it_back() {
    let holds = [(10, Obstacle::TimedOut), (4, Obstacle::DetachedTooOften)];
    for (period, end) in holds {
        let (mut world, pod) = with(&["a"], |it| it.has_room = false);
        world.server.taint("a", &["planned"]);
        for second in (10..60).step_by(period).skip(1) {
            world.run_to(second);
            world.server.hold("a", Duration::from_secs(1));
        }
        let told = &world.server.replacing.told;
        let detaches = told.iter().filter(|it| matches!(it.1, Progress::Requested { .. })).count();
        assert!(detaches == 3 && world.left(&pod).is_some_and(|it| it.0 < 33.0), "{told:?}");
        let has_timed_out = world.story(&pod).iter().any(|it| matches!(it, Progress::TimedOut(_)));
        assert_eq!(has_timed_out, end == Obstacle::TimedOut);
    }
}

#[test]
fn an_edit_of_the_marks_does_not_renew_the_time_out() {
    let (mut world, pod) = with(&["a"], |it| it.has_room = false);
    world.server.taint("a", &["planned"]);
    world.run_to(25);
    let now = world.server.wall();
    world.server.write_pod(&pod, |it| it.detachment.as_mut().unwrap().at = Some(now));
    world.run_to(31);
    assert_eq!(world.left(&pod), Some((30.0, Step::Evict)));
}

#[test]
fn a_patch_that_fails_keeps_each_pod_until_its_time_out_and_says_why() {
    for kind in [FailureKind::Other, FailureKind::Denied] {
        let (mut world, pod) = with(&["a"], |_| {});
        world.server.tenants.get_mut(NAMESPACES[0]).unwrap().patches = Reception::Fails(kind);
        world.server.taint("a", &["planned"]);
        world.run_to(40);
        let cause = || "no".to_owned();
        let story = [Progress::Delayed(cause()), Progress::Skipped(Obstacle::CallsFail(cause()))];
        assert_eq!(
            (world.story(&pod), world.left(&pod)),
            (story.into(), Some((30.0, Step::Evict)))
        );
    }
}

#[test]
fn a_pod_in_its_replacements_way_is_evicted_first_unless_its_budget_never_opens_or_it_is_alone() {
    for (nodes, budget, is_replaced) in [
        (&["a", "b"][..], None, false),
        (&["a", "b"], Some(1), false),
        (&["a", "b"], Some(0), true),
        (&["a"], None, true),
    ] {
        let (mut world, pod) = with(nodes, |it| {
            let over_zones =
                Separation { topology_key: "zone".into(), selector: Selector::default() };
            (it.template.template.separations, it.max_unavailable) = (vec![over_zones], budget);
            let closed_budgets = (budget == Some(0)).then(Selector::default).into_iter().collect();
            it.selectors = NamespaceSelectors { closed_budgets, ..Default::default() }.into();
        });
        world.server.taint("a", &["planned"]);
        world.run_to(20);
        assert_eq!(world.server.counts.replaced_first == 1, is_replaced, "{nodes:?} {budget:?}");
        assert!(world.left(&pod).is_some() && world.is_at_rest());
    }
}

#[test]
fn a_dead_node_a_deadline_or_another_taint_removes_the_pod_while_it_is_detached() {
    for (key, why, leaves) in [
        (UNREACHABLE, CutShort::Urgent(UrgentReason::DeadNode), 12.0),
        ("spot", CutShort::Urgent(UrgentReason::NodeDeadline), 17.0),
        ("now", CutShort::Overtaken, 12.0),
    ] {
        let (mut world, pod) = waiting();
        world.web().max_unavailable = None;
        world.server.taint("a", &["planned", key]);
        world.run_to(19);
        assert_eq!(
            (world.story(&pod), world.left(&pod).unwrap().0),
            (vec![Progress::CutShort(why)], leaves)
        );
        assert_eq!(world.server.etcd.pods.len(), 1);
    }
}

#[test]
fn at_the_time_out_the_pod_is_evicted_and_told_what_was_lacking() {
    type Row = (fn(&mut Set), fn(&Shortfall) -> bool);
    let table: [Row; 3] = [
        (|it| it.quota = Some(1), |it| *it == Shortfall::NotCreated(Some("exceeded quota".into()))),
        (
            |it| it.has_room = false,
            |it| matches!(it, Shortfall::NotScheduled(_, Some(words)) if words == "no room"),
        ),
        (|it| it.start_up = NEVER, |it| matches!(it, Shortfall::NotAvailable(..))),
    ];
    for (change, is_right) in table {
        let (mut world, pod) = with(&["a"], change);
        world.server.taint("a", &["planned"]);
        world.run_to(20);
        // The time-out counts from the marks, whoever made them.
        world.restart();
        world.run_to(31);
        assert!(matches!(&world.story(&pod)[..], [Progress::TimedOut(it), ..] if is_right(it)));
        // One that is put back first waits for the next read.
        let leaves = if world.web().quota.is_some() { 30.25 } else { 30.0 };
        assert_eq!(world.left(&pod), Some((leaves, Step::Evict)));
    }
}

#[test]
fn a_refusal_at_the_time_out_puts_the_pod_back_for_good_even_across_a_restart() {
    let (mut world, pod) = waiting();
    world.run_to(35);
    world.restart();
    world.run_to(70);
    assert!(matches!(
        world.story(&pod)[..],
        [Progress::TimedOut(_), Progress::Cancelled(Reason::Obstacle(Obstacle::TimedOut))]
    ));
    assert_eq!(
        (world.server.replacing.told.len(), world.server.replacing.outcomes, world.left(&pod)),
        (3, 1, Some((65.0, Step::Delete)))
    );
}

#[test]
fn a_replacement_whose_node_is_tainted_goes_first_and_the_old_pod_waits_for_the_next() {
    let (mut world, pod) = waiting();
    let replacement = world.server.etcd.pods.keys().find(|it| **it != pod).unwrap().clone();
    world.server.write_pod(&replacement, |it| it.ready = true);
    world.server.taint("b", &["planned"]);
    world.web().start_up = Duration::from_secs(2);
    world.run_to(20);
    assert!(world.left(&replacement).unwrap().0 < world.left(&pod).unwrap().0);
    assert!(world.server.replacing.fewest["web"] == 1 && world.is_at_rest());
}

#[test]
fn nothing_is_detached_while_a_control_applies() {
    let (mut world, pod) = with(&["a", "b"], |_| {});
    let controls = &mut world.server.settings.controls;
    controls.max_affected_nodes = Some(NodeLimit::Count(1));
    controls.taint_settle = Duration::from_secs(5);
    world.wiring.controls = *controls;
    world.restart();
    world.run_to(11);
    world.server.taint("a", &["planned"]);
    world.run_to(15);
    world.server.taint("b", &["planned"]);
    world.run_to(60);
    assert_eq!((world.server.replacing.told.len(), world.server.replacing.removed.len()), (0, 0));
    world.server.taint("b", &[]);
    world.run_to(65);
    assert!(matches!(world.story(&pod)[..], [Progress::Ready { .. }]));
}

#[test]
fn without_a_permission_the_pod_is_evicted_without_waiting() {
    let denials: [fn(&ReplacementCall) -> bool; 2] = [
        |it| matches!(it, ReplacementCall::ReadWorkload(_)),
        |it| matches!(it, ReplacementCall::Pod(_, ReplacementStep::Detach { .. })),
    ];
    for denies in denials {
        let (mut world, pod) = with(&["a"], |_| {});
        world.server.forbids = denies;
        world.server.taint("a", &["planned"]);
        world.run_to(11);
        assert_eq!(world.story(&pod), [Progress::Skipped(Obstacle::Forbidden("no".into()))]);
        assert_eq!(world.left(&pod), Some((10.0, Step::Evict)));
    }
}

#[test]
fn a_drain_moves_only_a_pod_that_its_budget_would_refuse_and_only_after_five_seconds() {
    for (budget, leaves) in [(None, None), (Some(1), None), (Some(0), Some((17.5, Step::Evict)))] {
        let (mut world, pod) = with(&["a"], |it| it.max_unavailable = budget);
        world.server.taint("a", &["cordon"]);
        world.run_to(15);
        assert_eq!(
            (world.server.replacing.told.len(), world.leader_status().tainted_nodes),
            (0, 0)
        );
        world.run_to(100);
        assert_eq!((world.left(&pod), world.server.replacing.fewest["web"]), (leaves, 1));
    }
}

#[test]
fn a_drains_time_out_only_puts_the_label_back() {
    let (mut world, pod) = with(&["a"], |it| (it.max_unavailable, it.has_room) = (Some(0), false));
    world.server.taint("a", &["cordon"]);
    world.run_to(700);
    assert!(matches!(world.story(&pod)[..], [Progress::TimedOut(_), Progress::Cancelled(_)]));
    assert!(world.server.replacing.removed.is_empty() && world.is_at_rest());
}

#[test]
fn a_late_replacement_that_must_leave_outlasts_the_pod_whose_time_is_nearly_up() {
    let (mut world, pod) = with(&["a"], |it| it.start_up = Duration::from_secs(12));
    world.server.taint("a", &["planned"]);
    world.run_to(22);
    let replacement = world.server.etcd.pods.keys().find(|it| **it != pod).unwrap().clone();
    world.server.write_pod(&replacement, |it| it.ready = true);
    world.server.taint("b", &["planned"]);
    world.run_to(60);
    assert!(world.left(&pod).unwrap().0 < world.left(&replacement).unwrap().0);
    assert!(world.server.replacing.fewest["web"] == 1 && world.is_at_rest());
}

#[test]
fn the_pods_in_line_do_not_time_out_with_the_one_before_them_but_do_if_nothing_moves() {
    let (mut world, _) = with(&["a"; 3], |it| it.start_up = Duration::from_secs(25));
    world.server.taint("a", &["planned"]);
    world.run_to(100);
    assert!(world.server.replacing.fewest["web"] == 2 && world.is_at_rest());

    let (mut world, pod) = with(&["a"], |it| it.deployment.observed = false);
    world.server.taint("a", &["planned"]);
    world.run_to(100);
    assert_eq!(
        (world.story(&pod), world.left(&pod)),
        (vec![Progress::Skipped(Obstacle::NoSurgeSlot)], Some((60.0, Step::Evict)))
    );
}

#[test]
fn a_pod_that_another_taint_cannot_remove_is_still_put_back_at_its_time_out() {
    let (mut world, pod) = waiting();
    world.server.taint("a", &["planned", "now"]);
    world.run_to(33);
    assert!(!world.is_detached(&pod) && world.left(&pod).is_none());
}

#[test]
fn a_read_that_is_forbidden_throws_no_replacement_away() {
    let (mut world, pod) = waiting();
    world.server.forbids = |it| matches!(it, ReplacementCall::ReadWorkload(_));
    world.web().start_up = Duration::ZERO;
    world.run_to(29);
    assert!(world.is_detached(&pod) && world.story(&pod) == [Progress::Delayed("no".into())]);
}

#[test]
fn a_taint_that_overtakes_a_drain_keeps_the_replacements_head_start() {
    let (mut world, pod) =
        with(&["a"], |it| (it.max_unavailable, it.start_up) = (Some(0), Duration::from_secs(6)));
    world.server.taint("a", &["cordon"]);
    world.run_to(17);
    world.server.taint("a", &["cordon", "now"]);
    world.run_to(30);
    assert!(matches!(
        world.story(&pod)[..],
        [Progress::CutShort(CutShort::Overtaken), Progress::Ready { .. }]
    ));
    assert!(world.server.replacing.fewest["web"] == 1 && world.is_at_rest());
}

#[test]
fn an_obstacle_that_has_ended_since_the_last_read_skips_nothing() {
    let (mut world, pod) =
        with(&["a"], |it| (it.max_unavailable, it.deployment.max_surge) = (Some(0), None));
    world.server.taint("a", &["cordon"]);
    world.run_to(16);
    (world.web().max_unavailable, world.web().deployment.max_surge) = (None, Some(1));
    world.run_to(40);
    world.server.taint("a", &["cordon", "planned"]);
    world.run_to(50);
    assert!(matches!(
        world.story(&pod)[..],
        [Progress::Skipped(Obstacle::Recreate), Progress::Ready { .. }]
    ));
}

#[test]
fn a_pod_of_the_old_revision_that_is_about_to_be_deleted_is_no_replacement() {
    let (mut world, _) = with(&["b"], |it| it.start_up = Duration::from_secs(3));
    world.web().roll_out();
    while !world.server.attached_to("web-1").first().is_some_and(|it| it.pod.ready) {
        world.tick();
    }
    // The Deployment has scaled the old ReplicaSet down, and that is slow to act.
    world.web().scale_old_revision_down(Duration::from_secs(20));
    world.server.taint("a", &["planned"]);
    world.run_to(60);
    assert!(world.server.replacing.fewest["web"] == 1 && world.is_at_rest());
}

#[test]
fn a_pod_that_keeps_a_rollout_from_the_quota_is_not_kept_until_its_time_out() {
    let (mut world, pod) = with(&["a"], |it| it.quota = Some(1));
    world.server.taint("a", &["planned"]);
    world.run_to(12);
    world.web().roll_out();
    world.web().scale_old_revision_down(Duration::from_secs(30));
    world.web().deployment.is_failing = true;
    world.run_to(19);
    assert_eq!(world.story(&pod), [Progress::CutShort(CutShort::InRolloutsWay)]);
}

#[test]
fn a_put_back_that_is_held_up_gives_way_to_a_replacement_that_has_become_ready() {
    let (mut world, pod) = with(&["a"], |it| it.start_up = Duration::from_secs(8));
    world.server.taint("a", &["planned"]);
    world.run_to(11);
    world.server.tenants.get_mut(NAMESPACES[0]).unwrap().patches =
        Reception::Fails(FailureKind::Other);
    world.server.set_replacing(false);
    world.run_to(20);
    assert!(
        matches!(world.story(&pod).last(), Some(Progress::Ready { .. }))
            && world.left(&pod).is_some()
    );
}

#[test]
fn a_put_back_holds_up_a_sibling_that_was_due_before_the_detach() {
    let (mut world, pod) =
        with(&["a", "b"], |it| (it.max_unavailable, it.start_up) = (Some(0), NEVER));
    world.server.taint("b", &[NO_WAIT]);
    world.run_to(12);
    world.server.taint("a", &["planned"]);
    world.run_to(15);
    assert!(world.is_detached(&pod));
    assert_eq!(world.leader_status().held.pods, 1);

    world.web().sync_period = Duration::from_secs(15);
    world.run_to(16);
    world.server.taint("a", &[]);
    world.run_to(25);
    assert!(!world.is_detached(&pod));
    assert_eq!(world.leader_status().delayed[Control::Replacement as usize].pods, 1);
}
