//! A time-out is evidence that one budget has been stuck for that long, under this leader.

use serde_json::json;

use super::sim::{NODE, Sim, server_error};
use crate::{
    engine::{Call, Input, Outcome, Refusal, Step, WatchKind},
    model::{OptOut, Pod},
};

const PODS: [&str; 3] = ["web0", "web1", "web2"];
const MINUTE: &str = "[{name: r, pdbTimeout: 60s, honorOptOuts: true}]";

/// [`PODS`], due from second 0, behind a budget that allows nothing.
fn held(rules: &str, change: fn(&mut Pod)) -> Sim {
    let mut sim = Sim::new();
    sim.set_rules(rules);
    sim.budgets.insert("web".into(), 0);
    for name in PODS {
        sim.bind_with(name, NODE, &json!([]), change);
    }
    sim.taint(&["k"]);
    sim
}

fn replica(pod: &mut Pod) {
    (pod.workload, pod.ready) = (Some("StatefulSet/web".into()), true);
}

fn deletes(sim: &Sim) -> Vec<f64> {
    sim.times("", Step::Delete)
}

fn unnamed() -> Outcome {
    Outcome::Refused(Refusal::Other("no".into()))
}

#[test]
fn the_time_behind_an_opt_out_does_not_count_against_the_budget() {
    let mut sim = held(MINUTE, |pod| pod.opt_out = Some(OptOut::DoNotDisrupt));
    sim.run_to(200);
    assert_eq!((sim.times("", Step::Evict)[0], deletes(&sim)), (60.0, vec![120.0; 3]));
}

#[test]
fn an_opt_out_that_comes_late_has_its_own_time_and_cannot_renew_it() {
    let mut sim = held(MINUTE, |_| {});
    for second in (50..200).step_by(10) {
        sim.run_to(second);
        let opt_out = (second % 20 == 10).then_some(OptOut::DoNotDisrupt);
        if sim.left("web0").is_none() {
            sim.edit("web0", |pod| pod.opt_out = opt_out);
        }
    }
    let left = sim.left("web0").unwrap();
    assert!((160.0..180.0).contains(&left), "{left}");
}

#[test]
fn the_time_behind_a_dead_webhook_does_not_count_against_the_budget() {
    let mut sim = held(MINUTE, |_| {});
    sim.script = Box::new(|_| Some(unnamed()));
    sim.run_to(55);
    sim.script = Box::new(|_| None);
    sim.run_to(114);
    assert_eq!(deletes(&sim).len(), 0);
    sim.run_to(120);
    assert_eq!(deletes(&sim).len(), 3);
}

#[test]
fn a_change_of_leader_starts_the_time_out_and_the_spacing_again() {
    let spaced = "[{name: r, pdbTimeout: 60s, deleteSpacing: 100s}]";
    for (rules, at, want) in [(MINUTE, 50, [110.0; 3]), (spaced, 70, [60.0, 170.0, 270.0])] {
        let mut sim = held(rules, |_| {});
        sim.run_to(at);
        sim.lead_again();
        sim.settle();
        sim.run_to(300);
        assert_eq!(deletes(&sim), want);
    }
}

#[test]
fn a_process_that_starts_among_taints_leaves_the_spacing_to_its_predecessors_last_delete() {
    let mut sim = held("[{name: r, pdbTimeout: 10s, deleteSpacing: 100s}]", |_| {});
    sim.run_to(20);
    sim.restart();
    sim.run_to(300);
    assert_eq!(deletes(&sim), [10.0, 120.0, 220.0]);
}

#[test]
fn the_time_without_the_api_server_does_not_count() {
    let outages: [fn(&mut Sim); 4] = [
        |sim| {
            sim.send(Input::Lost(WatchKind::Pods));
            sim.freeze();
        },
        |sim| sim.reads_fail = Some(server_error()),
        |sim| sim.script = Box::new(|_| Some(Outcome::Failed(server_error()))),
        |sim| sim.hold = |call| matches!(call, Call::ReadNode(_)),
    ];
    for (number, outage) in outages.into_iter().enumerate() {
        let mut sim = held(MINUTE, |_| {});
        sim.run_to(20);
        outage(&mut sim);
        sim.run_to(120);
        sim.reads_fail = None;
        sim.script = Box::new(|_| None);
        sim.release();
        sim.relist(false);
        sim.run_to(300);
        let deletes = deletes(&sim);
        let is_on_time = |at: &f64| (160.0..170.0).contains(at);
        assert!(deletes.len() == 3 && deletes.iter().all(is_on_time), "{number}: {deletes:?}");
    }
}

#[test]
fn one_pod_whose_evictions_fail_does_not_keep_the_others_for_ever() {
    let mut sim = held(MINUTE, |_| {});
    sim.script = Box::new(|it| (it.pod.name == "web0").then(|| Outcome::Failed(server_error())));
    sim.run_to(100);
    assert_eq!((sim.left("web0"), deletes(&sim).len()), (None, 2));
}

