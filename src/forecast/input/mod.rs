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

use self::{live::Listing, objects::SnapshotBuilder};
use super::{ForecastError, flags::Source};
use crate::{
    cli::{output, progress::Counter},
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

    /// Live, it must read the `required` kinds too, and tries the further ones that the cluster needs or that `is_wanted`.
    pub async fn read(
        &self,
        cluster: &mut SnapshotBuilder,
        required: &[Collection],
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<(), ForecastError> {
        match self {
            Self::File(path) => {
                let is_dump = ["nodes.json", "nodes.yaml"].iter().any(|it| path.join(it).is_file());
                // A dump has a subdirectory for each namespace.
                read_file(path, if is_dump { 2 } else { 1 }, |kind, object| {
                    cluster.add(kind, object)
                })?;
                if is_dump && !cluster.has_budgets() {
                    output::warn(
                        "a dump has no budgets, quotas or volumes, and only with -A has it every namespace",
                    );
                }
                let how = "take it with at least: kubectl get namespaces,nodes,pods,pdb -A -o yaml";
                if !cluster.has_nodes() {
                    return Err(InputError::about(path, format!("it has no Node; {how}")).into());
                } else if !cluster.has_pods() {
                    output::warn(&format!(
                        "{} has no Pod, so every node counts as empty; {how}",
                        name_of(path)
                    ));
                }
            }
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

/// Gives each object of the file to `take`, and shows progress. Of a directory it reads `depth` levels.
pub(super) fn read_file(
    path: &Path,
    depth: usize,
    mut take: impl FnMut(&str, Value) -> Result<(), String>,
) -> Result<(), InputError> {
    let (mut counter, mut objects) = (Counter::new(), 0);
    let deeper = files::read(path, depth, &mut |kind, object| {
        objects += 1;
        counter.show(|| reading(&name_of(path), objects));
        take(kind, object)
    })?;
    if deeper > 0 {
        output::warn(&format!(
            "passed over {} in the subdirectories of {}",
            counted(deeper, "file"),
            name_of(path)
        ));
    }
    Ok(())
}

fn reading(source: &str, objects: usize) -> String {
    format!("Reading {source}: {objects} objects")
}
