//! `taint-evictor reattach`: puts every detached pod back into its `ReplicaSet`.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use tokio::time::{sleep, timeout};
use tracing::warn;

use super::flags::ReattachFlags;
use crate::{
    cli::output,
    engine::{Answer, ReplacementCall, ReplacementStep},
    k8s::{
        Api, ApiError, ConnectError, Connection,
        replace_first::{self, Selectors},
    },
};

/// Twice a pod's default grace period. One on a dead node never goes.
const STOP_LIMIT: Duration = Duration::from_mins(1);
const POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum ReattachError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("{server}: {cause}")]
    Api { server: String, cause: ApiError },
    #[error("{left} of {found} pods are still detached; the first is {pod}: {cause}")]
    Left { left: usize, found: usize, pod: String, cause: String },
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

/// One pod that cannot be put back does not keep the others from it.
pub async fn reattach(flags: &ReattachFlags) -> Result<(), ReattachError> {
    let connection = Connection::open(&flags.cluster.target()).await?;
    let (server, api) = (connection.server(), Api::new(connection));
    let failed = |cause| ReattachError::Api { server: server.clone(), cause };
    if let Some(selector) = &flags.after {
        let waited = timeout(STOP_LIMIT, stopped(&api, selector)).await;
        waited
            .inspect_err(|_| warn!(selector, "some of those pods are still there; going on"))
            .unwrap_or(Ok(()))
            .map_err(failed)?;
    }
    let mut pods = replace_first::detached_pods(&api).await.map_err(failed)?;
    pods.retain(|it| !it.terminating);
    let (found, mut lines, mut failures) = (pods.len(), Vec::new(), Vec::new());
    for pod in pods.into_iter().map(Arc::new) {
        if pod.is_orphaned() {
            lines.push(format!("{pod} stays with its Deployment, as its ReplicaSet has gone"));
            continue;
        }
        if flags.dry_run {
            lines.push(format!("{pod} would be reattached"));
            continue;
        }
        let call = ReplacementCall::Pod(pod.clone(), ReplacementStep::Reattach { timed_out: None });
        match &replace_first::perform(&api, &call, &Selectors::default()).await {
            answer if let Some(cause) = answer.cause() => {
                failures.push((pod.to_string(), cause.to_owned()));
            }
            Answer::Gone => lines.push(format!("{pod} is gone")),
            _ => lines.push(format!("{pod} reattached")),
        }
    }
    lines.extend((found == 0).then(|| "No pod is detached.".to_owned()));
    output::print_with(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))?;
    let left = failures.len();
    failures
        .into_iter()
        .next()
        .map_or(Ok(()), |(pod, cause)| Err(ReattachError::Left { left, found, pod, cause }))
}

async fn stopped(api: &Api, selector: &str) -> Result<(), ApiError> {
    while replace_first::any_may_run(api, selector).await? {
        sleep(POLL).await;
    }
    Ok(())
}
