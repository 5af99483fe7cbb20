//! What each setting of a policy does, and what a reload or a change of labels does.

use std::time::Duration;

use serde_json::json;
use testbed::objects::tolerating;

use super::sim::{NODE, Sim};
use crate::{
    engine::{Call, Control, Input, NamespaceEvent, NodeLimit, NoticeKind, Step},
    fixtures::labels,
    model::{HoldUntil, Node, OUT_OF_SERVICE, OptOut, UNREACHABLE},
};

const BY_NAMESPACE: &str =
    "[{name: r, match: {namespaceSelector: {matchLabels: {a: b}}}, ignore: true}]";

/// A budget that allows nothing covers the pods whose names begin with `web`.
fn under(rules: &str) -> Sim {
    let mut sim = Sim::new();
    sim.budgets.insert("web".into(), 0);
    sim.set_rules(rules);
    sim
}

/// The rules that the last notice about the pod names.
fn named(sim: &Sim, name: &str) -> String {
    let (_, notice) = sim.notices.iter().rfind(|(_, it)| it.pod.name == name).unwrap();
    notice.rules().joined().unwrap_or_default()
}

fn label_node(sim: &mut Sim, text: &str) {
    sim.put_node(Node { labels: labels(text), ..sim.nodes[NODE].clone() });
}

#[test]
fn a_default_toleration_stands_in_for_a_missing_one_and_the_stock_one_only() {
    let mut sim = under("[{name: r, defaultToleration: 70s}]");
    sim.bind("missing", NODE, &json!([]));
    sim.pod("stock", UNREACHABLE, 300);
    sim.pod("own", UNREACHABLE, 200);
    sim.taint(&[UNREACHABLE]);
    sim.run_to(400);
    let fates = ["missing", "stock", "own"].map(|it| (sim.left(it).unwrap(), named(&sim, it)));
    assert_eq!(fates, [(70.0, "r".into()), (70.0, "r".into()), (200.0, String::new())]);
}

#[test]
fn a_deadline_less_the_grace_period_passes_whatever_holds_a_due_pod() {
    let obstacles: [fn(&mut Sim); 6] = [
        |sim| sim.edit("web", |_| {}),
        |sim| sim.edit("web", |pod| pod.opt_out = Some(OptOut::DoNotDisrupt)),
        |sim| sim.set_rules("[{name: s, settle: 1h}, {name: r, deadline: 2m}]"),
        |sim| {
            let hold = Some(HoldUntil::Time(sim.epoch + Duration::from_hours(1)));
            sim.put_node(Node { hold, ..sim.nodes[NODE].clone() });
        },
        |sim| {
            sim.bind("other", "other", &tolerating("k", Some(900)));
            sim.taint_node("other", &["k"]);
        },
        |sim| {
            sim.set_rules("[{name: s, match: {namespaceSelector: {matchLabels: {a: b}}}, settle: 1s}, {name: r, deadline: 2m}]");
        },
    ];
    for (number, obstacle) in obstacles.into_iter().enumerate() {
        let mut sim = Sim::with(|it| {
            (it.controls.allow_holds, it.controls.max_affected_nodes) =
                (true, Some(NodeLimit::Count(1)));
            it.controls.removal_interval = Some(Duration::from_hours(1));
        });
        sim.budgets.insert("web".into(), 0);
        sim.set_rules("[{name: r, deadline: 2m, pdbTimeout: never, honorOptOuts: true}]");
        sim.pod("web", "k", 0);
        sim.pod("a", "k", 0);
        obstacle(&mut sim);
        sim.taint(&["k"]);
        sim.run_to(200);
        assert_eq!((sim.left("web"), &*named(&sim, "web")), (Some(90.0), "r"), "{number}");
    }
}

#[test]
fn a_deadline_makes_no_pod_due_and_counts_though_its_taint_is_tolerated() {
    let mut sim = under("[{name: r, match: {taints: [spot]}, deadline: 2m}]");
    sim.pod("late", "", 200);
    sim.bind("stays", NODE, &tolerating("", None));
    sim.bind("web", NODE, &tolerating("spot", None));
    sim.taint(&["k", "spot"]);
    sim.run_to(1000);
    assert_eq!(["late", "stays", "web"].map(|it| sim.left(it)), [Some(200.0), None, Some(90.0)]);
    assert_eq!(named(&sim, "web"), "r");
}

#[test]
fn a_rule_with_no_taints_takes_no_taint_for_a_notice_while_the_pod_may_stay_under_it() {
    let rules = "[{name: i, match: {taints: [ignored]}, ignore: true}, {name: r, deadline: 2m, pdbTimeout: never}]";
    for (old_taint, seconds, want) in
        [("pool", None, 590.0), ("pool", Some(550), 550.0), ("ignored", Some(0), 590.0)]
    {
        let mut sim = under(rules);
        sim.bind("web", NODE, &tolerating(old_taint, seconds));
        sim.taint(&[old_taint]);
        sim.run_to(500);
        sim.taint(&[old_taint, "k"]);
        sim.run_to(1000);
        assert_eq!(sim.left("web"), Some(want), "{old_taint} for {seconds:?}");
    }
}

