//! What becomes of a pod under `drain`, and of one that the `drain` command has detached, case by case.

use std::{sync::Arc, time::Duration};

use super::{
    policies::{Draft, OPTED_OUT, Regime, dress},
    server::PLANNED,
    tenants::{NAMESPACES, Reception},
    timelines::{NEVER, with},
    workloads::{CORDON, DRAIN, Set},
    world::World,
};
use crate::{
    engine::{Blockage, Control, FailureKind, Obstacle, Shortfall, Step},
    model::{DeploymentRef, Detachment, Effect, Pod, Toleration, UNREACHABLE},
    policy::Value,
};

/// One replica, whose node is drained at second 10.
fn drained(change: impl FnOnce(&mut Set)) -> (World, String) {
    let (mut world, pod) = with(&["a"], change);
    world.server.taint("a", &[DRAIN]);
    (world, pod)
}

impl World {
    fn add_rule(&mut self, values: &[Value]) {
        let regime = Regime { rules: vec![Draft::for_all(values)], ..self.server.regime.clone() };
        self.server.set_regime(regime);
    }

    /// Adds a Ready pod of this workload to the node `a`.
    fn add_pod(&mut self, name: &str, workload: Option<&str>, change: impl FnOnce(&mut Pod)) {
        let mut pod = Pod {
            uid: name.into(),
            ready: true,
            workload: workload.map(Into::into),
            ..Pod::new(NAMESPACES[0].into(), name.into(), "a".into())
        };
        dress(&mut pod, 1);
        change(&mut pod);
        self.server.create_pod(pod, None);
    }

    /// As the `drain` command does it, with this long to go.
    fn detach_by_command(&mut self, name: &str, seconds: u64) {
        let now = self.server.wall();
        self.server.write_pod(name, |pod| {
            pod.replica_set.iter_mut().for_each(|it| Arc::make_mut(it).controller = false);
            pod.detachment = Some(Box::new(Detachment {
                hash: "0".into(),
                at: Some(now),
                available_before: Some(1),
                deployment: Some(DeploymentRef::default()),
                until: Some(now + Duration::from_secs(seconds)),
                is_half_undone: false,
            }));
            dress(pod, 1);
        });
    }
}

#[test]
fn a_deployments_pod_is_replaced_first_and_any_other_is_evicted() {
    let (mut world, pod) = drained(|_| {});
    world.add_pod("db-0", Some("StatefulSet/db"), |_| {});
    world.add_pod("done", None, |it| it.finished = true);
    world.run_to(20);
    assert_eq!(world.left(&pod), Some((12.5, Step::Evict)));
    assert_eq!([world.left("db-0"), world.left("done")], [Some((10.0, Step::Evict)); 2]);
    assert_eq!(world.server.replacing.fewest["web"], 1);
}

#[test]
fn an_agent_and_a_pod_that_tolerates_the_taint_stay_even_at_a_deadline() {
    let (mut world, _) = drained(|_| {});
    world.add_rule(&[Value::NodeDeadline(Some(Duration::from_secs(1)))]);
    world.add_pod("agent", Some("DaemonSet/agent"), |_| {});
    world.add_pod("tolerant", Some("StatefulSet/db"), |it| {
        it.tolerations = [Toleration::of_key(DRAIN, Effect::NoSchedule, None)].into();
    });
    world.run_to(100);
    assert_eq!([world.left("agent"), world.left("tolerant")], [None; 2]);
    assert_eq!(world.leader_status().pods(), 0);
}

#[test]
fn a_budget_and_an_opt_out_hold_for_as_long_as_it_takes() {
    let (mut world, pod) =
        drained(|it| (it.max_unavailable, it.deployment.max_surge) = (Some(0), None));
    // The server takes a pod of a Deployment to be replaced first, unless no rule says so.
    world.server.set_replacing(false);
    world.add_rule(&[Value::HonorOptOuts(true), Value::PdbTimeout(Some(Duration::from_secs(1)))]);
    world.add_pod("job", Some("Job/job"), |it| dress(it, OPTED_OUT));
    world.run_to(200);
    assert_eq!(
        (world.left(&pod), world.left("job"), world.leader_status().held.pods),
        (None, None, 2)
    );
    world.web().max_unavailable = Some(1);
    world.run_to(220);
    assert!(matches!(world.left(&pod), Some((_, Step::Evict))));
}

#[test]
fn a_pod_with_no_replacement_is_put_back_and_blocked_until_the_taint_is_set_anew() {
    let no_room: fn(&mut Set) = |it| it.has_room = false;
    let full_quota: fn(&mut Set) = |it| it.quota = Some(1);
    let never_starts: fn(&mut Set) = |it| it.start_up = NEVER;
    for (trouble, words) in
        [(no_room, "no room"), (full_quota, "exceeded quota"), (never_starts, "not available")]
    {
        let (mut world, pod) = drained(trouble);
        world.run_to(100);
        let why = world.blockage(&pod).unwrap();
        assert!(
            matches!(why, Blockage::NoReplacement(_)) && why.to_string().contains(words),
            "{why}"
        );
        assert_eq!(world.leader_status().delayed[Control::Blocked as usize].pods, 1);

        let web = world.web();
        (web.has_room, web.quota, web.start_up) = (true, None, Duration::ZERO);
        world.restart();
        world.run_to(150);
        assert_eq!(world.blockage(&pod), Some(Blockage::NotReplaced(Obstacle::TimedOut)));
        assert!(!world.is_detached(&pod) && world.left(&pod).is_none());

        world.server.taint("a", &[]);
        world.run_to(152);
        world.server.taint("a", &[DRAIN]);
        world.run_to(160);
        assert!(world.left(&pod).is_some());
        assert_eq!(world.server.replacing.fewest["web"], 1);
    }
}

