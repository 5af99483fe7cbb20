//! Random policies, and what they say about a pod, worked out with no code of the engine's.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use super::{
    server::{KEYS, NodeFacts, Server},
    tenants::NAMESPACES,
    workloads::{DRAIN, NO_WAIT, SPOT},
};
use crate::{
    model::{Detachment, HASH_LABEL, Labels, OptOut, Pod, Selector, UNSCHEDULABLE},
    policy::{Match, Pattern, Policy, Rule, Value},
};

/// A pod with this digest, or a multiple of it, has opted out.
pub const OPTED_OUT: u64 = 5;

pub const SPACING: Duration = Duration::from_secs(10);
pub const REPLACE_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Default)]
pub struct Draft {
    taint: Option<&'static str>,
    namespace: Option<&'static str>,
    /// Whether the namespace, the node and the pod must have the label.
    labelled: [bool; 3],
    volume_claims: Option<bool>,
    pub values: Vec<Value>,
}

/// The rules, and the namespaces that have the label.
#[derive(Clone, Default)]
pub struct Regime {
    pub rules: Vec<Draft>,
    pub labelled: BTreeSet<&'static str>,
    /// These come before `rules`.
    pub replacing_rules: Vec<Draft>,
}

pub fn labels(labelled: bool) -> Labels {
    [("other", "x"), ("label", "on")][..=usize::from(labelled)].iter().copied().collect()
}

/// All that rules and budgets look at in a pod follows from its digest.
pub fn dress(pod: &mut Pod, digest: u64) {
    pod.pdb_digest = digest;
    let own = pod.replica_set.as_ref().and_then(|it| Some(it.name.rsplit_once('-')?.1));
    let hash = own.filter(|_| pod.detachment.is_none()).unwrap_or(Detachment::MARKER);
    let label = digest.is_multiple_of(2).then_some(("label", "on"));
    let all = [("other", "x"), (HASH_LABEL, hash)].into_iter().chain(label);
    pod.labels = Some(Arc::new(all.collect()));
    pod.opt_out = digest.is_multiple_of(OPTED_OUT).then_some(OptOut::DoNotDisrupt);
}

impl Draft {
    pub fn for_all(values: &[Value]) -> Self {
        Self { values: values.to_vec(), ..Self::default() }
    }

    fn random(rng: &mut fastrand::Rng) -> Self {
        let mut seconds = |choices: &[u64]| Duration::from_secs(*rng.choice(choices).unwrap());
        let mut values = vec![
            Value::Settle(seconds(&[0, 1, 3])),
            Value::PdbTimeout(Some(seconds(&[1, 6, 25]))),
            Value::DefaultToleration(seconds(&[0, 1, 4])),
            Value::NodeDeadline(Some(seconds(&[0, 2, 4])).filter(|it| !it.is_zero())),
            Value::DeleteSpacing(SPACING),
            Value::HonorOptOuts(rng.u8(0..4) > 0),
            Value::Ignore(rng.bool()),
        ];
        values.retain(|_| rng.bool());
        Self {
            taint: KEYS.get(rng.usize(0..8)).copied(),
            namespace: NAMESPACES.get(rng.usize(0..12)).copied(),
            labelled: [(); 3].map(|()| rng.u8(0..5) == 0),
            volume_claims: (rng.u8(0..5) == 0).then(|| rng.bool()),
            values,
        }
    }

    fn rule(&self) -> Rule {
        let exactly = |text: &str| vec![Pattern::Exact(text.into())];
        let [namespace_selector, node_selector, pod_selector] =
            self.labelled.map(|it| Selector::of(it.then_some(("label", "on"))));
        let r#match = Match {
            taints: self.taint.map(exactly),
            namespaces: self.namespace.map(exactly),
            namespace_selector,
            node_selector,
            pod_selector,
            volume_claims: self.volume_claims,
            owner_kinds: None,
        };
        Rule { name: "rule".into(), r#match, values: self.values.clone() }
    }
}