#[test]
fn the_time_out_starts_again_whoever_the_budget_lets_go() {
    let releases: [fn(&mut Sim); 3] = [
        // Another tool takes one of the waiting pods.
        |sim| sim.edit("web2", |pod| pod.terminating = true),
        // It takes a replica on another node.
        |sim| {
            sim.bind_with("web3", "other", &json!([]), replica);
            sim.edit("web3", |pod| pod.evicted = true);
        },
        // A replica that has just fallen due gets there first.
        |sim| {
            sim.budgets.insert("web".into(), 1);
            sim.bind_with("web3", NODE, &json!([]), replica);
        },
    ];
    for (number, release) in releases.into_iter().enumerate() {
        let mut sim = held(MINUTE, replica);
        sim.run_to(40);
        release(&mut sim);
        sim.run_to(200);
        assert_eq!(sim.left("web0"), Some(100.0), "{number}");
    }
}

#[test]
fn the_eviction_of_an_unready_replica_or_of_another_workload_says_nothing_of_the_budget() {
    let others: [fn(&mut Pod); 2] =
        [|pod| pod.ready = false, |pod| pod.workload = Some("Deployment/other".into())];
    for other in others {
        let mut sim = held(MINUTE, replica);
        sim.run_to(40);
        sim.bind_with("free", NODE, &json!([]), |pod| {
            replica(pod);
            other(pod);
        });
        sim.run_to(200);
        assert_eq!((sim.left("free"), deletes(&sim)), (Some(40.0), vec![60.0; 3]));
    }
}

#[test]
fn a_budget_that_opens_at_the_last_moment_is_not_passed_while_its_yes_is_on_the_way() {
    let mut sim = held(MINUTE, |_| {});
    sim.run_to(59.99);
    sim.hold = |call| matches!(call, Call::Pod(it) if it.pod.name == "web0");
    sim.run_to(62);
    sim.budgets.insert("web".into(), 1);
    sim.release();
    sim.run_to(200);
    assert_eq!((sim.left("web0"), deletes(&sim)), (Some(62.0), vec![122.0; 2]));
}

#[test]
fn deletes_are_spaced_whatever_the_refusals_name() {
    type Row = (fn(&mut Pod), fn(&Pod) -> bool);
    let table: [Row; 3] =
        [(replica, |_| true), (|_| {}, |_| true), (replica, |pod| pod.name == "web1")];
    for (number, (kind, is_unnamed)) in table.into_iter().enumerate() {
        let mut sim = held("[{name: r, pdbTimeout: 10s, deleteSpacing: 20s}]", kind);
        sim.taint(&[]);
        sim.script =
            Box::new(move |it| (it.step == Step::Evict && is_unnamed(&it.pod)).then(unnamed));
        sim.taint(&["k"]);
        sim.run_to(100);
        assert_eq!(deletes(&sim), [10.0, 30.0, 50.0], "{number}");
    }
}

#[test]
fn a_held_pod_that_finishes_is_offered_again_at_once() {
    let mut sim = held(MINUTE, |_| {});
    sim.run_to(10);
    sim.script = Box::new(|call| call.pod.finished.then_some(Outcome::Evicted));
    sim.edit("web2", |pod| pod.finished = true);
    assert_eq!(sim.states(), [0, 0, 2]);
}

#[test]
fn an_admission_rule_that_lets_one_replica_go_starts_the_others_time_outs_again() {
    let mut sim = held(MINUTE, replica);
    sim.script = Box::new(|it| (it.step == Step::Evict).then(unnamed));
    sim.run_to(40);
    sim.bind_with("web3", "other", &json!([]), replica);
    sim.edit("web3", |pod| pod.evicted = true);
    sim.run_to(200);
    assert_eq!(deletes(&sim), [100.0; 3]);
}

#[test]
fn one_pod_whose_evictions_fail_keeps_no_other_while_hundreds_of_budgets_share_the_probes() {
    let mut sim = held("[{name: r, pdbTimeout: 300s}]", |_| {});
    for number in 0..300 {
        sim.budgets.insert(format!("other{number:03}"), 0);
        sim.bind(&format!("other{number:03}"), NODE, &json!([]));
    }
    sim.script = Box::new(|it| (it.pod.name == "web0").then(|| Outcome::Failed(server_error())));
    sim.set_rules("[{name: r, pdbTimeout: 300s, match: {volumeClaims: true}}, {name: rest, pdbTimeout: never}]");
    for name in PODS {
        sim.edit(name, |pod| pod.has_volume_claim = true);
    }
    sim.run_to(450);
    assert_eq!(deletes(&sim).len(), 2);
}

#[test]
fn an_eviction_in_flight_delays_a_delete_though_its_pod_has_been_failing_for_long() {
    let mut sim = held(MINUTE, |_| {});
    sim.script = Box::new(|it| (it.pod.name == "web0").then(|| Outcome::Failed(server_error())));
    sim.run_to(54);
    sim.hold = |call| matches!(call, Call::Pod(it) if it.pod.name == "web0");
    sim.run_to(80);
    sim.script = Box::new(|_| None);
    sim.budgets.insert("web".into(), 1);
    sim.release();
    sim.run_to(200);
    assert_eq!((sim.left("web0"), deletes(&sim)), (Some(80.0), vec![140.0; 2]));
}
