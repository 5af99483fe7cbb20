//! Answers `/status`.
//!
//! The control loop is asked about a few nodes at a time, between its other work, and the answer is
//! written as the client takes it. So a long one neither delays a removal nor piles up in memory.

use std::{collections::BTreeSet, error::Error, sync::Arc, vec};

use axum::body::Body;
use futures::stream;
use tokio::sync::{mpsc, oneshot};

use super::admin::PodsRoute;
use crate::{
    engine::Engine,
    model::{Moment, NodeName},
    status::{
        report::{Overview, RunSettings},
        rows::rows_of_node,
    },
};

const NODES_AT_ONCE: usize = 8;

/// Work for the control loop, which takes one in each step.
pub type Question = Box<dyn FnOnce(&LoopState) + Send>;

/// What the control loop shows to a [`Question`].
pub struct LoopState<'a> {
    pub engine: &'a Engine,
    pub settings: &'a dyn Fn() -> RunSettings,
    pub leader: bool,
    pub now: Moment,
}

type BodyError = Box<dyn Error + Send + Sync>;

/// An answer that is being written.
struct StatusBody {
    questions: mpsc::Sender<Question>,
    with_clocks: bool,
    /// The nodes that are still to be asked about.
    nodes: vec::IntoIter<NodeName>,
    overview: Overview,
    has_pods: bool,
}

enum Part {
    Head(mpsc::Sender<Question>, String),
    Pods(StatusBody),
    End,
}

/// The two ends: for the HTTP server, and for the control loop.
pub fn channel() -> (PodsRoute, mpsc::Receiver<Question>) {
    let (sender, questions) = mpsc::channel(1);
    let write = move |query: &str| {
        let head = Part::Head(sender.clone(), query.to_owned());
        Body::from_stream(stream::try_unfold(head, Part::write))
    };
    (PodsRoute::Status(Arc::new(write)), questions)
}

impl Part {
    /// Its text, and the part that follows.
    async fn write(self) -> Result<Option<(Vec<u8>, Self)>, BodyError> {
        Ok(Some(match self {
            Self::Head(questions, query) => {
                (br#"{"pods":["#.to_vec(), Self::Pods(StatusBody::begin(questions, &query).await?))
            }
            Self::Pods(mut answer) if answer.nodes.len() > 0 => {
                (answer.next_pods().await?, Self::Pods(answer))
            }
            Self::Pods(answer) => {
                // The overview's fields go on in the same object.
                let fields = serde_json::to_vec(&answer.overview)?;
                ([b"],", &fields[1..], b"\n"].concat(), Self::End)
            }
            Self::End => return Ok(None),
        }))
    }
}

impl StatusBody {
    async fn begin(questions: mpsc::Sender<Question>, query: &str) -> Result<Self, BodyError> {
        let pairs = || form_urlencoded::parse(query.as_bytes());
        let wanted: BTreeSet<_> = pairs().filter(|it| it.0 == "node").map(|it| it.1).collect();
        let (mut nodes, overview) = ask(&questions, |view| {
            let overview = Overview {
                nodes: Vec::new(),
                settings: (view.settings)(),
                leader: view.leader,
                in_sync: view.engine.status(view.now).in_sync,
                nodes_version: view.engine.nodes_version().0,
            };
            (view.engine.followed_nodes(), overview)
        })
        .await?;
        nodes.retain(|it| wanted.is_empty() || wanted.contains(&**it));
        let with_clocks = pairs().any(|(name, value)| name == "clocks" && value == "true");
        Ok(Self { questions, with_clocks, nodes: nodes.into_iter(), overview, has_pods: false })
    }

    async fn next_pods(&mut self) -> Result<Vec<u8>, BodyError> {
        let names: Vec<NodeName> = self.nodes.by_ref().take(NODES_AT_ONCE).collect();
        let with_clocks = self.with_clocks;
        let nodes: Vec<_> = ask(&self.questions, move |view| {
            let status = |name| rows_of_node(view.engine, name, with_clocks, view.now);
            names.iter().filter_map(status).collect()
        })
        .await?;
        let mut text = Vec::new();
        for (node, pods) in nodes {
            self.overview.nodes.push(node);
            for pod in pods {
                text.extend(std::mem::replace(&mut self.has_pods, true).then_some(b','));
                serde_json::to_writer(&mut text, &pod)?;
            }
        }
        Ok(text)
    }
}

async fn ask<T: Send + 'static>(
    questions: &mpsc::Sender<Question>,
    question: impl FnOnce(&LoopState) -> T + Send + 'static,
) -> Result<T, BodyError> {
    let (sender, answer) = oneshot::channel();
    // If either end has gone, the answer's absence says so.
    let _ = questions.send(Box::new(|view| drop(sender.send(question(view))))).await;
    Ok(answer.await?)
}