#[test]
fn one_time_out_blocks_the_deployments_other_pods_on_the_node() {
    let (mut world, _) = with(&["a"; 3], |it| it.has_room = false);
    world.server.taint("a", &[DRAIN]);
    world.run_to(33);
    for pod in world.server.etcd.pods.keys() {
        assert!(matches!(
            world.blockage(pod),
            Some(Blockage::NoReplacement(Shortfall::NotScheduled(..)))
        ));
    }
    assert_eq!((world.server.etcd.pods.len(), world.server.counts.put_back), (3, 1));
}

#[test]
fn a_detach_that_is_denied_or_keeps_failing_blocks_the_pod_while_it_does() {
    for (reception, blocked_by) in [
        (Reception::Forbidden, 12),
        (Reception::Fails(FailureKind::Denied), 12),
        (Reception::Fails(FailureKind::Other), 32),
    ] {
        let (mut world, pod) = drained(|_| {});
        world.server.tenants.get_mut(NAMESPACES[0]).unwrap().patches = reception;
        world.run_to(blocked_by);
        assert!(matches!(world.blockage(&pod), Some(Blockage::NotReplaced(_))));
        world.run_to(200);
        assert_eq!(world.left(&pod), None);
    }
}

#[test]
fn a_bare_pod_and_one_that_keeps_coming_back_are_blocked() {
    let (mut world, _) = drained(|_| {});
    world.run_to(11);
    world.add_pod("bare", None, |_| {});
    for (second, name) in [(12, "first"), (14, "second")] {
        world.add_pod(name, Some("Job/pinned"), |_| {});
        world.run_to(second);
    }
    world.run_to(100);
    assert!(world.left("first").is_some());
    assert_eq!(world.blockage("second"), Some(Blockage::ComesBack));
    assert_eq!(world.blockage("bare"), Some(Blockage::NoController));
}

#[test]
fn a_deadline_overrides_a_budget_a_wait_and_a_blockage() {
    let (mut world, pod) = drained(|it| (it.max_unavailable, it.has_room) = (Some(0), false));
    world.add_rule(&[Value::NodeDeadline(Some(Duration::from_secs(40)))]);
    world.add_pod("bare", None, |_| {});
    world.run_to(30);
    assert_eq!(
        [world.left(&pod), world.left("bare")],
        [Some((20.0, Step::Delete)), Some((20.0, Step::Evict))]
    );
}

#[test]
fn a_no_execute_taint_removes_a_blocked_pod() {
    let (mut world, _) = drained(|_| {});
    world.add_pod("bare", None, |_| {});
    world.run_to(20);
    world.server.taint("a", &[DRAIN, PLANNED]);
    world.run_to(21);
    assert_eq!(world.left("bare"), Some((20.0, Step::Evict)));
}

#[test]
fn a_brief_outage_of_its_node_does_not_cost_a_blocked_pod() {
    let (mut world, pod) = drained(|it| it.has_room = false);
    world.run_to(40);
    world.server.taint("a", &[DRAIN, UNREACHABLE]);
    world.run_to(42);
    world.server.taint("a", &[DRAIN]);
    world.run_to(60);
    assert!(world.left(&pod).is_none() && world.blockage(&pod).is_some());
}

#[test]
fn a_pod_whose_replica_set_has_gone_is_blocked_as_it_is_and_leaves_once_it_is_replaced() {
    let (mut world, pod) = drained(|it| it.has_room = false);
    world.run_to(12);
    world.web().roll_out();
    world.web().scale_old_revision_down(Duration::ZERO);
    world.run_to(40);
    assert!(world.server.etcd.pods[&pod].pod.is_orphaned() && world.blockage(&pod).is_some());
    world.web().has_room = true;
    world.run_to(50);
    assert!(world.left(&pod).is_some());
    assert_eq!(world.server.replacing.fewest["web"], 1);
}

#[test]
fn a_hold_and_the_settle_time_delay_a_drain() {
    for (held, settle) in [(9, 0), (0, 9)] {
        let (mut world, _) = drained(|_| {});
        world.add_pod("db-0", Some("StatefulSet/db"), |_| {});
        world.server.hold("a", Duration::from_secs(held));
        world.add_rule(&[Value::Settle(Duration::from_secs(settle))]);
        world.run_to(30);
        assert_eq!(world.left("db-0"), Some((19.0, Step::Evict)));
    }
}

#[test]
fn a_controller_leaves_a_pod_to_the_command_until_its_time_or_its_cordon_ends() {
    for (taints, is_left_alone) in [(&[CORDON][..], true), (&[], false)] {
        let (mut world, pod) = with(&["a"], |it| it.has_room = false);
        // No rule then follows the node, and the cordon is all that the controller knows of it.
        world.server.regime.replacing_rules.remove(0);
        world.server.set_regime(world.server.regime.clone());
        world.server.taint("a", taints);
        world.detach_by_command(&pod, 15);
        world.run_to(16);
        assert_eq!(world.is_detached(&pod), is_left_alone);
        world.run_to(25);
        assert_eq!(world.is_detached(&pod), is_left_alone);
        world.run_to(26);
        assert!(!world.is_detached(&pod));
    }
}

#[test]
fn a_no_execute_taint_takes_a_pod_over_from_the_command() {
    let (mut world, pod) = with(&["a"], |_| {});
    world.server.taint("a", &[CORDON]);
    world.detach_by_command(&pod, 100);
    world.run_to(17);
    assert!(world.left(&pod).is_none() && world.server.replacing.told.is_empty());
    world.server.taint("a", &[CORDON, PLANNED]);
    world.run_to(18);
    assert!(world.left(&pod).is_some());
}