#[test]
fn a_node_that_is_made_again_has_new_taints() {
    let mut sim = under("[{name: r, settle: 50s}]");
    sim.pod("settling", "k", 0);
    sim.pod("timed", "k", 100);
    sim.taint(&["k"]);
    sim.run_to(40);
    let namesake = Node { uid: "another".into(), ..sim.nodes[NODE].clone() };
    sim.delete_node();
    sim.put_node(namesake);
    sim.run_to(200);
    assert_eq!(["settling", "timed"].map(|it| sim.left(it)), [Some(90.0), Some(140.0)]);
}

#[test]
fn a_namespace_that_the_list_lacks_is_read_and_one_that_has_gone_has_no_labels() {
    for (read, want) in [(None, Some(5.0)), (Some(labels("a=b")), None)] {
        let mut sim = under(BY_NAMESPACE);
        sim.send(Input::Namespaces(NamespaceEvent::Listed(Vec::new())));
        sim.pod("p", "", 0);
        sim.taint(&["k"]);
        sim.namespace_reads = Ok(read);
        sim.run_to(100);
        assert_eq!((sim.left("p"), sim.status().pods()), (want, 0));
    }
}

#[test]
fn a_pod_that_outlives_its_namespace_is_no_longer_ignored_for_its_labels() {
    let mut sim = under(BY_NAMESPACE);
    sim.send(Input::Namespaces(NamespaceEvent::Listed(vec![("default".into(), labels("a=b"))])));
    sim.pod("p", "", 0);
    sim.taint(&["k"]);
    sim.run_to(10);
    sim.namespace_reads = Ok(None);
    sim.send(Input::Namespaces(NamespaceEvent::Deleted("default".into())));
    assert_eq!(sim.left("p"), Some(10.0));
}

#[test]
fn at_a_deadline_an_eviction_that_hangs_is_not_waited_for() {
    let mut sim = under("[{name: r, deadline: 40s}]");
    sim.hang = |call| call.step == Step::Evict;
    sim.pod("p", "k", 0);
    sim.taint(&["k"]);
    sim.run_to(30);
    assert_eq!(sim.left("p"), Some(15.0));
}

#[test]
fn a_pod_that_is_due_under_several_taints_goes_by_whichever_lets_it_leave_first() {
    let rules = "[{name: a, match: {taints: [a]}, pdbTimeout: never}, {name: b, pdbTimeout: 10s, settle: 50s}]";
    let mut sim = under(&rules.replace("never", "never, settle: 0s"));
    sim.pod("web", "", 0);
    sim.pod("p", "", 0);
    sim.taint(&["a", "b"]);
    sim.run_to(100);
    assert_eq!(
        (sim.left("p"), sim.left("web"), &*named(&sim, "web")),
        (Some(0.0), Some(50.0), "b")
    );
}

#[test]
fn deletes_at_one_budgets_time_out_are_spaced_even_if_one_is_slow() {
    let mut sim = under("[{name: r, pdbTimeout: 10s, deleteSpacing: 20s}]");
    sim.budgets.insert("db".into(), 0);
    for name in ["web-1", "web-2", "web-3", "db"] {
        sim.pod(name, "k", 0);
    }
    sim.hold =
        |call| matches!(call, Call::Pod(it) if it.step == Step::Delete && it.pod.name != "db");
    sim.taint(&["k"]);
    sim.run_to(45);
    sim.release();
    sim.run_to(200);
    let mut left = ["web-1", "web-2", "web-3"].map(|it| sim.left(it).unwrap());
    left.sort_by(f64::total_cmp);
    assert_eq!((left.to_vec(), sim.left("db")), (vec![45.0, 65.0, 85.0], Some(10.0)));
    for name in ["web-1", "web-2", "web-3"] {
        let holds = sim.told(name).into_iter().filter(|it| matches!(it, NoticeKind::Held { .. }));
        assert_eq!(holds.count(), 1, "{name}");
    }
}

#[test]
fn an_opt_out_holds_as_a_budget_does_and_with_no_eviction() {
    let rules = "[{name: r, honorOptOuts: true, pdbTimeout: 50s}]";
    let table: [(_, _, fn(&mut Sim), _); 6] = [
        (rules, "p", |_| {}, 50.0),
        (rules, "p", |sim| sim.edit("p", |pod| pod.finished = true), 20.0),
        (rules, "p", |sim| sim.edit("p", |pod| pod.opt_out = None), 20.0),
        (rules, "p", |sim| sim.set_rules("[]"), 20.0),
        (rules, "p", |sim| sim.taint(&["k", OUT_OF_SERVICE]), 20.0),
        ("[]", "p", |_| {}, 0.0),
    ];
    for (rules, name, change, want) in table {
        let mut sim = under(rules);
        sim.bind_with(name, NODE, &json!([]), |pod| pod.opt_out = Some(OptOut::NotSafeToEvict));
        sim.taint(&["k"]);
        sim.run_to(20);
        change(&mut sim);
        sim.run_to(100);
        assert_eq!((sim.times(name, Step::Evict), sim.left(name)), (vec![want], Some(want)));
    }
}

