//! Finds the rules and settings that can never take effect. It may miss one, and never accuses falsely.

use std::collections::BTreeSet;

use super::{Match, Pattern, Policy, Rule, Setting, Value, matching::admits};
use crate::model::{
    NOT_READY, OUT_OF_SERVICE, Requirement, Selector, Test, UNREACHABLE, UNSCHEDULABLE,
};

impl Policy {
    /// Each warning, with the position of its rule.
    pub fn warnings(&self) -> Vec<(usize, String)> {
        let rules = self.written();
        let drains_cordons = rules.iter().any(|it| {
            it.turns_on(Value::Drain) && admits(it.r#match.taints.as_deref(), UNSCHEDULABLE)
        });
        let cordon = if drains_cordons { Cordon::MakesPodsDue } else { Cordon::MakesNoneDue };
        let of_rule = |(position, rule): (usize, &Rule)| {
            let warnings = warnings_of(rule, &rules[..position], cordon).into_iter();
            let name = rule.name.clone();
            warnings.map(move |it| (position, format!("rule \"{name}\" {it}")))
        };
        rules.iter().enumerate().flat_map(of_rule).collect()
    }
}

/// What the whole policy makes of a cordon.
#[derive(Clone, Copy, PartialEq)]
enum Cordon {
    MakesPodsDue,
    MakesNoneDue,
}

fn warnings_of(rule: &Rule, earlier: &[Rule], cordon: Cordon) -> Vec<String> {
    let never = |why: &str| vec![format!("can never take effect: {why}")];
    if rule.values.is_empty() {
        return never("it sets nothing");
    }
    if let Some(key) = selectors(&rule.r#match).into_iter().find_map(contradicted_key) {
        return never(&format!("no value of the label {key} meets its selector"));
    }
    let wider: Vec<&Rule> =
        earlier.iter().filter(|it| covers(&it.r#match, &rule.r#match)).collect();
    let may_heed = |it: &Rule| it.values.contains(&Value::Ignore(false));
    let ignorer = earlier
        .iter()
        .take_while(|it| !may_heed(it))
        .find(|it| it.values.contains(&Value::Ignore(true)) && covers(&it.r#match, &rule.r#match));
    let why_idle = |setting: Setting| {
        let sets_it = |it: &&&Rule| it.values.iter().any(|value| value.setting() == setting);
        match (wider.iter().find(sets_it), ignorer) {
            (Some(first), _) => Some(format!(
                "rule \"{}\" comes first, matches all that it does, and sets {}",
                first.name,
                setting.name()
            )),
            (_, Some(ignorer)) if setting != Setting::NodeDeadline => {
                Some(format!("rule \"{}\" ignores all that it matches", ignorer.name))
            }
            _ => useless_under(setting, rule.r#match.taints.as_deref(), cordon)
                .map(|why| format!("{} {why}", setting.name())),
        }
    };
    let settings = rule.values.iter().map(|it| it.setting());
    let mut idle: Vec<String> = settings.filter_map(why_idle).collect();
    let all_idle = idle.len() == rule.values.len();
    idle.dedup();
    if all_idle {
        return never(&idle.join("; "));
    }
    idle.iter().map(|why| format!("has a setting that can never take effect: {why}")).collect()
}

fn useless_under(
    setting: Setting,
    taints: Option<&[Pattern]>,
    cordon: Cordon,
) -> Option<&'static str> {
    let only = |keys: &[&str]| {
        let is_one = |it: &Pattern| matches!(it, Pattern::Exact(key) if keys.contains(&&**key));
        taints.is_some_and(|list| list.iter().all(is_one))
    };
    match setting {
        Setting::DefaultToleration
            if !(admits(taints, NOT_READY) || admits(taints, UNREACHABLE)) =>
        {
            Some("is only for the taints not-ready and unreachable")
        }
        Setting::PdbTimeout | Setting::DeleteSpacing | Setting::HonorOptOuts
            if only(&[NOT_READY, UNREACHABLE, OUT_OF_SERVICE]) =>
        {
            Some("is for planned taints, as nothing holds a pod on a dead node")
        }
        Setting::ReplaceFirst | Setting::ReplaceTimeout | Setting::UnblockDrain
            if only(&[NOT_READY, UNREACHABLE, OUT_OF_SERVICE]) =>
        {
            Some("is for planned taints, as no pod waits for a replacement on a dead node")
        }
        Setting::Drain if only(&[NOT_READY, UNREACHABLE, OUT_OF_SERVICE]) => {
            Some("is for planned taints, as a dead node is not drained")
        }
        Setting::ReplaceFirst if only(&[UNSCHEDULABLE]) && cordon == Cordon::MakesNoneDue => {
            Some("is for NoExecute taints; for a cordon, set unblockDrain or drain")
        }
        Setting::Settle if only(&[OUT_OF_SERVICE]) => Some("does not delay out-of-service"),
        _ => None,
    }
}

fn selectors(of: &Match) -> [&Selector; 3] {
    [&of.namespace_selector, &of.node_selector, &of.pod_selector]
}

/// Whether `wide` matches all that `narrow` does.
fn covers(wide: &Match, narrow: &Match) -> bool {
    let is_implied = |by: &Selector, needed: &Requirement| {
        by.0.iter().any(|it| it.key == needed.key && implies(&it.test, &needed.test))
    };
    patterns_cover(wide.taints.as_deref(), narrow.taints.as_deref())
        && patterns_cover(wide.namespaces.as_deref(), narrow.namespaces.as_deref())
        && wide.volume_claims.is_none_or(|it| narrow.volume_claims == Some(it))
        && selectors(wide)
            .into_iter()
            .zip(selectors(narrow))
            .all(|(wide, narrow)| wide.0.iter().all(|it| is_implied(narrow, it)))
}

fn patterns_cover(wide: Option<&[Pattern]>, narrow: Option<&[Pattern]>) -> bool {
    let is_covered = |pattern: &Pattern| match pattern {
        Pattern::Exact(text) => admits(wide, text),
        Pattern::Prefix(text) => wide.is_none_or(|list| {
            list.iter().any(|it| matches!(it, Pattern::Prefix(_)) && it.matches(text))
        }),
    };
    narrow
        .map_or_else(|| is_covered(&Pattern::Prefix(String::new())), |it| it.iter().all(is_covered))
}

fn implies(given: &Test, needed: &Test) -> bool {
    match (given, needed) {
        (Test::In(values), _) => values.iter().all(|it| needed.passes(Some(it))),
        (Test::DoesNotExist, _) => needed.passes(None),
        (Test::NotIn(more), Test::NotIn(fewer)) => fewer.is_subset(more),
        _ => given == needed,
    }
}

fn contradicted_key(selector: &Selector) -> Option<&str> {
    let keys: BTreeSet<&str> = selector.0.iter().map(|it| &*it.key).collect();
    keys.into_iter().find(|&key| {
        let tests = || selector.0.iter().filter(move |it| it.key == key).map(|it| &it.test);
        let named =
            tests().filter_map(|it| if let Test::In(values) = it { Some(values) } else { None });
        // No label has this value, so it stands for all that are not named.
        let mut values = named.flatten().map(|it| Some(&**it)).chain([None, Some("\0")]);
        !values.any(|value| tests().all(|it| it.passes(value)))
    })
}
