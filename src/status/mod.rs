//! `taint-evictor status`: asks the running controller what is still to leave, once or until nothing is.

pub mod client;
pub mod flags;
pub mod report;
pub mod rows;
mod table;

use std::{
    collections::BTreeSet,
    io::{self, Write},
    time::Duration,
};

use futures::future::OptionFuture;
use http::StatusCode;
use tokio::time::{Instant, sleep, sleep_until};

use self::{
    client::{Route, StatusError, StatusQuery},
    flags::{ControllerFlags, StatusFlags},
    report::{NodeState, Overview, StatusReport},
};
use crate::{
    cli::{
        flags::{ClusterFlags, NodeFlags},
        output,
        progress::ProgressLine,
    },
    k8s::{self, Api, ConnectError, Connection, volumes::VolumeWait},
    model::{
        Node, NodeName,
        text::{counted, one_line},
    },
};

/// Between these, the pause after a look is as long as the look took.
const POLL: Duration = Duration::from_millis(500);
const LONGEST_POLL: Duration = Duration::from_secs(3);

/// During a wait, a node can be deleted or lose its label.
const REREAD: Duration = Duration::from_secs(15);

/// Even the shortest time-out leaves this long for the first look.
const FIRST_LOOK: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error(transparent)]
    Status(#[from] StatusError),
    #[error("there is no node {0:?}")]
    NoSuchNode(String),
    #[error("no node matches the selector")]
    NoneSelected,
    #[error("cannot write the result: {0}")]
    Output(#[from] io::Error),
}

/// The controller, and the nodes that it is asked about.
struct Inquiry<'a> {
    flags: &'a StatusFlags,
    route: Route,
    /// `None` if the nodes need not be read.
    api: Option<Api>,
    /// As they were last read.
    nodes: Option<Vec<Node>>,
    read_at: Option<Instant>,
    /// `None` once the right to see volumes has proved to be missing.
    volumes: Option<VolumeWait>,
}

/// Prints the status. Returns whether a wait timed out.
pub async fn status(flags: &StatusFlags) -> Result<bool, Error> {
    let mut inquiry = Inquiry::open(flags).await?;
    if !flags.wait {
        inquiry.read_nodes().await?;
        print(flags, &inquiry.look().await?)?;
        return Ok(false);
    }
    let (report, trouble) = inquiry.wait().await?;
    if let Some(report) = &report {
        print(flags, report)?;
    }
    let left = report.filter(|it| !it.is_done()).map(|it| table::what_is_left(&it));
    let causes: Vec<String> = left.into_iter().chain(trouble).collect();
    if !causes.is_empty() {
        writeln!(io::stderr(), "timed out: {}", one_line(&causes.join("; ")))?;
    }
    Ok(!causes.is_empty())
}

/// The way to the controller that the flags name.
pub async fn route(
    controller: &ControllerFlags,
    cluster: &ClusterFlags,
) -> Result<Route, ConnectError> {
    Ok(match &controller.endpoint {
        Some(endpoint) => Route::Direct(endpoint.clone()),
        None => Route::ToLeader(connect(cluster).await?, controller.lease()),
    })
}

/// Says why the controller's answer may be wrong, if it may.
pub fn warn_of(overview: &Overview) {
    let doubt = match (overview.in_sync, overview.leader) {
        (false, _) => {
            "the controller is not in sync with the API server, so its view may be out of date"
        }
        (true, false) => "this replica is not the leader, so it takes held pods for due",
        _ if overview.settings.cannot_replace => {
            "the controller lacks the RBAC permissions to replace pods first, so they are evicted without waiting, or block a drain"
        }
        (true, true) => return,
    };
    output::warn(doubt);
}

async fn connect(cluster: &ClusterFlags) -> Result<Api, ConnectError> {
    Ok(Api::new(Connection::open(&cluster.target()).await?))
}

fn print(flags: &StatusFlags, report: &StatusReport) -> io::Result<()> {
    warn_of(&report.overview);
    let wide = flags.output.is_wide();
    output::print(flags.output.format(), report, |out| table::write(out, report, wide))?;
    if flags.wait && report.left_out > 0 {
        let pods = counted(report.left_out, "pod");
        writeln!(io::stderr(), "warning: {pods} of other namespaces still to leave")?;
    }
    // Someone who forgot the taint, or gave it another effect, is about to reboot a full node.
    let untainted = report.overview.nodes.iter().filter(|it| it.state == NodeState::Untainted);
    untainted.filter(|_| flags.wait).try_for_each(|node| {
        writeln!(
            io::stderr(),
            "warning: node {} has no NoExecute taint, so its pods stay; no rule drains it either, and a new rule takes a minute or two to load",
            node.name
        )
    })
}

impl<'a> Inquiry<'a> {
    async fn open(flags: &'a StatusFlags) -> Result<Self, Error> {
        let route = route(&flags.controller, &flags.cluster).await?;
        let must_read = flags.wait || flags.nodes.selector.is_some();
        let api = match &route {
            Route::ToLeader(api, _) => {
                (must_read || !flags.nodes.names.is_empty()).then(|| api.clone())
            }
            Route::Direct(_) if must_read => Some(connect(&flags.cluster).await?),
            Route::Direct(_) => None,
        };
        Ok(Self {
            flags,
            route,
            api,
            nodes: None,
            read_at: None,
            volumes: Some(VolumeWait::default()),
        })
    }

