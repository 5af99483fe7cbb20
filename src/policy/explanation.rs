//! Where each of a pod's settings comes from, for `policy explain`.

use std::sync::Arc;

use strum::VariantArray;

use super::{Pattern, PodSettings, Policy, Setting, Subject, Value, warnings::idle_settings};
use crate::model::{Effect, tolerations};

/// One setting of one pod under one taint.
pub struct Explained {
    pub value: Value,
    /// `None` for a flag or a default.
    pub rule: Option<Arc<str>>,
    /// The other rules that match and set it, in their order.
    pub overridden: Vec<Arc<str>>,
    /// Why the value makes no difference under this taint, worded to follow the setting's name.
    pub why_idle: Option<&'static str>,
}

impl Policy {
    /// The settings as [`Self::resolve`] gives them to the engine.
    ///
    /// The error names a rule that reads a label which is not known.
    pub fn explain(
        &self,
        subject: &Subject,
        flags: &PodSettings,
    ) -> Result<Vec<Explained>, Arc<str>> {
        let mut resolved = self.resolve(subject, flags).unwrap_or_else(|| flags.clone());
        if let Some(rule) = resolved.undecided_by {
            return Err(rule);
        }
        let taint = subject.taint;
        let is_drain = taint.effect == Effect::NoSchedule
            && self.takes_for_drain(taint)
            && !resolved.ignore
            && (resolved.drain || resolved.unblock_drain);
        if is_drain {
            resolved.put_under_drain();
        }
        let matching: Vec<_> =
            self.rules.iter().filter(|it| it.r#match.matches(subject) == Some(true)).collect();
        let limit = tolerations::limit(&resolved.defaults.apply(&subject.pod.tolerations), taint);
        let key = [Pattern::Exact(taint.key.to_string())];
        let explain = |&setting: &Setting| {
            let rule = resolved.source(setting).cloned();
            let setters = matching.iter().filter(|it| it.sets(setting)).map(|it| it.name.clone());
            let value = resolved.value(setting, taint);
            let here = match setting {
                Setting::Drain | Setting::UnblockDrain if taint.effect != Effect::NoSchedule => {
                    Some("is for NoSchedule taints")
                }
                Setting::PdbTimeout | Setting::DeleteSpacing if is_drain => {
                    Some("does not apply, as a drain has no time-out")
                }
                Setting::NodeDeadline
                    if taint.effect != Effect::NoExecute && !(is_drain && resolved.drain) =>
                {
                    Some("does not apply, as the taint is not NoExecute and no rule drains the pod")
                }
                Setting::ReplaceFirst | Setting::ReplaceTimeout | Setting::UnblockDrain
                    if subject.pod.workload_kind() != Some("Deployment") =>
                {
                    Some(idle_settings::ONLY_FOR_DEPLOYMENTS)
                }
                Setting::DefaultToleration
                    if limit.map(Value::DefaultToleration) != Some(value) =>
                {
                    Some("does not apply, as the pod has a toleration of its own")
                }
                _ => None,
            };
            Explained {
                value,
                overridden: setters.filter(|it| Some(it) != rule.as_ref()).collect(),
                rule,
                why_idle: idle_settings::under_keys(setting, Some(&key)).or(here),
            }
        };
        Ok(Setting::VARIANTS.iter().map(explain).collect())
    }
}
