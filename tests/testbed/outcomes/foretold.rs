//! Compares the plan for one cluster with what then happened there.

use std::{collections::BTreeSet, process::Output};

use serde_json::{Value, json};

use super::{
    machines::text,
    random::{Loss, Scenario},
};
use crate::objects::condition;

/// What `plan --check` said.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub pods: Vec<Value>,
    pub check_passed: bool,
}

/// That, beside the cluster's pods at the time.
pub struct Foretold<'a> {
    pub scenario: &'a Scenario,
    pub answer: Answer,
    before: Vec<&'a Value>,
}

/// How it ended. The pods and the Events are those of all the clusters.
pub struct Happened<'a> {
    pub pods: &'a [Value],
    pub events: &'a [Value],
    pub drain: Option<Output>,
}

/// One workload's pods on the victim.
struct Counts {
    /// By the plan.
    to_leave: usize,
    fits: usize,
    unknown: usize,
    /// In fact.
    left: usize,
    back: usize,
}

impl Scenario {
    fn own<'a>(&self, objects: &'a [Value]) -> impl Iterator<Item = &'a Value> {
        objects.iter().filter(|it| it["metadata"]["namespace"] == *self.name)
    }
}

impl<'a> Foretold<'a> {
    pub fn new(scenario: &'a Scenario, answer: Answer, pods: &'a [Value]) -> Self {
        Self { scenario, answer, before: scenario.own(pods).collect() }
    }

    /// For each pod, the kind of its owner and what was foretold.
    pub fn fates(&self) -> impl Iterator<Item = String> {
        self.answer.pods.iter().map(|it| format!("{}: {}", kind(self.pod_of(it)), fate(it)))
    }

    /// Whether the plan itself does not know if all will be well.
    pub fn is_open(&self) -> bool {
        self.answer.pods.iter().any(|it| fate(it) == "Unknown" || is_put_back(it))
    }

    pub fn misses(&self, pods: &[Value]) -> Vec<String> {
        // Which of a workload's pods a drain's budget lets go is not foretold, only how many.
        let by_name = self.answer.pods.iter().filter(|_| self.scenario.loss != Loss::Drained);
        let moved = by_name.filter(|it| is_to_leave(it) != self.has_left(self.pod_of(it), pods));
        let moved = moved
            .map(|it| format!("{}: it left or stayed against the plan: {it}", self.scenario.name));
        let on_victim = self.on_victim().count();
        let missing = (on_victim != self.answer.pods.len()).then(|| {
            format!("{}: the plan is not of the node's {on_victim} pods", self.scenario.name)
        });
        let is_wrong = |it: &Counts| it.back < it.fits || it.left != it.to_leave && it.unknown == 0;
        moved.chain(missing).chain(self.workloads_that(pods, is_wrong)).collect()
    }

    pub fn false_alarms(&self, pods: &[Value]) -> Vec<String> {
        self.workloads_that(pods, |it| it.back > it.fits + it.unknown)
    }

    /// What went wrong, of the things that `--check` is for. It does not look at the plan.
    pub fn trouble(&self, happened: &Happened) -> Option<String> {
        if let Some(drain) = happened.drain.as_ref().filter(|it| !it.status.success()) {
            return Some(format!("the drain failed: {}", String::from_utf8_lossy(&drain.stdout)));
        }
        let events: Vec<_> = self.scenario.own(happened.events).collect();
        if events.iter().any(|it| text(&it["message"]).contains("for longer than")) {
            return Some("a pod was deleted at its time-out".to_owned());
        }
        let left: Vec<_> = self.on_victim().filter(|it| self.has_left(it, happened.pods)).collect();
        let has_waited = |pod: &Value| {
            let mut own = events.iter().filter(|it| it["involvedObject"]["uid"] == *uid(pod));
            kind(pod) != "DaemonSet"
                && own.any(|it| {
                    matches!(text(&it["reason"]), "TaintEvictionScheduled" | "TaintEvictionHeld")
                })
        };
        let may_need = |agent: &Value| {
            let mut others = self.on_victim().filter(|it| uid(it) != uid(agent));
            others.any(|it| it["spec"]["volumes"].is_array() || has_waited(it))
        };
        if left.iter().any(|it| kind(it) == "DaemonSet" && may_need(it)) {
            return Some("an agent left before a pod that may need it".to_owned());
        }
        let short = left.iter().filter(|it| self.is_due_back(it)).map(|it| app(it)).find(|name| {
            let Counts { left, back, .. } = self.counts(name, happened.pods);
            back < left
        });
        short.map(|name| format!("{name} did not come back"))
    }