#[test]
fn a_reload_keeps_the_running_clocks_and_moves_the_end_of_a_hold() {
    let mut sim = under("[]");
    sim.pod("p", "k", 100);
    sim.pod("web", "k", 0);
    sim.taint(&["k"]);
    sim.run_to(10);
    sim.set_rules("[{name: r, match: {podSelector: {matchLabels: {a: b}}}, settle: 1h}, {name: s, pdbTimeout: 31s}]");
    sim.run_to(40);
    sim.set_rules("[{name: r, ignore: true}]");
    assert!(sim.told("p").contains(&NoticeKind::Ignored));
    assert_eq!((sim.states(), &*named(&sim, "p")), ([0; 3], "r"));
    sim.run_to(50);
    sim.set_rules("[]");
    sim.run_to(200);
    assert_eq!([sim.left("web"), sim.left("p")], [Some(31.0), Some(100.0)]);
}

#[test]
fn a_label_that_a_new_rule_reads_is_fetched_before_the_pod_is_touched() {
    for selector in ["podSelector", "nodeSelector"] {
        let mut sim = under("[]");
        label_node(&mut sim, "a=b");
        sim.bind_with("p", NODE, &tolerating("k", Some(10)), |pod| {
            pod.labels = Some(labels("a=b").into());
        });
        sim.taint(&["k"]);
        sim.hold = |call| matches!(call, Call::ListPods(_));
        sim.set_rules(&format!(
            "[{{name: r, match: {{{selector}: {{matchLabels: {{a: b}}}}}}, ignore: true}}]"
        ));
        sim.run_to(100);
        assert_eq!(sim.status().delayed[Control::AwaitingLabels as usize].pods, 1);
        sim.release();
        sim.relist(false);
        assert_eq!((sim.left("p"), sim.status().pods()), (None, 0));
        label_node(&mut sim, "");
        sim.edit("p", |pod| pod.labels = None);
        assert_eq!(sim.left("p"), Some(100.0), "{selector}");
    }
}

#[test]
fn a_node_label_that_the_watch_has_yet_to_show_saves_the_pod() {
    let mut sim = under("[{name: r, match: {nodeSelector: {matchLabels: {a: b}}}, ignore: true}]");
    sim.pod("p", "k", 5);
    sim.taint(&["k"]);
    sim.freeze();
    label_node(&mut sim, "a=b");
    sim.run_to(10);
    assert_eq!((sim.left("p"), sim.states()), (None, [0, 1, 0]));
}

#[test]
fn a_namespace_that_is_not_known_is_waited_for_and_on_a_dead_node_for_ten_seconds() {
    for (taint, want) in [("k", 100.0), (UNREACHABLE, 10.0), (OUT_OF_SERVICE, 10.0)] {
        let mut sim = under(BY_NAMESPACE);
        sim.pod("p", "", 0);
        sim.taint(&[taint]);
        assert_eq!(named(&sim, "p"), "r");
        sim.run_to(50);
        sim.send(Input::Namespaces(NamespaceEvent::Listed(vec![(
            "default".into(),
            labels("a=b"),
        )])));
        sim.run_to(100);
        sim.send(Input::Namespaces(NamespaceEvent::Changed("default".into(), labels("a=c"))));
        assert_eq!(sim.left("p"), Some(want), "{taint}");
    }
}

#[test]
fn a_deadline_waits_ten_seconds_for_a_rule_that_may_ignore_the_taint() {
    for (label, want) in [(Some("a=b"), None), (Some("a=c"), Some(5.0)), (None, Some(10.0))] {
        let mut sim = under(&BY_NAMESPACE.replace(']', ", {name: s, deadline: 30s}]"));
        sim.pod("web", "", 0);
        sim.taint(&["k"]);
        sim.run_to(5);
        let known = label.map(|it| ("default".into(), labels(it)));
        sim.send(Input::Namespaces(NamespaceEvent::Listed(known.into_iter().collect())));
        sim.run_to(100);
        assert_eq!(sim.left("web"), want, "{label:?}");
    }
}

#[test]
fn the_rule_behind_a_failover_is_named_beside_a_planned_taint() {
    let mut sim = under("[{name: r, defaultToleration: 30s}]");
    sim.bind("web", NODE, &json!([]));
    sim.taint(&["k", UNREACHABLE]);
    sim.run_to(100);
    assert_eq!((sim.left("web"), &*named(&sim, "web")), (Some(30.0), "r"));
}
