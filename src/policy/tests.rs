use std::{collections::BTreeSet, time::Duration};

use strum::VariantArray;

use super::*;
use crate::{
    fixtures::{labels, policy, taint},
    model::{Defaults, Pod},
};

/// The settings of a pod of `team-db` with a claim, under this taint. No namespace is known.
fn resolve(rules: &str, key: &str) -> Option<PodSettings> {
    let pod = Pod { has_volume_claim: true, ..Pod::new("team-db".into(), "p".into(), "n".into()) };
    let (pod_labels, node_labels) = (labels("app=pg"), labels("pool=spot"));
    let kept = BTreeSet::from(["app".to_owned(), "tier".to_owned()]);
    let subject = Subject {
        pod: &pod,
        taint: &taint(key),
        pod_labels: KnownLabels::Some(Some(&pod_labels), &kept),
        node_labels: KnownLabels::All(&node_labels),
        namespace_labels: KnownLabels::None,
    };
    policy(rules).resolve(&subject, &PodSettings::of_flags(Defaults::STOCK, Duration::ZERO, None))
}

#[test]
fn all_that_a_match_gives_must_hold() {
    let table = [
        ("{}", Some(true)),
        ("{taints: [other, x.io/spot]}", Some(true)),
        ("{taints: [x.io/*]}", Some(true)),
        ("{taints: ['*']}", Some(true)),
        ("{taints: [x.io/spo, y.io/*]}", Some(false)),
        ("{namespaces: [team-*]}", Some(true)),
        ("{namespaces: [team]}", Some(false)),
        ("{volumeClaims: true}", Some(true)),
        ("{volumeClaims: false}", Some(false)),
        ("{ownerKinds: [Job, None]}", Some(true)),
        ("{ownerKinds: [Job]}", Some(false)),
        ("{podSelector: {}, namespaceSelector: {}}", Some(true)),
        ("{podSelector: {matchLabels: {app: pg}}}", Some(true)),
        ("{podSelector: {matchExpressions: [{key: tier, operator: Exists}]}}", Some(false)),
        (
            "{podSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [a]}]}}",
            Some(true),
        ),
        ("{podSelector: {matchExpressions: [{key: unkept, operator: DoesNotExist}]}}", None),
        ("{nodeSelector: {matchLabels: {pool: spot}}, namespaces: [other]}", Some(false)),
        ("{namespaceSelector: {matchLabels: {a: b}}}", None),
        (
            "{namespaceSelector: {matchLabels: {a: b}}, nodeSelector: {matchLabels: {pool: x}}}",
            Some(false),
        ),
    ];
    for (given, want) in table {
        let pod_settings =
            resolve(&format!("[{{name: r, match: {given}, ignore: true}}]"), "x.io/spot");
        let got =
            pod_settings.map_or(Some(false), |it| it.undecided_by.is_none().then_some(it.ignore));
        assert_eq!(got, want, "{given}");
    }
}

#[test]
fn each_setting_comes_from_the_first_rule_that_sets_it_and_then_from_the_built_in_rules() {
    let rules = "[{name: a, settle: 1s}, {name: b, settle: 2s, pdbTimeout: 3s}]";
    let pod_settings = resolve(rules, "aws-node-termination-handler/spot-itn").unwrap();
    let seconds = [Some(pod_settings.settle), pod_settings.pdb_timeout, pod_settings.node_deadline]
        .map(|it| it.unwrap().as_secs());
    assert_eq!(seconds, [1, 3, 120]);
    let names = pod_settings.rules([Setting::Settle, Setting::PdbTimeout, Setting::NodeDeadline]);
    assert_eq!(names.to_string(), " (policy rules a, b, built-in/aws-spot)");

    let gke = "cloud.google.com/impending-node-termination";
    assert_eq!(resolve("[]", gke).unwrap().node_deadline, Some(Duration::from_secs(30)));
    assert_eq!(resolve("[{name: a, deadline: never}]", gke).unwrap().node_deadline, None);
}

