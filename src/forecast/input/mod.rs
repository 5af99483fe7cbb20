//! Reads what a forecast starts from: a cluster, from `files` or `live`, and for `fit` its `manifests`.
//! Either source gives JSON values, which `objects` decodes.

pub mod assumptions;
pub mod fields;
#[cfg(test)]
mod fields_read;
mod files;
pub mod live;
pub mod manifests;
pub mod objects;

use std::path::{Path, PathBuf};

use serde_json::Value;

use self::{files::SnapshotFiles, live::Listing, objects::SnapshotBuilder};
use super::{ForecastError, flags::Source, snapshot::Snapshot};
use crate::{
    cli::{layout::some_of, output, progress::Counter},
    k8s::{Api, Collection, Connection},
    model::{InputError, name_of, text::counted},
};

/// A source that is ready to be read.
pub(super) enum OpenSource {
    File(PathBuf),
    Live { api: Api, server: String },
}

impl OpenSource {
    pub async fn open(source: Source) -> Result<OpenSource, ForecastError> {
        Ok(match source {
            Source::File(path) => Self::File(path),
            Source::Live(target) => {
                let connection = Connection::open(&target).await?;
                let server = connection.server();
                Self::Live { api: Api::new(connection), server }
            }
        })
    }

    /// The namespace that `kubectl apply` would use.
    pub fn namespace(&self) -> String {
        match self {
            Self::File(_) => "default".to_owned(),
            Self::Live { api, .. } => api.namespace().to_owned(),
        }
    }

    /// At least this pod, its node and its namespace, as far as they exist.
    pub async fn read_around(&self, namespace: &str, pod: &str) -> Result<Snapshot, ForecastError> {
        let mut cluster = SnapshotBuilder::default();
        match self {
            Self::File(path) => read_snapshot(path, &mut cluster)?,
            Self::Live { api, server } => {
                Listing::new(api, server, &mut cluster).list_around(namespace, pod).await?;
            }
        }
        Ok(cluster.finish())
    }

    /// Live, it must read the `required` kinds too, and tries the further ones that the cluster needs or that `is_wanted`.
    pub async fn read(
        &self,
        cluster: &mut SnapshotBuilder,
        required: &[Collection],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(), ForecastError> {
        match self {
            Self::File(path) => read_snapshot(path, cluster)?,
            Self::Live { api, server } => {
                let listing = Listing::new(api, server, cluster);
                let forbidden = listing.list_all(required, is_wanted).await?;
                if !forbidden.is_empty() {
                    output::warn(&format!(
                        "not allowed to list {}, so the answer does without them",
                        forbidden.join(", ")
                    ));
                }
                if !cluster.has_nodes() {
                    return Err(ForecastError::NoNodes);
                }
            }
        }
        cluster.faults().for_each(|it| output::warn(&format!("passed over {it}")));
        Ok(())
    }
}

fn read_snapshot(path: &Path, cluster: &mut SnapshotBuilder) -> Result<(), InputError> {
    if files::is_directory(path) {
        // A must-gather has each pod both in a list and in a file of its own.
        cluster.pass_over_repeats();
    }
    let SnapshotFiles { others, has_node_list } =
        files::read_snapshot(path, &mut counting(path, |kind, it| cluster.add(kind, it)))?;
    if !others.is_empty() {
        let names = others.iter().map(|it| it.strip_prefix(path).unwrap_or(it).to_string_lossy());
        let (files, names) = (counted(others.len(), "file"), some_of(names, 3));
        output::warn(&format!("passed over {files} with no Kubernetes object: {names}"));
    }
    if has_node_list && !cluster.has_budgets() {
        output::warn(
            "a dump has no PDBs, quotas or volumes, nor has every bundle; this snapshot has no PDB, so none holds a pod",
        );
    }
    if let Some(object) = cluster.conflicting_repeat() {
        output::warn(&format!(
            "{object} is there twice, and the copies differ; are these two snapshots?"
        ));
    }
    let how = "take it with at least: kubectl get namespaces,nodes,pods,pdb -A -o yaml";
    if !cluster.has_nodes() {
        return Err(InputError::about(path, format!("it has no Node; {how}")));
    } else if !cluster.has_pods() {
        output::warn(&format!(
            "{} has no Pod, so every node counts as empty; {how}",
            name_of(path)
        ));
    }
    Ok(())
}

/// Gives each object of the file, or of the directory's own files, to `take`.
pub(super) fn read_manifests(
    path: &Path,
    take: impl FnMut(&str, Value) -> Result<(), String>,
) -> Result<(), InputError> {
    let deeper = files::read_manifests(path, &mut counting(path, take))?;
    if !deeper.is_empty() {
        let files = counted(deeper.len(), "file");
        output::warn(&format!("passed over {files} in the subdirectories of {}", name_of(path)));
    }
    Ok(())
}

/// The same as `take`, but it shows the progress.
fn counting(
    path: &Path,
    mut take: impl FnMut(&str, Value) -> Result<(), String>,
) -> impl FnMut(&str, Value) -> Result<(), String> {
    let (mut counter, mut objects) = (Counter::new(), 0);
    move |kind, object| {
        objects += 1;
        counter.show(|| reading(&name_of(path), objects));
        take(kind, object)
    }
}

fn reading(source: &str, objects: usize) -> String {
    format!("Reading {source}: {objects} objects")
}
