//! Why a drain ends before its nodes are empty.

use std::time::Duration;

use futures::future::OptionFuture;
use tokio::time::{Instant, sleep_until};

use crate::{
    model::NodeName,
    process::shutdown::{Shutdown, SignalError},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    Signal,
    TimedOut,
    /// Only blocked pods are left.
    Blocked,
    /// No kubelet is there to end the pods that are left.
    DeadNode,
    Uncordoned(NodeName),
    NodeDeleted(NodeName),
    /// Something has restored the label of this detached pod, and nothing else.
    DetachUndone(String),
    ConnectionLost,
}

/// Waits for a signal, or for `--timeout`.
pub struct Stopper {
    shutdown: Shutdown,
    /// `None` for never.
    end: Option<Instant>,
}

impl Stopper {
    pub fn start(timeout: Option<Duration>) -> Result<Self, SignalError> {
        let end = timeout.and_then(|it| Instant::now().checked_add(it));
        Ok(Self { shutdown: Shutdown::listen()?, end })
    }

    /// Cancelling loses nothing.
    pub async fn stopped(&mut self) -> Stop {
        tokio::select! {
            () = self.shutdown.requested() => Stop::Signal,
            Some(()) = OptionFuture::from(self.end.map(sleep_until)) => Stop::TimedOut,
        }
    }

    pub async fn unless_stopped<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            stop = self.stopped() => Err(stop),
            result = work => Ok(result),
        }
    }

    /// The time-out is now this far off.
    pub fn allow(&mut self, span: Duration) {
        self.end = Some(Instant::now() + span);
    }
}