    /// `--check` passes the pods that nothing is to make again, or not while their node is unreachable.
    fn is_due_back(&self, pod: &Value) -> bool {
        let is_own = |it: &&Value| it["kind"] == "Job" && it["metadata"]["name"] == app(pod);
        let job = self.scenario.objects.iter().find(is_own).map_or(&Value::Null, |it| &it["spec"]);
        let waits_for_its_end = kind(pod) == "StatefulSet"
            || job.get("podReplacementPolicy").or(job.get("podFailurePolicy")).is_some();
        !(matches!(kind(pod), "no owner" | "DaemonSet")
            || self.scenario.loss == Loss::Dies && waits_for_its_end)
    }

    fn workloads_that(&self, pods: &[Value], is_wrong: fn(&Counts) -> bool) -> Vec<String> {
        let apps: BTreeSet<&str> = self.on_victim().map(app).collect();
        let describe = |name: &str| {
            let before = whereabouts(self.before.iter().copied(), name);
            let after = whereabouts(self.scenario.own(pods), name);
            let entries = json!(self.entries_of(name).collect::<Vec<_>>());
            format!("{}: {name} went from {before:?} to {after:?}: {entries}", self.scenario.name)
        };
        apps.into_iter().filter(|it| is_wrong(&self.counts(it, pods))).map(describe).collect()
    }

    fn counts(&self, name: &str, pods: &[Value]) -> Counts {
        let planned = |is_counted: fn(&Value) -> bool| {
            self.entries_of(name).filter(|it| is_counted(it)).count()
        };
        // A pod that was pending and gets its turn is no replacement.
        let is_new = |pod: &Value| !self.before.iter().any(|it| uid(it) == uid(pod));
        Counts {
            to_leave: planned(is_to_leave),
            fits: planned(|it| fate(it) == "Fits"),
            unknown: planned(|it| fate(it) == "Unknown" || is_put_back(it)),
            left: self.on_victim().filter(|it| app(it) == name && self.has_left(it, pods)).count(),
            back: self
                .scenario
                .own(pods)
                .filter(|it| app(it) == name && is_ready(it) && is_new(it))
                .count(),
        }
    }

    fn has_left(&self, old: &Value, pods: &[Value]) -> bool {
        let mut own = self.scenario.own(pods);
        !own.any(|it| uid(it) == uid(old) && it["metadata"].get("deletionTimestamp").is_none())
    }

    fn on_victim(&self) -> impl Iterator<Item = &Value> {
        self.before.iter().copied().filter(|it| it["spec"]["nodeName"] == self.scenario.victim)
    }

    fn entries_of(&self, name: &str) -> impl Iterator<Item = &Value> {
        self.answer.pods.iter().filter(move |it| app(self.pod_of(it)) == name)
    }

    fn pod_of(&self, entry: &Value) -> &Value {
        let mut pods = self.before.iter();
        pods.find(|it| it["metadata"]["name"] == entry["name"]).expect("a pod that was there")
    }
}

fn whereabouts<'a>(pods: impl Iterator<Item = &'a Value>, name: &str) -> Vec<String> {
    let describe = |pod: &Value| {
        let (name, node) = (text(&pod["metadata"]["name"]), text(&pod["spec"]["nodeName"]));
        let refusal = text(&condition(pod, "PodScheduled")["message"]);
        format!("{name} {node}{refusal} {}", if is_ready(pod) { "Ready" } else { "unready" })
    };
    pods.filter(|it| app(it) == name).map(describe).collect()
}

fn is_to_leave(entry: &Value) -> bool {
    !(entry["afterSeconds"].is_null() || entry["blocked"] == true || entry["hold"] == "Indefinite")
}

/// It is refused with its replacement Ready. Its `ReplicaSet` then gets it back, and deletes a pod of its own choice.
fn is_put_back(entry: &Value) -> bool {
    entry["replaceFirst"]["outcome"] == "Replaced" && !is_to_leave(entry)
}

fn fate(entry: &Value) -> &str {
    let replacement = &entry["replacement"];
    match replacement["problem"].as_str().or(replacement["verdict"].as_str()) {
        Some(_) if !is_to_leave(entry) => "blocks the drain",
        _ if entry["removedBy"].is_string() => text(&entry["removedBy"]),
        fate => fate.unwrap_or("stays"),
    }
}

fn kind(pod: &Value) -> &str {
    pod["metadata"]["ownerReferences"][0]["kind"].as_str().unwrap_or("no owner")
}

fn uid(pod: &Value) -> &Value {
    &pod["metadata"]["uid"]
}

fn app(pod: &Value) -> &str {
    text(&pod["metadata"]["labels"]["app"])
}

fn is_ready(pod: &Value) -> bool {
    condition(pod, "Ready")["status"] == "True"
        && pod["metadata"].get("deletionTimestamp").is_none()
}
