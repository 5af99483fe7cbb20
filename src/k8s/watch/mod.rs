//! The watches. Each runs for ever, and says when it is down.
//!
//! Each is renewed every 10 s, and counts as down after 20 s of silence. Everything is listed again after a 410,
//! after a watch request that got no answer or a 5xx, and when the API server's versions have gone back, as
//! after etcd is restored. A watch that brought no news is followed by one small list to check for that.

mod errors;
mod health;
mod listing;
mod nodes;
mod pod_events;
mod pods;
mod policy;
mod policy_source;

use std::sync::Arc;

use tokio::{
    sync::{Notify, mpsc},
    task::{JoinError, JoinSet},
};

pub use self::{
    health::{UpAndDown, WatchHealth},
    listing::{Listed, follow},
    policy_source::{PolicyHealth, PolicySource},
};
use super::Api;
use crate::{engine::Input, policy::Policy};

/// A watch waits when this many of its inputs are unread.
const INPUT_BUFFER: usize = 256;

/// All that feeds the engine: nodes, pods, the policy, and the namespaces that it reads. They end when
/// this is dropped.
pub struct Watches {
    inputs: mpsc::Receiver<Input>,
    tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(api: &Api, source: Option<PolicySource>) -> Self {
        let (sender, inputs) = mpsc::channel(INPUT_BUFFER);
        let mut tasks = JoinSet::new();
        let relist_nodes = Arc::new(Notify::new());
        if let Some(source) = source {
            let in_force = source.in_force();
            let policy = in_force.borrow().clone();
            // It goes first, so that no pod is judged without it.
            sender.try_send(Input::Policy(policy.clone())).expect("an empty channel has room");
            let (api, inputs) = (api.clone(), sender.clone());
            tasks.spawn(policy::watch_policy(
                in_force,
                policy,
                sender.clone(),
                relist_nodes.clone(),
                move || policy::watch_namespaces(api.clone(), inputs.clone()),
            ));
            tasks.spawn(source.follow());
        }
        tasks.spawn(nodes::watch_nodes(api.clone(), sender.clone(), relist_nodes));
        tasks.spawn(pods::watch_pods(api.clone(), sender));
        Self { inputs, tasks }
    }

    /// The same, under a policy that has no file to follow.
    pub fn under(api: &Api, policy: &Arc<Policy>) -> Self {
        let (sender, inputs) = mpsc::channel(INPUT_BUFFER);
        let mut tasks = JoinSet::new();
        sender.try_send(Input::Policy(policy.clone())).expect("an empty channel has room");
        if policy.reader_of_namespaces().is_some() {
            tasks.spawn(policy::watch_namespaces(api.clone(), sender.clone()));
        }
        tasks.spawn(nodes::watch_nodes(api.clone(), sender.clone(), Arc::default()));
        tasks.spawn(pods::watch_pods(api.clone(), sender));
        Self { inputs, tasks }
    }

    /// Runs `task` beside the watches, so that its crash counts as theirs.
    pub fn supervise(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(task);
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
