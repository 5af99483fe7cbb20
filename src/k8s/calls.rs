//! Makes the calls that the engine asks for.

use std::collections::HashMap;

use tokio::{
    sync::oneshot,
    task::{JoinError, JoinSet},
};

use super::{
    Api,
    reads::{list_pods, read_namespace, read_node},
    replace_first::{self, Selectors},
    writes::removal::take_step,
};
use crate::{
    engine::{Call, Failure, Outcome, Reply},
    model::Uid,
};

/// The calls in flight, which end when this is dropped.
#[derive(Default)]
pub struct Calls {
    tasks: JoinSet<Reply>,
    /// A call on a pod lasts only as long as its entry here.
    wanted: HashMap<Uid, oneshot::Sender<()>>,
    selectors: Selectors,
}

impl Calls {
    /// Makes `call`, once.
    pub fn send(&mut self, api: &Api, call: Call) {
        let api = call.time_limit().map_or_else(|| api.clone(), |limit| api.within(limit));
        match call {
            Call::ListPods(call) => self.spawn(async move {
                let result = list_pods(&api, &call.node, call.not_older_than).await;
                Reply::ListPods(call, result.map_err(Failure::from))
            }),
            Call::ReadNamespace(name) => self.spawn(async move {
                let result = read_namespace(&api, &name).await;
                Reply::ReadNamespace(name, result.map_err(Failure::from))
            }),
            Call::ReadNode(call) => self.spawn(async move {
                let result = read_node(&api, &call.node).await;
                Reply::ReadNode(call, result.map_err(Failure::from))
            }),
            Call::Pod(call) => {
                let (wanted, abandoned) = oneshot::channel();
                self.wanted.insert(call.pod.uid.clone(), wanted);
                self.spawn(async move {
                    let outcome = tokio::select! {
                        biased;
                        outcome = take_step(&api, &call) => outcome,
                        _ = abandoned => Outcome::Failed(Failure::abandoned()),
                    };
                    Reply::Pod(call, outcome)
                });
            }
            Call::Replacement(call) => {
                let selectors = self.selectors.clone();
                self.spawn(async move {
                    let answer = replace_first::perform(&api, &call, &selectors).await;
                    Reply::Replacement(call, answer)
                });
            }
            Call::Abandon(uid) => drop(self.wanted.remove(&uid)),
        }
    }

    /// Waits for a reply; `None` if no call is in flight. Cancelling loses nothing.
    pub async fn next(&mut self) -> Option<Result<Reply, JoinError>> {
        let reply = self.tasks.join_next().await;
        if let Some(Ok(Reply::Pod(call, _))) = &reply {
            self.wanted.remove(&call.pod.uid);
        }
        reply
    }

    pub fn in_flight(&self) -> usize {
        self.tasks.len()
    }

    fn spawn(&mut self, call: impl Future<Output = Reply> + Send + 'static) {
        self.tasks.spawn(call);
    }
}
