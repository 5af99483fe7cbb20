//! The policy in force, the labels that it reads, and the settings that follow for each pod.

use std::{collections::HashMap, sync::Arc};

use super::{Countdowns, FollowedPod, Update, namespaces::Namespaces, tainted_node::TaintedNode};
use crate::{
    engine::{Failure, NamespaceEvent, Settings, Shift},
    model::{Effect, Labels, Moment, Pod, Pool, Taint, Uid, tolerations},
    policy::{KnownLabels, PodSettings, Policy, Setting, Subject},
};

pub struct PolicyResolver {
    pub policy: Arc<Policy>,
    pub flags: Arc<PodSettings>,
    pub namespaces: Namespaces,
    /// A scope selects pods by labels that no rule need read.
    pub keeps_all_labels: bool,
    pod_settings: Pool<PodSettings>,
    pod_labels: Pool<Labels>,
}

impl PolicyResolver {
    pub fn new(settings: &Settings) -> Self {
        Self {
            policy: Arc::default(),
            flags: Arc::new(settings.pod_settings()),
            namespaces: Namespaces::default(),
            keeps_all_labels: false,
            pod_settings: Pool::default(),
            pod_labels: Pool::default(),
        }
    }

    /// Drops the pod's labels that no rule reads.
    pub fn trim(&mut self, pod: &mut Pod) {
        if self.keeps_all_labels {
            return;
        }
        let kept = pod.labels.take().map(|it| it.only(&self.policy.pod_keys));
        pod.labels = kept.filter(|it| !it.is_empty()).map(|it| self.pod_labels.keep(it));
    }

    pub fn pod_settings(
        &mut self,
        followed: &FollowedPod,
        node: &TaintedNode,
        taint: &Taint,
    ) -> Arc<PodSettings> {
        let pod = &*followed.pod;
        let namespace = self.namespaces.labels_of(&pod.namespace);
        let subject = Subject {
            pod,
            taint,
            pod_labels: KnownLabels::Some(pod.labels.as_deref(), &followed.label_keys),
            node_labels: KnownLabels::Some(Some(&node.node.labels), &node.label_keys),
            namespace_labels: namespace.map_or(KnownLabels::None, KnownLabels::All),
        };
        let Some(mut pod_settings) = self.policy.resolve(&subject, &self.flags) else {
            return self.flags.clone();
        };
        if pod_settings.undecided_by.is_some() {
            self.namespaces.want(&pod.namespace);
        }
        let limit = |pod_settings: &PodSettings| {
            tolerations::limit(&pod_settings.defaults.apply(&pod.tolerations), taint)
        };
        if pod_settings.source(Setting::DefaultToleration).is_some()
            && limit(&pod_settings) == limit(&self.flags)
        {
            pod_settings.forget_source(Setting::DefaultToleration);
        }
        if pod.opt_out.is_none() || taint.means_dead_node() {
            pod_settings.forget_source(Setting::HonorOptOuts);
        }
        if taint.effect == Effect::NoExecute {
            pod_settings.forget_source(Setting::Drain);
        }
        self.pod_settings.keep(pod_settings)
    }
}

impl Countdowns {
    pub fn policy(&self) -> &Policy {
        &self.resolver.policy
    }

    /// Judges every pod afresh. Running clocks are kept.
    pub fn policy_changed(&mut self, policy: Arc<Policy>, now: Moment) {
        if policy.reader_of_namespaces().is_none() {
            self.resolver.namespaces.forget_all();
        }
        if !policy.pod_keys.is_subset(&self.resolver.policy.pod_keys) {
            self.updates.push_back(Update::PodLabelsNeeded);
        }
        self.nodes.values_mut().for_each(|it| it.keep_labels(&policy.node_keys));
        self.resolver.policy = policy;
        self.judge_pods_in(|_| true, now);
    }

    pub fn namespaces_changed(&mut self, event: NamespaceEvent, now: Moment) {
        if self.policy().reader_of_namespaces().is_none() {
            return;
        }
        let known = &mut self.resolver.namespaces;
        match event {
            NamespaceEvent::Listed(all) => {
                let all: HashMap<_, _> = all.into_iter().collect();
                let old = known.listed(all.clone());
                // A namespace that is in neither has to be read.
                let is_unchanged =
                    |name: &str| all.get(name).is_some_and(|it| old.get(name) == Some(it));
                self.judge_pods_in(|name| !is_unchanged(name), now);
            }
            NamespaceEvent::Changed(name, labels) => {
                if known.set(name.clone(), labels) {
                    self.judge_pods_in(|it| *it == *name, now);
                }
            }
            // Its pods have gone before it, unless its finalizer was taken off by force.
            NamespaceEvent::Deleted(name) => {
                known.remove(&name);
                self.judge_pods_in(|it| *it == *name, now);
            }
        }
    }

    pub fn poll_namespace_read(&mut self) -> Option<Arc<str>> {
        self.resolver.namespaces.poll_read()
    }

    pub fn namespace_read(
        &mut self,
        name: &Arc<str>,
        result: Result<Option<Labels>, Failure>,
        now: Moment,
    ) {
        let known = &mut self.resolver.namespaces;
        let Ok(labels) = result else {
            return known.read_failed(name, now);
        };
        if known.read_ended(name, labels) {
            self.judge_pods_in(|it| *it == **name, now);
        }
    }

    fn judge_pods_in(&mut self, namespace: impl Fn(&str) -> bool, now: Moment) {
        let pods = self.pods.values().map(|it| &it.pod).filter(|it| namespace(&it.namespace));
        let mut uids: Vec<Uid> = pods.map(|it| it.uid.clone()).collect();
        uids.sort_unstable();
        for uid in &uids {
            self.judge_because(uid, now, now, Some(Shift::Policy));
        }
    }
}
