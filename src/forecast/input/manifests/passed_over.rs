//! What is worth saying about manifests that make no pod here, or that no cluster would take.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::model::text::counted;

/// Extensions whose groups end like Kubernetes' own, and whose objects can run pods.
const EXTENSIONS: [&str; 1] = ["gateway.networking.k8s.io"];

/// Kubernetes 1.32 serves no kind at these.
const REMOVED_VERSIONS: [&str; 20] = [
    "apiextensions.k8s.io/v1beta1",
    "apiregistration.k8s.io/v1beta1",
    "apps/v1beta1",
    "apps/v1beta2",
    "autoscaling/v2beta1",
    "autoscaling/v2beta2",
    "batch/v1beta1",
    "batch/v2alpha1",
    "discovery.k8s.io/v1beta1",
    "events.k8s.io/v1beta1",
    "extensions/v1beta1",
    "flowcontrol.apiserver.k8s.io/v1beta1",
    "flowcontrol.apiserver.k8s.io/v1beta2",
    "flowcontrol.apiserver.k8s.io/v1beta3",
    "node.k8s.io/v1beta1",
    "policy/v1beta1",
    "rbac.authorization.k8s.io/v1alpha1",
    "rbac.authorization.k8s.io/v1beta1",
    "scheduling.k8s.io/v1beta1",
    "settings.k8s.io/v1alpha1",
];

/// These have left `v1beta1`, which their groups still serve for other kinds.
const KINDS_REMOVED_FROM_BETA: [&str; 10] = [
    "CSIDriver",
    "CSINode",
    "CSIStorageCapacity",
    "CertificateSigningRequest",
    "Ingress",
    "IngressClass",
    "Lease",
    "MutatingWebhookConfiguration",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

#[derive(Default)]
pub struct PassedOver {
    /// How many objects there are of each custom kind, by that and its version.
    custom: BTreeMap<(String, String), usize>,
    removed: BTreeSet<(String, String)>,
    /// What is wrong with each object that only refines a forecast, and cannot be read.
    faults: Vec<String>,
}

/// Whether an extension defines the object's kind.
pub fn is_custom(object: &Value) -> bool {
    let group = version_of(object).split_once('/').map_or("", |it| it.0);
    group.contains('.') && !group.ends_with(".k8s.io") || EXTENSIONS.contains(&group)
}

fn version_of(object: &Value) -> &str {
    object["apiVersion"].as_str().unwrap_or_default()
}

impl PassedOver {
    pub fn check_version(&mut self, kind: &str, object: &Value) {
        let version = version_of(object);
        let has_left_beta =
            version.ends_with(".k8s.io/v1beta1") && KINDS_REMOVED_FROM_BETA.contains(&kind);
        if has_left_beta || REMOVED_VERSIONS.contains(&version) {
            self.removed.insert((kind.to_owned(), version.to_owned()));
        }
    }

    pub fn add_custom(&mut self, kind: &str, object: &Value) {
        *self.custom.entry((kind.to_owned(), version_of(object).to_owned())).or_default() += 1;
    }

    pub fn add_fault(&mut self, fault: String) {
        self.faults.push(fault);
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let removed = self.removed.iter().map(|(kind, version)| {
            format!("{kind} has been removed from {version}, so the API server would refuse it")
        });
        let custom = self.custom.iter().map(|((kind, version), &count)| {
            format!("passed over {} of the kind {kind} ({version}); any pods that it runs are not counted", counted(count, "object"))
        });
        removed.chain(custom).chain(self.faults.iter().map(|it| format!("passed over {it}")))
    }
}
