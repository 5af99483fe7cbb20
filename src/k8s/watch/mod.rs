//! The watches. Each runs for ever, and says when it is down.

mod budgets;
mod errors;
mod health;
mod listing;
mod nodes;
mod pod_events;
mod pods;

use tokio::{
    sync::mpsc,
    task::{JoinError, JoinSet},
};

pub use self::budgets::watch_budgets;
use super::Api;
use crate::domain::engine::Input;

/// A watch waits when this many of its inputs are unread.
const INPUT_BUFFER: usize = 256;

/// The node watch and the pod watch, which end when this is dropped.
pub struct Watches {
    inputs: mpsc::Receiver<Input>,
    tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(api: &Api) -> Self {
        let (sender, inputs) = mpsc::channel(INPUT_BUFFER);
        let mut tasks = JoinSet::new();
        tasks.spawn(nodes::watch_nodes(api.clone(), sender.clone()));
        tasks.spawn(pods::watch_pods(api.clone(), sender));
        Self { inputs, tasks }
    }

    /// Waits for the next input, or for a watch to crash. Cancelling loses nothing.
    pub async fn next(&mut self) -> Result<Input, JoinError> {
        tokio::select! {
            Some(input) = self.inputs.recv() => Ok(input),
            Some(Err(crash)) = self.tasks.join_next() => Err(crash),
        }
    }

    /// The inputs that are waiting now, and none that comes later.
    pub fn delivered(&mut self) -> impl Iterator<Item = Input> {
        (0..self.inputs.len()).map_while(|_| self.inputs.try_recv().ok())
    }
}
