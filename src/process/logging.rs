//! Sets up the log, on standard error.

use std::{
    io::{self, IsTerminal},
    sync::OnceLock,
    time::{Duration, Instant},
};

use tracing::Level;
use tracing_appender::non_blocking::{ErrorCounter, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{Layer, filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The least severe lines that are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Verbosity {
    Error,
    Warn,
    Info,
    Debug,
}

/// So many lines may wait for a slow reader.
const QUEUED_LINES: usize = 16_384;

static DROPPED: OnceLock<ErrorCounter> = OnceLock::new();

/// How many lines did not fit the queue.
pub fn dropped_lines() -> usize {
    DROPPED.get().map_or(0, ErrorCounter::dropped_lines)
}

/// Starts the log, which a thread of its own writes, so that a full pipe holds nothing up. Dropping
/// the guard writes what is queued, for a second at most.
///
/// The libraries' own lines are left out: they repeat ours, and can quote secrets.
pub fn init(format: Format, verbosity: Verbosity) -> WorkerGuard {
    let (writer, guard) =
        NonBlockingBuilder::default().buffered_lines_limit(QUEUED_LINES).finish(io::stderr());
    DROPPED.get_or_init(|| writer.error_counter());
    let level = match verbosity {
        Verbosity::Error => Level::ERROR,
        Verbosity::Warn => Level::WARN,
        Verbosity::Info => Level::INFO,
        Verbosity::Debug => Level::DEBUG,
    };
    let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(writer)
        .with_target(false)
        // Reporting a closed standard error on standard error would panic.
        .log_internal_errors(false);
    let lines = match format {
        Format::Text => lines.with_ansi(colour).boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    tracing_subscriber::registry().with(ours).with(lines).init();
    guard
}

/// Keeps a fault that lasts to one log line every 30 s.
#[derive(Default)]
pub struct LogLimiter {
    last: Option<Instant>,
}

impl LogLimiter {
    /// Whether to log the fault now.
    pub fn allow(&mut self) -> bool {
        let due = self.last.is_none_or(|at| at.elapsed() > Duration::from_secs(30));
        if due {
            self.last = Some(Instant::now());
        }
        due
    }

    /// The fault is over. Returns whether it was logged.
    pub fn end(&mut self) -> bool {
        self.last.take().is_some()
    }
}
