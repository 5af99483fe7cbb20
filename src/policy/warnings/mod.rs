//! Finds the rules that cannot do what they seem to say. It may miss one, and never accuses falsely.

mod coverage;
pub(super) mod idle_settings;
mod never_matching;

use self::{coverage::Reach, idle_settings::Drains};
use super::{Policy, Rule, Setting, Value};

impl Policy {
    /// Each warning, with the position of its rule.
    pub fn warnings(&self) -> Vec<(usize, String)> {
        let (rules, drains) = (self.written(), Drains::of(self.written()));
        let reaches = Reach::of_each(rules);
        let of_rule = |(position, reach): (usize, &Reach)| {
            let warnings = warnings_of(reach, &reaches[..position], &drains).into_iter();
            let name = &rules[position].name;
            warnings.map(move |it| (position, format!("rule \"{name}\" {it}")))
        };
        reaches.iter().enumerate().flat_map(of_rule).collect()
    }
}

fn warnings_of(reach: &Reach, earlier: &[Reach], drains: &Drains) -> Vec<String> {
    let rule = reach.rule;
    let never = |why: &str| vec![format!("can never take effect: {why}")];
    if rule.values.is_empty() {
        return never("it sets nothing");
    }
    if let Some(key) = never_matching::contradicted_key(&rule.r#match) {
        return never(&format!("no value of the label {key} meets its selector"));
    }
    let why_idle = |&value: &Value| {
        overruled(value.setting(), reach, earlier).or_else(|| {
            let why = idle_settings::why_idle(value, &rule.r#match, drains)?;
            Some(format!("{} {why}", value.setting().name()))
        })
    };
    let mut idle: Vec<String> = rule.values.iter().filter_map(why_idle).collect();
    let all_idle = idle.len() == rule.values.len();
    idle.dedup();
    let mut warnings = never_matching::warnings(&rule.r#match);
    if all_idle {
        warnings.extend(never(&idle.join("; ")));
    } else {
        warnings.extend(
            idle.iter().map(|why| format!("has a setting that can never take effect: {why}")),
        );
        warnings.extend(idle_settings::in_part(rule, drains));
    }
    warnings
}

/// Names the earlier rule that leaves this one no say in `setting`.
fn overruled(setting: Setting, reach: &Reach, earlier: &[Reach]) -> Option<String> {
    if let Some(first) = earlier.iter().find(|it| it.rule.sets(setting) && it.covers(reach)) {
        return Some(format!(
            "rule \"{}\" comes first, matches all that it does, and sets {}",
            first.rule.name,
            setting.name()
        ));
    }
    let may_heed = |rule: &Rule| rule.values.contains(&Value::Ignore(false));
    let ignorer = earlier
        .iter()
        .take_while(|it| setting != Setting::NodeDeadline && !may_heed(it.rule))
        .find(|it| it.rule.turns_on(Value::Ignore) && it.covers(reach))?;
    Some(format!("rule \"{}\" ignores all that it matches", ignorer.rule.name))
}
