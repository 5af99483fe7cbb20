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
        let (wanted, abandoned) = oneshot::channel();
        if let Call::Pod(call) = &call {
            self.wanted.insert(call.pod.uid.clone(), wanted);
        }
        self.tasks.spawn(perform(api.clone(), call, abandoned, self.selectors.clone()));
    }

    /// Gives up the call on this pod. It still gets a reply.
    pub fn abandon(&mut self, uid: &Uid) {
        self.wanted.remove(uid);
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
}

async fn perform(
    api: Api,
    call: Call,
    abandoned: oneshot::Receiver<()>,
    selectors: Selectors,
) -> Reply {
    match call {
        Call::ListPods(call) => {
            let api = call.time_limit.map(|limit| api.within(limit)).unwrap_or(api);
            let result = list_pods(&api, &call.node, call.not_older_than).await;
            Reply::ListPods(call, result.map_err(Failure::from))
        }
        Call::ReadNamespace(name) => {
            let result = read_namespace(&api, &name).await;
            Reply::ReadNamespace(name, result.map_err(Failure::from))
        }
        Call::ReadNode(call) => {
            let result = read_node(&api, &call.node).await;
            Reply::ReadNode(call, result.map_err(Failure::from))
        }
        Call::Pod(call) => {
            let api = call.time_limit.map(|limit| api.within(limit)).unwrap_or(api);
            let outcome = tokio::select! {
                biased;
                outcome = take_step(&api, &call) => outcome,
                _ = abandoned => Outcome::Failed(Failure::abandoned()),
            };
            Reply::Pod(call, outcome)
        }
        Call::Replacement(call) => {
            let answer = replace_first::perform(&api, &call, &selectors).await;
            Reply::Replacement(call, answer)
        }
    }
}