    /// Returns whether their taints are as at the last read. Only at the first must they exist.
    async fn read_nodes(&mut self) -> Result<bool, Error> {
        let (NodeFlags { names, selector }, Some(api)) = (&self.flags.nodes, &self.api) else {
            return Ok(true);
        };
        let read = if names.is_empty() {
            k8s::nodes_matching(api, selector.as_ref().map_or("", |it| &it.text)).await
        } else {
            k8s::nodes_named(api, names).await
        };
        let nodes = read.map_err(StatusError::from)?;
        if self.nodes.is_none() {
            if let Some(name) = names.iter().find(|name| nodes.iter().all(|it| *it.name != ***name))
            {
                return Err(Error::NoSuchNode(name.clone()));
            }
            if selector.is_some() && nodes.is_empty() {
                return Err(Error::NoneSelected);
            }
        }
        let taints = |nodes: &[Node]| {
            let tainted = nodes.iter().filter(|it| it.repelling_taints().next().is_some());
            tainted
                .map(|it| {
                    (it.uid.clone(), it.taints.clone(), it.no_schedule.clone(), it.taints_written)
                })
                .collect::<Vec<_>>()
        };
        let same = self.nodes.as_deref().map(taints) == Some(taints(&nodes));
        (self.nodes, self.read_at) = (Some(nodes), Some(Instant::now()));
        Ok(same)
    }

    async fn look(&self) -> Result<StatusReport, Error> {
        let (flags, nodes) = (self.flags, self.nodes.as_deref().unwrap_or_default());
        let names: BTreeSet<NodeName> = match flags.nodes.selector {
            Some(_) => nodes.iter().map(|it| it.name.clone()).collect(),
            None => flags.nodes.names.iter().map(|it| it.as_str().into()).collect(),
        };
        let is_chosen = flags.nodes.selector.is_some() || !names.is_empty();
        let (mut report, _) = self
            .route
            .ask(if is_chosen { StatusQuery::Nodes(&names) } else { StatusQuery::All })
            .await?;
        if is_chosen {
            report.keep_nodes(&names);
        }
        if let Some(namespace) = &flags.namespace {
            report.keep_namespace(namespace);
        }
        report.check_against(nodes);
        Ok(report)
    }

    /// A report that says done is borne out by a read of the nodes after it.
    async fn look_and_confirm(&mut self) -> Result<StatusReport, Error> {
        if self.read_at.is_none_or(|it| it.elapsed() > REREAD) {
            self.read_nodes().await?;
        }
        let mut report = self.look().await?;
        while report.is_done() && !self.read_nodes().await? {
            report = self.look().await?;
        }
        if report.is_done() {
            report.check_taints(self.nodes.as_deref().unwrap_or_default());
        }
        if report.is_done() {
            self.check_volumes(&mut report).await?;
        } else if let Some(volumes) = &mut self.volumes {
            *volumes = VolumeWait::default();
        }
        Ok(report)
    }

    /// A node that its pods have left is not done until their volumes have.
    async fn check_volumes(&mut self, report: &mut StatusReport) -> Result<(), Error> {
        let done = report.overview.nodes.iter().filter(|it| it.state == NodeState::Done);
        let done: BTreeSet<NodeName> = done.map(|it| it.name.clone()).collect();
        let (Some(api), Some(volumes), false) = (&self.api, &mut self.volumes, done.is_empty())
        else {
            return Ok(());
        };
        match volumes.awaited(api, &done).await {
            Ok(awaited) => {
                for attachment in awaited {
                    report.await_volume(&attachment.node, attachment.to_string());
                }
            }
            Err(error) if error.has_code(StatusCode::FORBIDDEN) => {
                output::warn(&format!("not waiting for volumes to be detached: {error}"));
                self.volumes = None;
            }
            Err(error) => return Err(StatusError::from(error).into()),
        }
        Ok(())
    }

    /// Returns the last report, and why there is no later one.
    async fn wait(&mut self) -> Result<(Option<StatusReport>, Option<String>), Error> {
        let (mut progress, began) = (ProgressLine::new(), Instant::now());
        let end = self.flags.timeout.and_then(|it| began.checked_add(it));
        let (mut last, mut trouble) = (None, Some("the controller has not answered".to_owned()));
        let mut look_ends = end.map(|it| it.max(began + FIRST_LOOK));
        loop {
            let asked = Instant::now();
            let looked = tokio::select! {
                looked = self.look_and_confirm() => looked,
                Some(()) = OptionFuture::from(look_ends.map(sleep_until)) => break,
            };
            let line = match looked {
                Ok(report) if report.is_done() => return Ok((Some(report), None)),
                Ok(report) => {
                    trouble = None;
                    table::progress(last.insert(report))
                }
                // An API server that is starting denies what it allowed before.
                Err(Error::Status(error)) if error.may_pass() || last.is_some() => {
                    one_line(&format!("Waiting, as {}", trouble.insert(error.to_string())))
                }
                Err(error) => return Err(error),
            };
            look_ends = end;
            progress.show(&line, end.map(|it| (it - Instant::now()).as_secs()));
            tokio::select! {
                biased;
                Some(()) = OptionFuture::from(end.map(sleep_until)) => break,
                () = sleep(asked.elapsed().clamp(POLL, LONGEST_POLL)) => {}
            }
        }
        Ok((last, trouble))
    }
}