#[test]
fn a_rule_that_could_change_nothing_is_not_waited_for() {
    let unknown = "{name: b, match: {namespaceSelector: {matchLabels: {a: b}}}, settle: 2s}";
    for (rules, want) in [
        (format!("[{{name: a, settle: 1s}}, {unknown}]"), None),
        (format!("[{unknown}, {{name: a, settle: 1s}}]"), Some("b")),
    ] {
        assert_eq!(resolve(&rules, "k").unwrap().undecided_by.as_deref(), want);
    }
}

#[test]
fn a_rule_that_an_earlier_one_covers_gets_a_warning() {
    let test = |operator, values| {
        format!(
            "{{podSelector: {{matchExpressions: [{{key: a, operator: {operator}, values: [{values}]}}]}}}}"
        )
    };
    let [exists, in_one, in_two, not_one, not_two] =
        [("Exists", ""), ("In", "x"), ("In", "x, y"), ("NotIn", "x"), ("NotIn", "x, y")]
            .map(|(a, b)| test(a, b));
    let wide_and_narrow = [
        ("{}", "{taints: [k]}"),
        ("{taints: [a*]}", "{taints: [ab*, a]}"),
        ("{taints: [a, b]}", "{taints: [a], volumeClaims: true}"),
        ("{namespaces: ['*']}", "{namespaces: [a]}"),
        ("{ownerKinds: [Job, None]}", "{ownerKinds: [Job]}"),
        (&exists, &in_two),
        (&in_two, &in_one),
        (&not_one, &not_two),
    ];
    for (wide, narrow) in wide_and_narrow {
        for (first, second, want) in [(wide, narrow, 1), (narrow, wide, 0)] {
            let rules = format!(
                "[{{name: a, match: {first}, settle: 1s}}, {{name: b, match: {second}, settle: 2s}}]"
            );
            assert_eq!(policy(&rules).warnings().len(), want, "{rules}");
        }
    }
}

#[test]
fn each_reason_for_a_warning_is_named() {
    let dead = "match: {taints: [node.kubernetes.io/out-of-service]}";
    let table = [
        ("{name: a}", "it sets nothing"),
        (
            "{name: a, settle: 1s}, {name: b, settle: 2s, deadline: 1s}",
            "has a setting that can never",
        ),
        ("{name: a, ignore: true}, {name: b, settle: 2s}", "rule \"a\" ignores all"),
        ("{name: a, match: {taints: [k]}, defaultToleration: 2s}", "only for the taints not-ready"),
        (&format!("{{name: a, {dead}, pdbTimeout: 2s}}"), "nothing holds a pod on a dead node"),
        (&format!("{{name: a, {dead}, settle: 2s}}"), "does not delay out-of-service"),
        (
            "{name: a, ignore: true, match: {nodeSelector: {matchLabels: {k: v}, matchExpressions: [{key: k, operator: DoesNotExist}]}}}",
            "no value of the label k",
        ),
    ];
    for (rules, words) in table {
        let warnings = policy(&format!("[{rules}]")).warnings();
        assert!(matches!(&warnings[..], [(_, it)] if it.contains(words)), "{rules}: {warnings:?}");
    }
    let pilot = "[{name: a, match: {namespaces: [a]}, ignore: false}, {name: b, ignore: true}, {name: c, settle: 1s}]";
    assert_eq!(policy(pilot).warnings(), []);
}

