//! Comparisons in virtual time, with a built-in controller that does as it is told.

use serde_json::json;
use testbed::objects::tolerating;

use super::*;
use crate::{
    engine::{PodList, WatchKind, tests::sim::settings},
    fixtures::{decode_pod, taint},
    model::{Budget, Labels, Node, ResourceVersion, Timestamp},
};

struct Bench {
    comparison: Comparison,
    pods: BTreeMap<String, Pod>,
    millis: u64,
    version: u64,
}

impl Bench {
    fn new(keep: Keep) -> Self {
        let comparison = Comparison::new(settings(), Duration::from_secs(2), keep, 1);
        let mut bench = Self { comparison, pods: BTreeMap::new(), millis: 0, version: 1 };
        bench.comparison.handle_budget(BudgetInput::Listed(Vec::new()), Moment::START);
        bench.send(Input::NodesListed { nodes: Vec::new(), after_outage: false });
        bench.wait(0.1);
        bench
    }

    fn now(&self) -> Now {
        let time = Duration::from_millis(self.millis);
        Now { moment: Moment::START + time, wall: Timestamp::UNIX_EPOCH + time }
    }

    fn send(&mut self, input: Input) {
        self.comparison.handle(input, self.now());
        self.comparison.advance(self.now());
    }

    /// Lets time pass. Lists are answered here, so they come after whatever went before.
    fn wait(&mut self, seconds: f64) {
        for _ in 0..Duration::from_secs_f64(seconds).as_millis() / 100 {
            // The search for detached pods comes last, and is left unanswered.
            while let Some(Call::ListPods(call)) = self.comparison.poll_list(self.now().moment) {
                let list = PodList {
                    version: ResourceVersion(self.version),
                    pods: self.pods.values().cloned().collect(),
                };
                self.comparison.finish(Reply::ListPods(call, Ok(list)), self.now());
            }
            self.send(Input::Connected(WatchKind::Nodes));
            self.send(Input::Connected(WatchKind::Pods));
            self.millis += 100;
        }
    }

    fn taint(&mut self) {
        let (name, uid, version) = ("n".into(), "n".into(), ResourceVersion(1));
        self.send(Input::NodeChanged(Node {
            name,
            uid,
            version,
            taints: vec![taint("k")],
            no_schedule: Vec::new(),
            taints_written: None,
            hold: None,
            labels: Labels::default(),
        }));
    }

