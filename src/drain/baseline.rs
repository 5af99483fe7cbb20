//! How many Ready pods a node's workloads had before it was drained.
//!
//! That is kept in an annotation on the Node until it is done. Without it, a second run would find the
//! node empty, and call it safe while a workload that the first had interrupted was still down.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};

use crate::{
    cli::{flags::values::object_name, output},
    engine::Scope,
    k8s::{
        Api, ApiError, list_pods,
        scale::{read_drain_note, read_replicas, read_scale},
        writes::cordon::set_drain_note,
    },
    model::{BeforeDrain, DRAIN_NOTE, ResourceVersion, WorkloadKey},
};

pub const READS_AT_ONCE: usize = 16;

#[derive(Default)]
pub struct Baseline {
    /// For each Deployment and `StatefulSet`.
    pub ready: BTreeMap<WorkloadKey, usize>,
    /// The names of the pods that have left since an earlier run began.
    pub lost_earlier: BTreeMap<WorkloadKey, BTreeSet<String>>,
}

impl Baseline {
    /// Counts the pods, adds what an earlier run has noted, and notes it all for the next.
    pub async fn take(api: &Api, node: &str, scope: &Scope) -> Result<Self, ApiError> {
        let list = list_pods(api, node, ResourceVersion::default()).await?;
        let mut names: BTreeMap<WorkloadKey, BTreeSet<String>> = BTreeMap::new();
        for pod in list.pods.iter().filter(|it| scope.is_to_move(it)) {
            names.entry(WorkloadKey::of(pod)).or_default().insert(pod.name.clone());
        }
        let counts = stream::iter(names.keys().cloned()).map(async |workload| {
            let ready = count_ready(api, &workload, list.version).await?;
            Ok::<_, ApiError>(ready.map(|it| (workload, it)))
        });
        let counts: Vec<_> = counts.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        let mut this = Self { ready: counts.into_iter().flatten().collect(), ..Self::default() };

        for BeforeDrain { namespace, workload, ready, mut pods } in earlier_note(api, node).await? {
            let is_here = |name: &String| {
                list.pods
                    .iter()
                    .any(|it| it.namespace == namespace && it.name == *name && !it.terminating)
            };
            pods.retain(|it| !is_here(it));
            if !pods.is_empty() {
                let workload = WorkloadKey { namespace, name: workload };
                names.entry(workload.clone()).or_default().extend(pods.clone());
                this.ready
                    .entry(workload.clone())
                    .and_modify(|it| *it = ready.max(*it))
                    .or_insert(ready);
                this.lost_earlier.insert(workload, pods);
            }
        }
        let workloads = this.ready.iter().map(|(key, &ready)| BeforeDrain {
            namespace: key.namespace.clone(),
            workload: key.name.clone(),
            pods: names[key].clone(),
            ready,
        });
        set_drain_note(api, node, &workloads.collect::<Vec<_>>()).await?;
        Ok(this)
    }
}

/// `None` if the workload is no Deployment or `StatefulSet`.
async fn count_ready(
    api: &Api,
    workload: &WorkloadKey,
    version: ResourceVersion,
) -> Result<Option<usize>, ApiError> {
    match read_scale(api, workload).await? {
        None => Ok(None),
        Some(scale) if scale.ready_replicas >= scale.replicas => Ok(Some(scale.replicas)),
        // Its status may be behind, and too low a count would end the wait too soon.
        Some(scale) => {
            let replicas = read_replicas(api, workload, &scale, version).await?;
            Ok(Some(replicas.iter().filter(|it| it.pod.ready).count()))
        }
    }
}

async fn earlier_note(api: &Api, node: &str) -> Result<Vec<BeforeDrain>, ApiError> {
    let Some(text) = read_drain_note(api, node).await? else {
        return Ok(Vec::new());
    };
    Ok(parse_note(&text).unwrap_or_else(|| {
        output::warn(&format!(
            "passing over the annotation {DRAIN_NOTE} of node {node}, which cannot be read"
        ));
        Vec::new()
    }))
}

/// A kubelet can write its node's annotations, and these names end up in the paths of requests.
fn parse_note(text: &str) -> Option<Vec<BeforeDrain>> {
    let note: Vec<BeforeDrain> = serde_json::from_str(text).ok()?;
    let has_good_names = |it: &BeforeDrain| {
        let name = it.workload.split_once('/').unwrap_or_default().1;
        let pods = it.pods.iter().map(String::as_str);
        pods.chain([&*it.namespace, name]).all(|it| object_name(it).is_ok())
    };
    note.iter().all(has_good_names).then_some(note)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SAMPLE: &str =
        r#"[{"namespace":"db","workload":"StatefulSet/pg","ready":3,"pods":["pg-1"]}]"#;

    #[test]
    fn a_note_as_it_is_stored_is_read_and_one_with_an_odd_name_is_not() {
        let (namespace, workload) = ("db".into(), "StatefulSet/pg".into());
        let before =
            BeforeDrain { namespace, workload, ready: 3, pods: ["pg-1".to_owned()].into() };
        assert_eq!(parse_note(SAMPLE), Some(vec![before]));
        for (good, odd) in [
            ("\"db", "\"../db"),
            ("Set/pg", "Set/pg?x"),
            ("Set/pg", "Set"),
            ("pg-1", "a/b"),
            ("[{", "{"),
        ] {
            assert_eq!(parse_note(&SAMPLE.replace(good, odd)), None, "{odd}");
        }
    }
}
