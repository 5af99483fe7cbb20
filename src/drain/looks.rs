//! Polls for what no watch shows: the workloads that were interrupted, and the node's volumes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use http::StatusCode;
use tokio::task::{JoinError, JoinSet};

use super::{
    baseline::READS_AT_ONCE,
    record::{DrainRecord, Interruption, Recovery},
    recovery::RecoveryCheck,
    waits::{self, Awaited},
};
use crate::{
    k8s::volumes::VolumeWait,
    model::{Moment, WorkloadKey},
};

/// The pause between two looks.
const POLL: Duration = Duration::from_millis(500);

/// At most one is under way.
pub struct Looks {
    check: Arc<RecoveryCheck>,
    under_way: JoinSet<Look>,
    next: Moment,
    /// `None` until they have been looked at with the node empty.
    volumes: Option<VolumesSeen>,
}

pub struct Look {
    /// Each with the interruption as it was when the look began.
    recoveries: Vec<(WorkloadKey, Interruption, Recovery)>,
    volumes: Option<VolumesSeen>,
}

struct VolumesSeen {
    wait: VolumeWait,
    awaited: Vec<Awaited>,
}

/// Whether all the pods that are to leave the node have gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    Empty,
    Occupied,
}

impl Looks {
    pub fn new(check: RecoveryCheck) -> Self {
        Self {
            check: Arc::new(check),
            under_way: JoinSet::new(),
            next: Moment::START,
            volumes: None,
        }
    }

    /// `None` if that is not known yet.
    pub fn awaited_volumes(&self) -> Option<&[Awaited]> {
        self.volumes.as_ref().map(|it| &it.awaited[..])
    }

    /// Begins a look, if it is time for one and there is anything to look at.
    pub fn tend(&mut self, record: &DrainRecord, node: Occupancy, now: Moment) {
        self.volumes.take_if(|_| node == Occupancy::Occupied);
        let workloads: Vec<_> =
            record.awaited().map(|(key, it)| (key.clone(), it.clone())).collect();
        let is_time = self.under_way.is_empty() && self.next <= now;
        if is_time && (node == Occupancy::Empty || !workloads.is_empty()) {
            let wait = self.volumes.as_ref().map(|it| it.wait.clone()).unwrap_or_default();
            let wait = (node == Occupancy::Empty).then_some(wait);
            self.under_way.spawn(look(self.check.clone(), workloads, wait, now));
        }
    }

    /// Waits for the look that is under way; `None` if there is none. Cancelling loses nothing.
    pub async fn next(&mut self) -> Option<Result<Look, JoinError>> {
        self.under_way.join_next().await
    }

    pub fn take(&mut self, look: Look, record: &mut DrainRecord, now: Moment) {
        (self.next, self.volumes) = (now + POLL, look.volumes);
        for (workload, interruption, recovery) in look.recoveries {
            record.note_recovery(&workload, &interruption, recovery);
        }
    }
}

async fn look(
    check: Arc<RecoveryCheck>,
    workloads: Vec<(WorkloadKey, Interruption)>,
    volume_wait: Option<VolumeWait>,
    now: Moment,
) -> Look {
    let recoveries = stream::iter(workloads).map(|(workload, interruption)| {
        let check = check.clone();
        async move {
            let found = check.look_at(&workload, &interruption, now).await;
            (
                workload,
                interruption,
                found.unwrap_or_else(|error| Recovery::Awaited(error.to_string())),
            )
        }
    });
    let recoveries = recoveries.buffer_unordered(READS_AT_ONCE).collect().await;
    let Some(mut wait) = volume_wait else {
        return Look { recoveries, volumes: None };
    };
    let awaited = match wait.awaited(&check.api, &BTreeSet::from([check.node.clone()])).await {
        Ok(attachments) => attachments.iter().map(waits::volume).collect(),
        // The preflight has warned of that.
        Err(error) if error.has_code(StatusCode::FORBIDDEN) => Vec::new(),
        Err(error) => vec![waits::unknown_volumes(error.to_string())],
    };
    Look { recoveries, volumes: Some(VolumesSeen { wait, awaited }) }
}
