//! Decodes the pods of a snapshot. What they have in common is kept once, so a snapshot takes far less
//! memory than its text.

use std::{collections::HashMap, sync::Arc};

use serde::Deserialize;
use serde_json::Value;

use super::owners;
use crate::{
    forecast::{
        admission::AdmissionRules,
        input::fields::{Metadata, annotation, field, part},
        owner::Owner,
        pod_spec::{PodSpec, resize::ResizeStatus},
        scheduler::{ClaimUse, NodeRules, PodInfo, PodRequirements},
        snapshot::PodRecord,
    },
    k8s::decode::{self, ApiPodStatus},
    model::{HASH_LABEL, Labels, Pod, Pool},
};

#[derive(Default)]
pub struct Pods {
    /// Replicas come one after another, and their spec is decoded once.
    last: Option<(SpecInputs, DecodedSpec)>,
    names: Pool<str>,
    labels: Pool<Labels>,
    node_rules: Pool<NodeRules>,
    requirements: Pool<PodRequirements>,
    claims: Pool<[ClaimUse]>,
    owners: Pool<Owner>,
    /// What admission would look at in a pod with these requirements.
    specs: HashMap<Arc<PodRequirements>, PodSpec>,
}

pub struct DecodedPod {
    pub record: PodRecord,
    pub is_bound: bool,
    /// `None` if it is that of the pod before, as are the owner and the labels.
    pub spec: Option<PodSpec>,
}

/// All that a pod's [`DecodedSpec`] follow from.
#[derive(PartialEq)]
struct SpecInputs {
    namespace: Arc<str>,
    labels: Arc<Labels>,
    owner: Option<Arc<Owner>>,
    /// Without the node.
    spec: Value,
    status: ResizeStatus,
}

struct DecodedSpec {
    template: PodInfo,
    held: Arc<PodRequirements>,
    grace_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeBinding {
    node_name: String,
}

/// Whether a pod gets the fields that only replacing it first depends on.
#[derive(Clone, Copy, PartialEq)]
pub enum ReplaceFirstFields {
    Read,
    Skip,
}

impl Pods {
    pub fn decode(
        &mut self,
        metadata: &Metadata,
        object: &mut Value,
        replace_first: ReplaceFirstFields,
    ) -> Result<DecodedPod, String> {
        let NodeBinding { node_name } = field(object, "spec")?;
        let (status, room): (ApiPodStatus, ResizeStatus) =
            (field(object, "status")?, field(object, "status")?);
        let is_bound = !node_name.is_empty();
        let node = if is_bound { &node_name } else { &room.nominated_node_name };
        let mut pod = Pod::new(
            metadata.namespace_or("default").into(),
            metadata.name()?.to_owned(),
            node.as_str().into(),
        );
        self.names.share(&mut pod.namespace);
        self.names.share(&mut pod.node);
        let records: decode::ApiMetadata = field(object, "metadata")?;
        let owner = owners::owner_of(records.owner_references()).map(|it| self.owners.keep(it));
        let labels = self.labels.keep(metadata.labels());
        records.describe(&mut pod, &status);
        records.describe_ownership(&mut pod, labels.get(HASH_LABEL));
        pod.workload.iter_mut().for_each(|it| self.names.share(it));
        if replace_first == ReplaceFirstFields::Skip {
            (pod.replica_set, pod.detachment, pod.replace_timed_out) = (None, None, None);
        }
        object["spec"].as_object_mut().map(|it| it.remove("nodeName"));
        let inputs = SpecInputs {
            namespace: pod.namespace.clone(),
            labels: labels.clone(),
            owner: owner.clone(),
            spec: object["spec"].take(),
            status: room,
        };
        let (decoded, spec) = match self.last.take() {
            Some((last, decoded)) if last == inputs => (decoded, None),
            _ => {
                let mut spec: PodSpec = part(&inputs.spec, "spec")?;
                inputs.status.undo_refused_resize(&mut spec);
                (self.decode_spec(&inputs, &spec), Some(spec))
            }
        };
        let template = decoded.template.clone();
        pod.tolerations = template.requirements.node_rules.tolerations.clone();
        pod.pdb_inputs = Some(status.pdb_inputs(labels.clone()).into());
        (pod.labels, pod.has_volume_claim) = (Some(labels), !template.claims.is_empty());
        pod.set_grace(decoded.grace_seconds);
        let mut claims: Arc<[ClaimUse]> =
            template.claims.iter().map(|it| it.of_existing_pod(&pod.name)).collect();
        self.claims.share(&mut claims);
        let failures = annotation(object, "batch.kubernetes.io/job-index-failure-count");
        let record = PodRecord {
            present: PodInfo { requirements: decoded.held.clone(), claims, ..template.clone() },
            template,
            finished: status.is_finished(),
            index_failures: failures.and_then(|it| it.parse().ok()).unwrap_or(0),
            owner,
            pod,
        };
        self.last = Some((inputs, decoded));
        Ok(DecodedPod { record, is_bound, spec })
    }

    /// Puts each pod that may serve as its owner's template through admission. Equal pods go through once.
    pub fn admit<'a>(
        self,
        templates: impl Iterator<Item = &'a mut PodInfo>,
        rules: &AdmissionRules,
    ) {
        let mut admitted = HashMap::new();
        for PodInfo { namespace, requirements, .. } in templates {
            let admit = || rules.admit_again(namespace, &self.specs[requirements], requirements);
            let key = (namespace.clone(), requirements.clone());
            *requirements = admitted.entry(key).or_insert_with(admit).clone();
        }
    }

    fn decode_spec(&mut self, inputs: &SpecInputs, spec: &PodSpec) -> DecodedSpec {
        let SpecInputs { namespace, labels, owner, status, .. } = inputs;
        let is_spread_by_default = owner.as_ref().is_some_and(|it| it.kind.is_spread_by_default());
        let (mut requirements, mut claims) =
            (spec.requirements(namespace, labels, is_spread_by_default), spec.claims(&[]));
        self.node_rules.share(&mut requirements.node_rules);
        self.claims.share(&mut claims);
        let (requests, non_zero) = spec.requests(|it| status.held_by(it));
        let held =
            self.requirements.keep(PodRequirements { requests, non_zero, ..requirements.clone() });
        let template = PodInfo {
            namespace: namespace.clone(),
            labels: labels.clone(),
            requirements: self.requirements.keep(requirements),
            claims,
        };
        self.specs.entry(template.requirements.clone()).or_insert_with(|| spec.for_admission());
        DecodedSpec { template, held, grace_seconds: spec.termination_grace_period_seconds }
    }
}
