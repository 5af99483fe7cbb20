//! The settings that hold for one pod under one taint, and which rules gave them.

use std::{fmt, sync::Arc, time::Duration};

use strum::{EnumDiscriminants, IntoStaticStr, VariantArray};

use crate::model::{Defaults, NOT_READY, Taint};

const REPLACE_TIMEOUT: Duration = Duration::from_mins(5);

/// What a rule can set, with its value. `None` is "never".
///
/// This is the one list of the settings: [`Setting`] and their names in the policy file are made from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumDiscriminants)]
#[strum_discriminants(name(Setting), derive(IntoStaticStr, VariantArray))]
#[strum_discriminants(strum(serialize_all = "camelCase"))]
pub enum Value {
    Ignore(bool),
    DefaultToleration(Duration),
    Settle(Duration),
    HonorOptOuts(bool),
    PdbTimeout(Option<Duration>),
    DeleteSpacing(Duration),
    ReplaceFirst(bool),
    ReplaceTimeout(Option<Duration>),
    UnblockDrain(bool),
    Drain(bool),
    #[strum_discriminants(strum(serialize = "deadline"))]
    NodeDeadline(Option<Duration>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::struct_excessive_bools, reason = "each is a setting of its own")]
pub struct PodSettings {
    pub ignore: bool,
    pub defaults: Defaults,
    pub settle: Duration,
    pub honor_opt_outs: bool,
    pub pdb_timeout: Option<Duration>,
    pub delete_spacing: Duration,
    pub replace_first: bool,
    pub replace_timeout: Option<Duration>,
    pub unblock_drain: bool,
    pub drain: bool,
    pub node_deadline: Option<Duration>,
    /// The rule that gave `deadline` has `taints`, so it counts even while the pod tolerates this one.
    pub node_deadline_names_taint: bool,
    /// A rule that would change them if it matched, and that reads a label which is not known yet.
    pub undecided_by: Option<Arc<str>>,
    /// For each [`Setting`], the rule that gave it.
    sources: [Option<Arc<str>>; Setting::VARIANTS.len()],
}

/// The rules behind something that happened to a pod, each named once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleNames(Vec<Arc<str>>);

impl Setting {
    /// Its field in the policy file.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Value {
    pub fn setting(self) -> Setting {
        self.into()
    }
}

impl PodSettings {
    /// Those that hold where no rule says otherwise.
    pub fn of_flags(defaults: Defaults, settle: Duration, pdb_timeout: Option<Duration>) -> Self {
        Self {
            ignore: false,
            defaults,
            settle,
            honor_opt_outs: false,
            pdb_timeout,
            delete_spacing: Duration::ZERO,
            replace_first: false,
            replace_timeout: Some(REPLACE_TIMEOUT),
            unblock_drain: false,
            drain: false,
            node_deadline: None,
            node_deadline_names_taint: false,
            undecided_by: None,
            sources: Default::default(),
        }
    }

    pub fn source(&self, setting: Setting) -> Option<&Arc<str>> {
        self.sources[setting as usize].as_ref()
    }

    pub fn set(&mut self, value: Value, rule: &Arc<str>) {
        self.sources[value.setting() as usize] = Some(rule.clone());
        match value {
            Value::Ignore(it) => self.ignore = it,
            Value::DefaultToleration(span) => {
                // Rounded up, so that no pod is early.
                let seconds = span.as_millis().div_ceil(1000).try_into().unwrap_or(i64::MAX);
                self.defaults = Defaults {
                    not_ready_seconds: seconds,
                    unreachable_seconds: seconds,
                    override_stock: true,
                };
            }
            Value::Settle(it) => self.settle = it,
            Value::HonorOptOuts(it) => self.honor_opt_outs = it,
            Value::PdbTimeout(it) => self.pdb_timeout = it,
            Value::DeleteSpacing(it) => self.delete_spacing = it,
            Value::ReplaceFirst(it) => self.replace_first = it,
            Value::ReplaceTimeout(it) => self.replace_timeout = it,
            Value::UnblockDrain(it) => self.unblock_drain = it,
            Value::Drain(it) => self.drain = it,
            Value::NodeDeadline(it) => self.node_deadline = it,
        }
    }

    /// The value that holds under `taint`.
    pub fn value(&self, setting: Setting, taint: &Taint) -> Value {
        match setting {
            Setting::Ignore => Value::Ignore(self.ignore),
            Setting::DefaultToleration => {
                let Defaults { not_ready_seconds, unreachable_seconds, .. } = self.defaults;
                let seconds =
                    if *taint.key == *NOT_READY { not_ready_seconds } else { unreachable_seconds };
                Value::DefaultToleration(Duration::from_secs(seconds.unsigned_abs()))
            }
            Setting::Settle => Value::Settle(self.settle),
            Setting::HonorOptOuts => Value::HonorOptOuts(self.honor_opt_outs),
            Setting::PdbTimeout => Value::PdbTimeout(self.pdb_timeout),
            Setting::DeleteSpacing => Value::DeleteSpacing(self.delete_spacing),
            Setting::ReplaceFirst => Value::ReplaceFirst(self.replace_first),
            Setting::ReplaceTimeout => Value::ReplaceTimeout(self.replace_timeout),
            Setting::UnblockDrain => Value::UnblockDrain(self.unblock_drain),
            Setting::Drain => Value::Drain(self.drain),
            Setting::NodeDeadline => Value::NodeDeadline(self.node_deadline),
        }
    }

    /// A drain fails safe: whatever `pdbTimeout` says, the rule that drains the pod makes it `never`.
    pub fn put_under_drain(&mut self) {
        let drain = if self.drain { Setting::Drain } else { Setting::UnblockDrain };
        if self.pdb_timeout.take().is_some() {
            self.sources[Setting::PdbTimeout as usize] = self.source(drain).cloned();
        }
    }

    /// The setting makes no difference here, so its rule is not to be named.
    pub fn forget_source(&mut self, setting: Setting) {
        self.sources[setting as usize] = None;
    }

    /// The rules that say when the pod is due, and those that gave `settings`.
    pub fn rules(&self, settings: impl IntoIterator<Item = Setting>) -> RuleNames {
        let due = [Setting::Ignore, Setting::DefaultToleration, Setting::Drain];
        let settings = due.into_iter().chain(settings);
        let mut names = RuleNames::default();
        names.extend(settings.filter_map(|it| self.source(it).cloned()));
        names
    }
}

impl RuleNames {
    /// The names with commas between them; `None` if there is none.
    pub fn joined(&self) -> Option<String> {
        (!self.0.is_empty()).then(|| self.0.join(", "))
    }
}

impl Extend<Arc<str>> for RuleNames {
    fn extend<T: IntoIterator<Item = Arc<str>>>(&mut self, names: T) {
        for name in names {
            if !self.0.contains(&name) {
                self.0.push(name);
            }
        }
    }
}

impl IntoIterator for RuleNames {
    type Item = Arc<str>;
    type IntoIter = std::vec::IntoIter<Arc<str>>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// What to add to a sentence: nothing, or ` (policy rule spot)`.
impl fmt::Display for RuleNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.0.len() > 1 { "s" } else { "" };
        self.joined().map_or(Ok(()), |names| write!(f, " (policy rule{plural} {names})"))
    }
}