impl Server {
    /// Puts the rules of replacing first in force, with that turned on or off.
    pub fn set_replacing(&mut self, on: bool) {
        let under = |taint, value| Draft { taint: Some(taint), ..Draft::for_all(&[value]) };
        self.regime.replacing_rules = vec![
            under(UNSCHEDULABLE, Value::UnblockDrain(on)),
            under(DRAIN, Value::Drain(true)),
            under(SPOT, Value::NodeDeadline(Some(Duration::from_secs(35)))),
            under(NO_WAIT, Value::ReplaceFirst(false)),
            Draft::for_all(&[
                Value::ReplaceFirst(on),
                Value::ReplaceTimeout(Some(REPLACE_TIMEOUT)),
            ]),
        ];
        *self.reloads.get_or_insert(0) += 1;
    }

    pub fn set_regime(&mut self, regime: Regime) {
        self.regime = regime;
        *self.reloads.get_or_insert(0) += 1;
    }
}

impl Regime {
    pub fn replaces(&self) -> bool {
        self.drafts().any(|it| it.values.contains(&Value::ReplaceFirst(true)))
    }

    pub fn redraft(&mut self, rng: &mut fastrand::Rng) {
        self.rules = (0..rng.usize(0..5)).map(|_| Draft::random(rng)).collect();
        // By chance alone, few histories would have two deletes at one budget's time-out.
        if rng.u8(0..4) == 0 {
            self.space_deletes();
        }
    }

    pub fn space_deletes(&mut self) {
        let values = [Value::PdbTimeout(Some(SPACING / 10)), Value::DeleteSpacing(SPACING)];
        self.rules.push(Draft::for_all(&values));
    }

    fn drafts(&self) -> impl Iterator<Item = &Draft> {
        self.replacing_rules.iter().chain(&self.rules)
    }

    /// Whether any rule reads the labels of namespaces, of nodes and of pods.
    pub fn labels_read(&self) -> [bool; 3] {
        [0, 1, 2].map(|kind| self.rules.iter().any(|it| it.labelled[kind]))
    }

    /// The policy, with only the settings that are `kept`.
    pub fn policy(&self, kept: fn(&Value) -> bool) -> Arc<Policy> {
        let mut rules: Vec<_> = self.drafts().map(Draft::rule).collect();
        for rule in &mut rules {
            rule.values.retain(kept);
        }
        Arc::new(Policy::new(rules))
    }

    /// The first value that `pick` takes, of the rules that match.
    pub fn first<T>(
        &self,
        pod: &Pod,
        node: &NodeFacts,
        key: &str,
        pick: fn(Value) -> Option<T>,
    ) -> Option<T> {
        self.matching(pod, node, key).flat_map(|it| &it.values).find_map(|it| pick(*it))
    }

    /// Whether the rule that gives the pod its `deadline` under this taint has `taints`.
    pub fn deadline_names_taint(&self, pod: &Pod, node: &NodeFacts, key: &str) -> bool {
        let sets_it = |it: &&Draft| it.values.iter().any(|it| matches!(it, Value::NodeDeadline(_)));
        self.matching(pod, node, key).find(sets_it).is_some_and(|it| it.taint.is_some())
    }

    fn matching(&self, pod: &Pod, node: &NodeFacts, key: &str) -> impl Iterator<Item = &Draft> {
        let has = [
            self.labelled.contains(&*pod.namespace),
            node.labelled,
            pod.pdb_digest.is_multiple_of(2),
        ];
        self.drafts().filter(move |rule| {
            rule.taint.is_none_or(|it| it == key)
                && rule.namespace.is_none_or(|it| *it == *pod.namespace)
                && rule.labelled.iter().zip(has).all(|(needed, has)| has || !needed)
                && rule.volume_claims.is_none_or(|it| it == pod.has_volume_claim)
        })
    }
}
