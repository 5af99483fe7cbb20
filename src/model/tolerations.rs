//! Which toleration answers a taint, and for how long.

use std::{cmp::Ordering, time::Duration};

use super::{Effect, Operator, Taint, Toleration};

/// How long a pod with these tolerations may stay under `taint`; `None` is for ever.
///
/// A toleration that is not understood may be what keeps the pod there, so it counts as for ever.
pub fn limit(tolerations: &[Toleration], taint: &Taint) -> Option<Duration> {
    let Some(toleration) = answer(tolerations, taint) else {
        return Some(Duration::ZERO);
    };
    let seconds = toleration.seconds.filter(|_| is_understood(toleration))?;
    Some(Duration::from_secs(seconds.try_into().unwrap_or(0)))
}

/// The toleration that decides: the first that matches, even if a later one is more generous.
pub fn answer<'a>(tolerations: &'a [Toleration], taint: &Taint) -> Option<&'a Toleration> {
    tolerations.iter().find(|each| {
        if is_understood(each) { tolerates(each, taint) } else { might_tolerate(each, taint) }
    })
}

/// The toleration that decides, if it is from a newer Kubernetes.
pub fn unknown_answer<'a>(tolerations: &'a [Toleration], taint: &Taint) -> Option<&'a Toleration> {
    answer(tolerations, taint).filter(|it| !is_understood(it))
}

/// Whether an API server of the versions known here would accept it.
fn is_understood(toleration: &Toleration) -> bool {
    toleration.operator != Operator::Unknown
        && !toleration.key.contains('*')
        && (!toleration.key.is_empty() || toleration.operator == Operator::Exists)
}

/// Only its effect, or the parts of its key around any `*`, can rule a taint out.
fn might_tolerate(toleration: &Toleration, taint: &Taint) -> bool {
    let key = &toleration.key;
    let fits = match key.find('*').zip(key.rfind('*')) {
        Some((first, last)) => {
            taint.key.starts_with(&key[..first]) && taint.key.ends_with(&key[last + 1..])
        }
        None => key.is_empty() || **key == *taint.key,
    };
    fits && toleration.effect.is_none_or(|it| it == Effect::NoExecute)
}

/// Whether any of `tolerations` matches, for however short a time. The scheduler asks no more.
pub fn tolerated(tolerations: &[Toleration], taint: &Taint) -> bool {
    tolerations.iter().any(|each| tolerates(each, taint))
}

/// Whether `toleration` is about the taint with this key and effect, whatever the values.
pub(super) fn addresses(toleration: &Toleration, key: &str, effect: Effect) -> bool {
    (toleration.key.is_empty() || toleration.key == key)
        && toleration.effect.is_none_or(|it| it == effect)
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let order = || Some(integer(&taint.value)?.cmp(&integer(&toleration.value)?));
    addresses(toleration, &taint.key, taint.effect)
        && match toleration.operator {
            Operator::Equal => toleration.value == taint.value,
            Operator::Exists => true,
            Operator::Gt => order() == Some(Ordering::Greater),
            Operator::Lt => order() == Some(Ordering::Less),
            Operator::Unknown => false,
        }
}

/// Reads a canonical int64: no plus sign, no leading zero, no `-0`.
fn integer(text: &str) -> Option<i64> {
    let number: i64 = text.parse().ok()?;
    (number.to_string() == text).then_some(number)
}

/// Whether the `DaemonSet` controller deletes a pod whose template has these tolerations. It adds those for an outage itself.
pub fn ends_daemon(tolerations: &[Toleration], taint: &Taint) -> bool {
    taint.effect == Effect::NoExecute && !taint.is_outage() && !tolerated(tolerations, taint)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{taint, tolerations};

    #[test]
    fn a_toleration_matches_by_key_effect_operator_and_value() {
        let table = [
            ("{key: k, value: v}", "k=v", true),
            ("{key: k, operator: Equal, value: v, effect: NoExecute}", "k=v", true),
            ("{key: k, value: w}", "k=v", false),
            ("{key: k}", "k=v", false),
            ("{key: k}", "k", true),
            ("{key: K, operator: Exists}", "k", false),
            ("{key: k, operator: Exists}", "k=v", true),
            ("{operator: Exists}", "k=v", true),
            ("{operator: Exists, effect: NoSchedule}", "k", false),
            ("{operator: Exists, effect: NoSuchEffect}", "k", false),
            ("{key: k, operator: Resembles, value: v}", "k=v", false),
            ("{key: k, operator: Gt, value: '5'}", "k=6", true),
            ("{key: k, operator: Gt, value: '5'}", "k=5", false),
            ("{key: k, operator: Gt, value: '5'}", "k=4", false),
            ("{key: k, operator: Gt, value: '9'}", "k=10", true),
            ("{key: k, operator: Gt, value: '-5'}", "k=0", true),
            ("{key: k, operator: Lt, value: '5'}", "k=4", true),
            ("{key: k, operator: Lt, value: '5'}", "k=5", false),
            ("{key: k, operator: Lt, value: '5'}", "k", false),
            ("{key: k, operator: Lt, value: '5'}", "k=04", false),
            ("{key: k, operator: Lt, value: '+5'}", "k=4", false),
            ("{key: k, operator: Lt, value: '5'}", "k=-0", false),
            ("{key: k, operator: Gt, value: '5'}", "k=9223372036854775807", true),
            ("{key: k, operator: Gt, value: '5'}", "k=9223372036854775808", false),
        ];
        for (toleration, on, want) in table {
            let list = tolerations(&format!("[{toleration}]"));
            assert_eq!(tolerates(&list[0], &taint(on)), want, "{toleration} on {on}");
        }
    }

    #[test]
    fn a_toleration_from_a_newer_kubernetes_that_might_apply_leaves_the_pod_alone() {
        let table = [
            ("{key: x.io/k, operator: SemverGt, value: 1.0.0, tolerationSeconds: 5}", true),
            ("{key: x.io/*, operator: Exists}", true),
            ("{key: '*/k', value: other}", true),
            ("{value: other}", true),
            ("{}", true),
            ("{key: other, operator: SemverGt}", false),
            ("{key: y.io/*, operator: Exists}", false),
            ("{key: x.io/*, operator: Exists, effect: NoSchedule}", false),
            ("{operator: Exists, tolerationSeconds: 0}, {key: x.io/*, operator: Exists}", false),
        ];
        for (list, stays) in table {
            let (list, on) = (tolerations(&format!("[{list}]")), taint("x.io/k=v"));
            let got = (unknown_answer(&list, &on).is_some(), limit(&list, &on));
            assert_eq!(got, (stays, Some(Duration::ZERO).filter(|_| !stays)), "{list:?}");
        }
    }

    #[test]
    fn the_first_matching_toleration_sets_the_limit() {
        let table = [
            ("[]", Some(0)),
            ("[{key: other}]", Some(0)),
            ("[{key: k}]", None),
            ("[{key: k, tolerationSeconds: 0}]", Some(0)),
            ("[{key: k, tolerationSeconds: -9223372036854775808}]", Some(0)),
            ("[{key: k, tolerationSeconds: 9223372036854775807}]", Some(u64::MAX / 2)),
            ("[{key: k, tolerationSeconds: 4}, {key: k}]", Some(4)),
            ("[{key: k}, {key: k, tolerationSeconds: 4}]", None),
            ("[{key: k, tolerationSeconds: 9}, {key: k, tolerationSeconds: 4}]", Some(9)),
        ];
        for (list, want) in table {
            let got = limit(&tolerations(list), &taint("k"));
            assert_eq!(got, want.map(Duration::from_secs), "{list}");
        }
    }
}
