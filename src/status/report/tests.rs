use super::*;
use crate::fixtures::taint;

fn report(nodes: &[(&str, NodeState)], pods: &[(&str, &str)]) -> StatusReport {
    let node = |&(name, state): &(&str, _)| NodeStatus {
        name: name.into(),
        state,
        ..NodeStatus::default()
    };
    let pod = |&(namespace, node): &(&str, &str)| PodStatus {
        namespace: namespace.into(),
        node: node.into(),
        ..PodStatus::default()
    };
    let nodes = nodes.iter().map(node).collect();
    let overview = Overview { nodes, in_sync: true, nodes_version: 10, ..Overview::default() };
    StatusReport { pods: pods.iter().map(pod).collect(), overview, left_out: 0 }
}

fn states(report: &StatusReport) -> Vec<(&str, NodeState)> {
    report.overview.nodes.iter().map(|it| (&*it.name, it.state)).collect()
}

#[test]
fn only_the_chosen_nodes_and_namespace_keep_a_wait_going() {
    use NodeState::{Done, InProgress, Untainted};
    let mut report = report(&[("a", InProgress), ("b", InProgress)], &[("x", "a"), ("y", "b")]);
    report.keep_nodes(&["a".into(), "c".into()].into());
    assert_eq!(
        (states(&report), report.is_done()),
        (vec![("a", InProgress), ("c", Untainted)], false)
    );
    report.keep_namespace("y");
    assert_eq!((states(&report), report.is_done()), (vec![("a", Done), ("c", Untainted)], true));
}

#[test]
fn nothing_is_done_while_the_controller_is_behind() {
    let node = |name: &str, version| Node {
        name: name.into(),
        version: ResourceVersion(version),
        taints: vec![taint("k")],
        ..Node::default()
    };
    for (present, done) in [(node("a", 10), true), (node("a", 11), false), (node("new", 11), false)]
    {
        let mut report = report(&[("a", NodeState::Done)], &[]);
        report.check_against(&[present]);
        assert_eq!(report.is_done(), done);
    }
    let mut unaware = report(&[("a", NodeState::Untainted)], &[]);
    unaware.check_taints(&[node("a", 1)]);
    assert!(!unaware.is_done());
    let mut blind = report(&[], &[]);
    blind.overview.in_sync = false;
    assert!(!blind.is_done());
    blind.keep_nodes(&["a".into()].into());
    assert_eq!(states(&blind), [("a", NodeState::CatchingUp)]);
}