    fn add(&mut self, name: &str, seconds: Option<i64>) {
        let pod = json!({
            "metadata": {"namespace": "d", "name": name, "uid": name, "resourceVersion": "1"},
            "spec": {"nodeName": "n", "tolerations": tolerating("k", seconds)},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        self.pods.insert(name.into(), decode_pod(&pod).unwrap());
        self.write(name, PodEvent::Changed, |_| {});
    }

    fn write(&mut self, name: &str, event: fn(Pod) -> PodEvent, change: impl FnOnce(&mut Pod)) {
        self.version += 1;
        let pod = self.pods.get_mut(name).unwrap();
        pod.version = ResourceVersion(self.version);
        change(pod);
        let event = event(pod.clone());
        self.send(Input::Pod(event));
    }

    fn built_in_deletes(&mut self, name: &str) {
        let mark = Some(self.now().wall);
        self.write(name, PodEvent::Changed, |pod| {
            (pod.built_in_removal, pod.terminating) = (mark, true);
        });
    }

    fn vanish(&mut self, name: &str) {
        self.write(name, PodEvent::Deleted, |_| {});
        self.pods.remove(name);
    }

    fn budget_allows(&mut self, allowed: u32) {
        let (namespace, name, selector) =
            ("d".into(), "guard".into(), Some(crate::model::Selector::default()));
        let budget = Budget {
            healthy: 0,
            namespace,
            name,
            selector,
            allowed,
            lacking: 0,
            can_be_met: true,
            lets_unready_go: false,
        };
        self.comparison.handle_budget(BudgetInput::Changed(budget), self.now().moment);
    }

    /// `name: Verdict` or `name: Verdict (cause)`, in the report's order.
    fn verdicts(&self) -> Vec<String> {
        let line = |it: Finding| {
            let cause = it.cause.map(|cause| format!(" ({cause})")).unwrap_or_default();
            format!("{}: {:?}{cause}", it.name, it.verdict)
        };
        self.comparison.report(self.now()).pods.into_iter().map(line).collect()
    }
}

#[test]
fn the_tolerance_parts_the_three_verdicts() {
    let mut bench = Bench::new(Keep::All);
    let names = ["a", "b", "c", "d"];
    for name in names {
        bench.add(name, Some(10));
    }
    bench.add("never", Some(10));
    bench.add("counting", Some(600));
    bench.taint();
    for (name, wait) in names.into_iter().zip([7.8, 0.4, 3.6, 5.0]) {
        bench.wait(wait);
        bench.built_in_deletes(name);
    }
    assert_eq!(
        bench.verdicts(),
        ["a: BuiltinEarlier", "d: BuiltinLater", "never: BuiltinLater", "b: Agree", "c: Agree"]
    );
    let report = bench.comparison.report(bench.now());
    assert_eq!(
        (report.pods[1].builtin_at.is_some(), report.pods[2].builtin_at, report.summary.pending),
        (true, None, 1)
    );
}

#[test]
fn the_built_in_is_recognised_when_it_gets_there_first() {
    let mut bench = Bench::new(Keep::All);
    for name in ["before-the-list", "before-the-taint", "gone"] {
        bench.add(name, Some(0));
    }
    bench.built_in_deletes("before-the-taint");
    bench.taint();
    bench.built_in_deletes("before-the-list");
    bench.built_in_deletes("gone");
    bench.vanish("gone");
    bench.wait(5.0);
    bench.vanish("before-the-list");
    bench.wait(5.0);
    assert_eq!(
        bench.verdicts(),
        ["before-the-taint: Agree", "before-the-list: Agree", "gone: Agree"]
    );
}

#[test]
fn what_cannot_be_told_is_undecided() {
    let mut bench = Bench::new(Keep::All);
    bench.add("drained", Some(60));
    bench.add("just-now", Some(5));
    bench.add("bystander", None);
    bench.taint();
    bench.wait(1.0);
    bench.vanish("drained");
    bench.vanish("bystander");
    bench.wait(5.0);
    let want = [
        "drained: Undecided (someone else removed it first)",
        "just-now: Undecided (the comparison ended too soon to tell)",
    ];
    assert_eq!(bench.verdicts(), want);
}

#[test]
fn a_gap_in_the_watches_is_not_blamed_on_either_side() {
    let mut bench = Bench::new(Keep::All);
    bench.add("p", Some(5));
    bench.taint();
    bench.wait(1.0);
    bench.send(Input::Lost(WatchKind::Pods));
    bench.millis += 60_000;
    bench.wait(5.0);
    assert_eq!(bench.verdicts(), ["p: Undecided (the watches were down at the time)"]);
}

#[test]
fn a_budget_is_counted_down_from_what_it_allowed_before_the_built_in_spent_it() {
    let mut bench = Bench::new(Keep::All);
    bench.budget_allows(1);
    bench.add("a", Some(0));
    bench.add("b", Some(0));
    bench.wait(10.0);
    bench.taint();
    bench.built_in_deletes("a");
    bench.built_in_deletes("b");
    bench.budget_allows(0);
    bench.wait(10.0);
    assert_eq!(
        bench.verdicts(),
        [
            "b: BuiltinEarlier (PodDisruptionBudget guard would have held it, only until its other pods are Ready)",
            "a: Agree"
        ]
    );
    assert_eq!(bench.comparison.report(bench.now()).summary.pending, 0);
}

#[test]
fn a_long_run_keeps_the_totals_and_only_the_latest_differences() {
    let mut bench = Bench::new(Keep::Differences(2));
    bench.taint();
    for index in 0..10 {
        let name = format!("p{index}");
        bench.wait(0.1);
        bench.add(&name, Some(0).filter(|_| index % 2 == 0));
        bench.built_in_deletes(&name);
    }
    bench.wait(5.0);
    assert_eq!(bench.verdicts(), ["p7: BuiltinEarlier", "p9: BuiltinEarlier"]);
    assert_eq!(
        bench.comparison.totals(),
        Totals { agree: 5, builtin_earlier: 5, ..Totals::default() }
    );
}

#[test]
fn the_view_is_out_of_sync_while_the_budget_watch_is_down() {
    let mut bench = Bench::new(Keep::All);
    for (input, in_sync) in [(BudgetInput::Lost, false), (BudgetInput::Connected, true)] {
        bench.comparison.handle_budget(input, bench.now().moment);
        assert_eq!(bench.comparison.status(bench.now().moment).in_sync, in_sync);
    }
}
