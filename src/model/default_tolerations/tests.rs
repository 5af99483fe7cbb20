use anyhow::Result;
use testbed::{
    control_plane::ControlPlane,
    objects::{pod, random_tolerations},
};

use super::*;
use crate::{
    fixtures::{decode_tolerations, taint, tolerations},
    model::tolerations::limit,
};

fn defaults(override_stock: bool) -> Defaults {
    Defaults { not_ready_seconds: 20, unreachable_seconds: 40, override_stock }
}

fn unreachable_limit(defaults: Defaults, list: &str) -> Option<u64> {
    let written = tolerations(&list.replace("KEY", UNREACHABLE));
    limit(&defaults.apply(&written), &taint(UNREACHABLE)).map(|it| it.as_secs())
}

#[test]
fn only_a_pod_that_says_nothing_gets_the_default() {
    let table = [
        ("[]", Some(40)),
        ("[{key: KEY, operator: Exists, effect: NoSchedule}]", Some(40)),
        ("[{key: KEY, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]", Some(300)),
        ("[{operator: Exists}]", None),
        ("[{key: KEY, value: other}]", Some(0)),
    ];
    for (list, want) in table {
        assert_eq!(unreachable_limit(defaults(false), list), want, "{list}");
    }
}

#[test]
fn overriding_touches_only_what_the_stock_plugin_writes() {
    let table = [
        ("[]", Some(40)),
        ("[{key: KEY, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]", Some(40)),
        ("[{key: KEY, operator: Exists, effect: NoExecute, tolerationSeconds: 301}]", Some(301)),
        ("[{key: KEY, operator: Equal, effect: NoExecute, tolerationSeconds: 300}]", Some(300)),
        ("[{operator: Exists, effect: NoExecute, tolerationSeconds: 300}]", Some(300)),
        ("[{key: KEY, operator: Exists, effect: NoExecute}]", None),
    ];
    for (list, want) in table {
        assert_eq!(unreachable_limit(defaults(true), list), want, "{list}");
    }
}

#[tokio::test]
async fn defaulting_agrees_with_a_real_api_servers_plugin() -> Result<()> {
    let flags = [
        "--default-not-ready-toleration-seconds=20",
        "--default-unreachable-toleration-seconds=40",
    ];
    let plane = ControlPlane::start(&flags).await?;
    let mut rng = fastrand::Rng::with_seed(1);
    let mut added = [0; 3];
    for _ in 0..400 {
        let list = random_tolerations(&mut rng);
        let path = "/api/v1/namespaces/default/pods?dryRun=All";
        let admitted = plane.client.post(path, &pod("p", "n", &list)).await?;
        let written = decode_tolerations(&list);
        let theirs = decode_tolerations(&admitted["spec"]["tolerations"]);
        assert_eq!(*defaults(false).apply(&written), theirs, "{list}");
        added[theirs.len() - written.len()] += 1;
    }
    assert!(
        added.iter().all(|&lists| lists >= 40),
        "too few lists got 0, 1 or 2 defaults: {added:?}"
    );
    Ok(())
}