#[test]
fn a_value_that_nothing_can_have_gets_a_warning() {
    let values = ["postgres-*", "${APP}", "postgres redis", "“postgres”", "postgres ", "a,b"];
    let selectors = values.iter().flat_map(|value| {
        [
            format!("podSelector: {{matchLabels: {{app: '{value}'}}}}"),
            format!("nodeSelector: {{matchExpressions: [{{key: a, operator: NotIn, values: [b, '{value}']}}]}}"),
        ]
    });
    let others = [
        "namespaceSelector: {matchLabels: {a/b/c: d}}",
        "taints: [example.com/]",
        "namespaces: [team-]",
        "ownerKinds: [Statefulset]",
        "ownerKinds: [Deployments]",
        "ownerKinds: [CronJob]",
    ];
    for matching in selectors.chain(others.map(String::from)) {
        let warnings =
            policy(&format!("[{{name: a, match: {{{matching}}}, settle: 1s}}]")).warnings();
        assert!(
            matches!(&warnings[..], [(0, it)] if it.contains("can never match")),
            "{matching}: {warnings:?}"
        );
    }
    let fine = "podSelector: {matchLabels: {a.io/b: '', c: A_1.x}}, ownerKinds: [Prometheus, Job]";
    assert_eq!(policy(&format!("[{{name: a, match: {{{fine}}}, settle: 1s}}]")).warnings(), []);
}

#[test]
fn a_setting_that_its_taint_or_its_kind_of_pod_leaves_idle_gets_a_warning() {
    let (karpenter, cordon) =
        ("taints: [karpenter.sh/disrupted]", "taints: [node.kubernetes.io/unschedulable]");
    let table = [
        (karpenter, "deadline: 2m", "unless a rule sets drain"),
        (karpenter, "replaceFirst: true", "unless a rule sets drain"),
        (karpenter, "deadline: 2m, unblockDrain: true", "unless a rule sets drain"),
        (karpenter, "deadline: 2m, drain: true", ""),
        (karpenter, "settle: 2m, unblockDrain: true", ""),
        (karpenter, "drain: true, pdbTimeout: 1m", "a drain has no time-out"),
        (karpenter, "pdbTimeout: 1m", "a drain has no time-out"),
        (karpenter, "unblockDrain: true, deleteSpacing: 1m", "a drain has no time-out"),
        (karpenter, "pdbTimeout: never", "unless a rule sets drain"),
        (karpenter, "ignore: true", "unless a rule sets drain"),
        (cordon, "ignore: true", ""),
        (cordon, "deadline: 2m", "unless a rule sets drain"),
        (cordon, "honorOptOuts: true", ""),
        ("taints: [aws-node-termination-handler/*]", "deadline: 2m", "unless a rule sets drain"),
        ("taints: [aws-node-termination-handler/spot-itn]", "deadline: never", ""),
        (
            "taints: [k, ToBeDeletedByClusterAutoscaler]",
            "deadline: 2m",
            "has a deadline that does nothing under ToBe",
        ),
        ("taints: [k]", "deadline: 2m", ""),
        ("ownerKinds: [StatefulSet]", "replaceFirst: true", "only for the pods of Deployments"),
        ("ownerKinds: [DaemonSet]", "ignore: true", "the DaemonSet controller deletes it"),
    ];
    for (matching, values, words) in table {
        let warnings =
            policy(&format!("[{{name: a, match: {{{matching}}}, {values}}}]")).warnings();
        assert_eq!(
            warnings.len(),
            usize::from(!words.is_empty()),
            "{matching} {values}: {warnings:?}"
        );
        assert!(warnings.iter().all(|it| it.1.contains(words)), "{warnings:?}");
    }
    let apart = format!(
        "[{{name: a, match: {{{karpenter}}}, deadline: 2m}}, {{name: b, match: {{{karpenter}}}, drain: true}}]"
    );
    assert_eq!(policy(&apart).warnings(), []);
}

#[test]
fn a_policy_file_can_set_every_setting_under_its_name() {
    for &setting in Setting::VARIANTS {
        let file = |value| {
            let rule = format!("{{name: r, match: {{taints: [k]}}, {}: {value}}}", setting.name());
            let text = format!("{{apiVersion: taint-evictor/v1, kind: Policy, rules: [{rule}]}}");
            PolicyFile::parse("policy".as_ref(), text.into()).ok()
        };
        let file = file("true").or_else(|| file("1s")).unwrap_or_else(|| panic!("{setting:?}"));
        let values = &file.policy.written()[0].values;
        assert_eq!(values.iter().map(|it| it.setting()).collect::<Vec<_>>(), [setting]);
    }
}
