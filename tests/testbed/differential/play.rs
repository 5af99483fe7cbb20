//! Plays timelines on a real control plane, many nodes side by side.

use std::{
    collections::BTreeMap,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use serde_json::{Value, json};
use tokio::time::sleep_until;

use super::timeline::{HORIZON, Timeline};
use crate::{
    control_plane::ControlPlane,
    controller::Controller,
    departures::Departures,
    naive::{Snapshot, tolerations},
    objects::{disruption, pod, pod_path},
    process::Process,
    secs,
};

/// Timelines start this far apart, so that their steps do not all come at once.
const STAGGER: Duration = Duration::from_millis(150);

/// A timeline with a step that took effect later than this was not the one intended.
const PUNCTUAL: Duration = Duration::from_millis(400);

/// The second in which each pod left, by the index of the step that made the pod.
pub type Observed = BTreeMap<usize, Option<u32>>;

/// A control plane with one of the controllers.
pub struct Arena {
    _controller: (Option<Process>, Option<Controller>),
    departures: Departures,
    plane: ControlPlane,
}

impl Arena {
    pub async fn of_the_built_in() -> Result<Self> {
        let plane = ControlPlane::start(&[]).await?;
        Ok(Self {
            _controller: (Some(plane.start_unlimited_built_in().await?), None),
            departures: Departures::watch(&plane.client).await?,
            plane,
        })
    }

    pub async fn of(binary: &Path) -> Result<Self> {
        let plane = ControlPlane::start(&[]).await?;
        Ok(Self {
            _controller: (None, Some(plane.launch_controller(binary, &[]).await?.ready().await?)),
            departures: Departures::watch(&plane.client).await?,
            plane,
        })
    }

    /// Plays every timeline. One that the machine was too slow to play on time is played again.
    pub async fn play(&self, timelines: &[Timeline]) -> Result<Vec<Observed>> {
        let begin = Instant::now();
        let plays = timelines.iter().zip(0..).map(async |(timeline, index)| {
            sleep_until((begin + STAGGER * index).into()).await;
            for attempt in 0..4 {
                if let Some(observed) = self.play_one(timeline, attempt).await? {
                    return Ok(observed);
                }
            }
            bail!("this machine is too busy to play timeline {} on time", timeline.seed)
        });
        try_join_all(plays).await
    }

    async fn play_one(&self, timeline: &Timeline, attempt: u32) -> Result<Option<Observed>> {
        let node = format!("t{}-{attempt}", timeline.seed);
        self.plane.client.add_node(&node).await?;
        let (start, mut pods) = (Instant::now(), BTreeMap::new());
        for [before, after] in timeline.history.array_windows() {
            let planned = start + secs(after.second.into());
            sleep_until(planned.into()).await;
            let step = self.write(&node, before, after, &mut pods).await;
            step.with_context(|| format!("timeline {}", timeline.seed))?;
            if planned.elapsed() > PUNCTUAL && after.second > 0 {
                return Ok(None);
            }
        }
        sleep_until((start + secs(HORIZON.into())).into()).await;
        let second = |pod: &Value| {
            // A pod that the timeline itself replaced has no such condition.
            let left = self.departures.of(pod).filter(|it| disruption(&it.pod).0 == "True")?;
            u32::try_from((left.at - start).as_secs()).ok().filter(|&it| it < HORIZON)
        };
        Ok(Some(pods.iter().map(|(&born, pod)| (born, second(pod))).collect()))
    }

    async fn write(
        &self,
        node: &str,
        before: &Snapshot,
        after: &Snapshot,
        pods: &mut BTreeMap<usize, Value>,
    ) -> Result<()> {
        let client = &self.plane.client;
        if before.taints != after.taints {
            let taints: Vec<_> = after
                .taints
                .iter()
                .map(|(key, value)| format!("{key}={value}:NoExecute"))
                .collect();
            client.set_taints(node, &taints).await?;
        }
        for (name, new) in &after.pods {
            let (old, name, list) =
                (before.pods.get(name), format!("{node}-{name}"), tolerations(&new.rules));
            if old.is_none_or(|old| old.born != new.born) {
                if old.is_some() {
                    client.force_delete(&name).await?;
                }
                pods.insert(new.born, client.create(&pod(&name, node, &list)).await?);
            } else if old.is_some_and(|old| old.rules != new.rules) {
                client.patch(&pod_path(&name), &json!({"spec": {"tolerations": list}})).await?;
            }
        }
        Ok(())
    }
}
