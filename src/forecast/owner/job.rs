//! What a Job's spec and status say about replacing an evicted pod.

use chrono::TimeDelta;
use serde::Deserialize;

use crate::model::Timestamp;

const BUILT_IN_MANAGER: &str = "kubernetes.io/job-controller";
const DEFAULT_BACKOFF_LIMIT: u32 = 6;
/// Those of a container that SIGKILL or SIGTERM ends.
const EXIT_CODES_OF_EVICTION: [i32; 2] = [137, 143];
const ENDINGS: [&str; 4] = ["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"];

#[derive(Clone, Debug, Default)]
pub struct JobRules {
    /// Why it makes no more pods, like "is suspended".
    pub stopped: Option<&'static str>,
    /// The controller that runs it, if that is not the built-in one.
    pub managed_by: Option<String>,
    /// It replaces a pod only once that has stopped.
    pub waits_for_failure: bool,
    pub on_disruption: OnDisruption,
    /// The failures that lengthen its back-off. A success starts that afresh.
    pub failures_in_a_row: u32,
    /// How many more pods may fail.
    pub retries_left: u32,
    pub retries_per_index: Option<u32>,
    pub deadline: Option<Timestamp>,
}

/// What a Job's `podFailurePolicy` makes of an evicted pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnDisruption {
    #[default]
    Count,
    Ignore,
    FailJob,
    FailIndex,
    /// An earlier rule goes by the exit code.
    Unknown,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    active_deadline_seconds: Option<i64>,
    backoff_limit: Option<u32>,
    backoff_limit_per_index: Option<u32>,
    completions: Option<u32>,
    managed_by: Option<String>,
    parallelism: Option<u32>,
    pod_failure_policy: Option<FailurePolicy>,
    pod_replacement_policy: Option<String>,
    suspend: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FailurePolicy {
    rules: Vec<FailureRule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FailureRule {
    action: String,
    on_exit_codes: Option<ExitCodes>,
    on_pod_conditions: Vec<JobCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExitCodes {
    operator: String,
    values: Vec<i32>,
}

#[derive(Deserialize)]
struct JobCondition {
    r#type: String,
    status: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    conditions: Vec<JobCondition>,
    failed: u32,
    start_time: Option<Timestamp>,
    succeeded: u32,
}

impl JobRules {
    pub fn of(spec: JobSpec, status: &JobStatus) -> Self {
        let stops = [
            (
                status.conditions.iter().any(|it| ENDINGS.iter().any(|ending| it.is(ending))),
                "has ended",
            ),
            (spec.suspend, "is suspended"),
            (spec.parallelism == Some(0), "has a parallelism of 0"),
            (
                spec.completions.is_none() && status.succeeded > 0,
                "has had a pod succeed, and starts no more",
            ),
        ];
        let default_limit =
            if spec.backoff_limit_per_index.is_some() { u32::MAX } else { DEFAULT_BACKOFF_LIMIT };
        let allowed = spec.active_deadline_seconds.and_then(TimeDelta::try_seconds);
        Self {
            stopped: stops.into_iter().find(|it| it.0).map(|it| it.1),
            managed_by: spec.managed_by.filter(|it| it != BUILT_IN_MANAGER),
            waits_for_failure: spec
                .pod_replacement_policy
                .map_or(spec.pod_failure_policy.is_some(), |it| it == "Failed"),
            on_disruption: spec.pod_failure_policy.unwrap_or_default().on_disruption(),
            failures_in_a_row: if status.succeeded == 0 { status.failed } else { 0 },
            retries_left: spec.backoff_limit.unwrap_or(default_limit).saturating_sub(status.failed),
            retries_per_index: spec.backoff_limit_per_index,
            deadline: status
                .start_time
                .zip(allowed)
                .and_then(|(start, allowed)| start.checked_add_signed(allowed)),
        }
    }
}

impl FailurePolicy {
    /// The first rule that matches decides.
    fn on_disruption(&self) -> OnDisruption {
        let is_sure =
            |rule: &&FailureRule| rule.on_pod_conditions.iter().any(|it| it.is("DisruptionTarget"));
        let sure = self.rules.iter().find(is_sure).map_or(OnDisruption::Count, FailureRule::action);
        let mut earlier = self.rules.iter().take_while(|it| !is_sure(it));
        if earlier.any(|it| it.may_match_the_exit_code() && it.action() != sure) {
            OnDisruption::Unknown
        } else {
            sure
        }
    }
}

impl FailureRule {
    fn action(&self) -> OnDisruption {
        match &*self.action {
            "Count" => OnDisruption::Count,
            "Ignore" => OnDisruption::Ignore,
            "FailJob" => OnDisruption::FailJob,
            "FailIndex" => OnDisruption::FailIndex,
            _ => OnDisruption::Unknown,
        }
    }

    fn may_match_the_exit_code(&self) -> bool {
        self.on_exit_codes.as_ref().is_some_and(|codes| {
            EXIT_CODES_OF_EVICTION
                .iter()
                .any(|it| codes.values.contains(it) == (codes.operator == "In"))
        })
    }
}

impl JobCondition {
    fn is(&self, kind: &str) -> bool {
        self.r#type == kind && self.status.as_deref().is_none_or(|it| it == "True")
    }
}
