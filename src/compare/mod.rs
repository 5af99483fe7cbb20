//! `taint-evictor compare`, and [`shadow_mode`]: two shells around one [`Comparison`].

mod budget_watch;
mod comparison;
pub mod flags;
pub mod shadow_mode;
mod table;
mod watch_loop;

use std::{io, time::Duration};

use self::{
    comparison::{Comparison, Keep, Report},
    flags::CompareOptions,
    watch_loop::{SharedComparison, WatchLoop},
};
use crate::{
    cli::{output, progress::ProgressLine},
    controller::RunError,
    engine::Settings,
    k8s::{Api, Connection, PolicySource, Target},
    model::Moment,
    policy::PolicyFile,
    process::{clock::Clock, shutdown::Shutdown},
};

/// Someone is waiting at a terminal, so an API server that is away is not waited for for ever.
const CONNECT_LIMIT: Duration = Duration::from_secs(15);

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
pub enum CompareError {
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("nothing was compared: cannot watch {0}; the warnings above say why")]
    NeverWatched(String),
    #[error("cannot write the report: {0}")]
    Output(#[from] io::Error),
}

/// Compares until the time is up or a signal comes, and prints the report. Returns whether they
/// differed.
pub async fn compare(
    target: &Target,
    settings: Settings,
    policy: Option<PolicyFile>,
    options: CompareOptions,
) -> Result<bool, CompareError> {
    let connection = Connection::open(target).await.map_err(RunError::from)?;
    let server = connection.server();
    let report = watch(connection, settings, policy, options).await?;
    let report = report.ok_or_else(|| CompareError::NeverWatched(server.clone()))?;
    output::print(options.output, &report, |out| {
        table::write(out, &report, &server, options.wide)
    })?;
    Ok(report.summary.totals.differences() > 0)
}

/// The report, unless the watches never came up. The time counts from when they did.
async fn watch(
    connection: Connection,
    settings: Settings,
    policy: Option<PolicyFile>,
    options: CompareOptions,
) -> Result<Option<Report>, RunError> {
    let mut shutdown = Shutdown::listen()?;
    let api = Api::new(connection);
    let policy = PolicySource::open(policy, &api).await?;
    let mut clock = Clock::start();
    let comparison = SharedComparison::new(Comparison::new(
        settings,
        options.tolerance,
        Keep::All,
        fastrand::u64(..),
    ));
    let mut watch_loop = WatchLoop::start(comparison.clone(), &api, policy, clock);
    let mut progress = ProgressLine::new();
    let mut end: Option<Moment> = None;
    loop {
        let left = end.unwrap_or(Moment::START + CONNECT_LIMIT).since(clock.moment());
        tokio::select! {
            biased;
            () = shutdown.requested() => break,
            () = tokio::time::sleep(left) => break,
            turned = watch_loop.turn() => turned?,
        }
        let mut comparison = comparison.lock();
        while comparison.poll_finding().is_some() {}
        let status = comparison.status(clock.moment());
        if status.watching {
            end.get_or_insert(clock.moment() + options.duration);
        }
        if let Some(end) = end {
            let state = if status.watching { "" } else { "; the watches are down" };
            let counts = format!(
                "{}; {} counting down{state}",
                table::counts(&comparison.totals()),
                status.counting_down
            );
            progress.show(&counts, Some(end.since(clock.moment()).as_secs()));
        }
    }
    Ok(end.map(|_| comparison.lock().report(clock.now())))
}
