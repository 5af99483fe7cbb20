//! The kinds that a forecast lists.

use crate::k8s::Collection;

pub const PODS: Collection = Collection::core("Pod", "pods");
pub const NAMESPACES: Collection = Collection::core("Namespace", "namespaces");
pub const BUDGETS: Collection =
    Collection::of("/apis/policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

/// What every forecast reads.
pub const CLUSTER: [Collection; 3] = [NAMESPACES, Collection::NODES, PODS];

/// What a forecast reads if it has a use for them. Owners come before the claims that they mount.
pub const FURTHER: [Collection; 16] = [
    Collection::of("/apis/apps/v1", "ReplicaSet", "replicasets"),
    Collection::of("/apis/apps/v1", "Deployment", "deployments"),
    Collection::of("/apis/apps/v1", "StatefulSet", "statefulsets"),
    Collection::of("/apis/apps/v1", "DaemonSet", "daemonsets"),
    Collection::of("/apis/batch/v1", "Job", "jobs"),
    Collection::core("ReplicationController", "replicationcontrollers"),
    Collection::core("Service", "services"),
    Collection::core("PersistentVolumeClaim", "persistentvolumeclaims"),
    Collection::core("PersistentVolume", "persistentvolumes"),
    Collection::of("/apis/storage.k8s.io/v1", "StorageClass", "storageclasses"),
    Collection::of("/apis/storage.k8s.io/v1", "CSINode", "csinodes"),
    Collection::of("/apis/storage.k8s.io/v1", "CSIDriver", "csidrivers"),
    Collection::core("LimitRange", "limitranges"),
    Collection::core("ResourceQuota", "resourcequotas"),
    Collection::of("/apis/scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    Collection::of("/apis/resource.k8s.io/v1", "DeviceClass", "deviceclasses"),
];
