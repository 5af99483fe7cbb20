//! Takes a snapshot from a file, or from the live cluster.

use std::path::{Path, PathBuf};

use http::StatusCode;
use serde_json::Value;

use super::ForecastError;
use crate::{
    cli::{Source, progress::Reading},
    domain::forecast::snapshot::Snapshot,
    k8s::{
        Api, Collection, Connection, Pages,
        files::{self, InputError},
        objects::SnapshotBuilder,
    },
};

/// A source that is ready to be read.
pub(super) enum Opened {
    File(PathBuf),
    Live { api: Api, server: String },
}

/// Only a plan needs the budgets and the Jobs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Plan,
    /// With a policy that replaces pods first.
    PlanWithWorkloads,
    Fit,
}

impl Opened {
    pub async fn open(source: Source) -> Result<Opened, ForecastError> {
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

    pub async fn read(self, purpose: Purpose) -> Result<Snapshot, ForecastError> {
        let mut builder = match purpose {
            Purpose::PlanWithWorkloads => SnapshotBuilder::with_workloads(),
            Purpose::Plan | Purpose::Fit => SnapshotBuilder::default(),
        };
        match &self {
            Self::File(path) => read_file(path, |kind, object| builder.add(kind, object))?,
            Self::Live { api, server } => list(api, server, purpose, &mut builder).await?,
        }
        let snapshot = builder.finish();
        match self {
            _ if !snapshot.nodes.is_empty() => Ok(snapshot),
            Self::File(path) => {
                let how = "kubectl get namespaces,nodes,pods,pdb -A -o yaml";
                Err(InputError::about(&path, format!("it has no Node; take it with: {how}")).into())
            }
            Self::Live { .. } => Err(ForecastError::NoNodes),
        }
    }
}

/// Gives each object of the file to `take`, and shows progress.
pub(super) fn read_file(
    path: &Path,
    mut take: impl FnMut(&str, Value) -> Result<(), String>,
) -> Result<(), InputError> {
    let mut progress = Reading::of(&files::name_of(path));
    files::read(path, &mut |kind, object| {
        progress.advance();
        take(kind, object)
    })
}

async fn list(
    api: &Api,
    server: &str,
    purpose: Purpose,
    builder: &mut SnapshotBuilder,
) -> Result<(), ForecastError> {
    let always = [Collection::NAMESPACES, Collection::NODES, Collection::PODS];
    let for_plan =
        [Collection::BUDGETS, Collection::JOBS].into_iter().filter(|_| purpose != Purpose::Fit);
    let workloads =
        Collection::WORKLOADS.into_iter().filter(|_| purpose == Purpose::PlanWithWorkloads);
    let mut progress = Reading::of(server);
    for collection in always.into_iter().chain(for_plan).chain(workloads) {
        let mut pages = Pages::of(api, collection);
        while let Some(page) = pages.next().await {
            let objects = match page {
                // The plan says so where it misses a Job.
                Err(it) if collection == Collection::JOBS && it.has_code(StatusCode::FORBIDDEN) => {
                    break;
                }
                page => {
                    page.map_err(|cause| ForecastError::Api { server: server.to_owned(), cause })?
                }
            };
            for object in objects {
                builder.add(collection.kind, object).map_err(ForecastError::OddObject)?;
                progress.advance();
            }
        }
    }
    Ok(())
}
