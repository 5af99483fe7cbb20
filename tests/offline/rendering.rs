//! What the chart and the kustomize tree render to, with no cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
    process::Command,
};

use serde_json::{Value, json};
use testbed::{
    binaries::program,
    controller::isolated,
    manifests::{helm, project_file},
    objects::yaml,
    process::run,
    snapshots::{Printed, printed},
};

const EVERYTHING: &str = "--values ../tests/cases/chart-values.yaml";
const COMPONENTS: &str =
    "monitoring namespace-labels replace-first webhook cert-manager stand-down";
const OWN: &str = "taint-evictor --namespace taint-evictor";

/// By kind and name.
type Objects = BTreeMap<String, Value>;

fn template(args: &str) -> Printed {
    let home = tempfile::tempdir().unwrap();
    let (release, flags) = args.split_once(' ').unwrap_or((args, ""));
    let mut helm = helm(home.path()).unwrap();
    helm.args(["template", release, "chart", "--set=image.repository=taint-evictor"]);
    printed(helm.args(flags.split_whitespace()))
}

fn objects(Printed { code, out, err }: Printed) -> Objects {
    assert_eq!(code, 0, "{err}");
    let all: Vec<Value> = serde_saphyr::from_multiple(&out).unwrap();
    let key = |it: &Value| {
        format!("{}/{}", it["kind"].as_str().unwrap(), it["metadata"]["name"].as_str().unwrap())
    };
    let is_hook = |it: &&Value| it["metadata"]["annotations"]["helm.sh/hook"].is_string();
    let lasting: Vec<_> = all.iter().filter(|it| !is_hook(it)).map(key).collect();
    assert_eq!(lasting.iter().collect::<BTreeSet<_>>().len(), lasting.len(), "two have one name");
    let objects: Objects = all.iter().map(|it| (key(it), it.clone())).collect();
    objects
}

/// A user's overlay of `root`.
fn kustomized(root: &str, namespace: &str, components: &str) -> Objects {
    let dir = tempfile::tempdir().unwrap();
    run(Command::new("cp").arg("-R").arg(project_file("manifests")).arg(dir.path())).unwrap();
    let components: Vec<_> =
        components.split_whitespace().map(|it| format!("manifests/components/{it}")).collect();
    let images = json!([{"name": "taint-evictor", "newTag": env!("CARGO_PKG_VERSION")}]);
    let overlay = json!({"images": images, "namespace": namespace, "resources": [root], "components": components});
    fs::write(dir.path().join("kustomization.yaml"), overlay.to_string()).unwrap();
    objects(printed(isolated(&program("kubectl").unwrap(), dir.path()).arg("kustomize")))
}

/// Without what is meant to differ.
fn comparable(mut objects: Objects) -> Objects {
    fn remove(object: &mut Value, parent: &str, keys: &[&str]) {
        if let Some(Value::Object(fields)) = object.pointer_mut(parent) {
            fields.retain(|key, _| !keys.contains(&&**key));
        }
    }
    objects.retain(|key, it| {
        !key.starts_with("Namespace/") && !key.ends_with("-reattach") && it["rules"] != json!([])
    });
    for (key, object) in &mut objects {
        let helm_s_own = [
            "app.kubernetes.io/instance",
            "app.kubernetes.io/version",
            "app.kubernetes.io/managed-by",
        ];
        remove(object, "/metadata/labels", &helm_s_own);
        // The chart spells these defaults of Kubernetes out.
        remove(object, "/spec", &["revisionHistoryLimit"]);
        remove(object, "/spec/template/spec", &["dnsPolicy", "terminationGracePeriodSeconds"]);
        // kustomize takes the kinds that it does not know for namespaced.
        if key.starts_with("ValidatingAdmissionPolicy") || key.starts_with("FlowSchema") {
            remove(object, "/metadata", &["namespace"]);
        }
        match &**key {
            // Only the chart knows the account's name.
            "ValidatingAdmissionPolicy/taint-evictor-replace-first" => {
                remove(object, "/spec", &["matchConditions"]);
            }
            // The tree names its own namespace in a selector, which overlays patch, and the chart in a condition.
            "MutatingWebhookConfiguration/taint-evictor" => {
                let webhook = object["webhooks"][0].as_object_mut().unwrap();
                if let Some(selector) = webhook.remove("namespaceSelector") {
                    let exempt = &selector["matchExpressions"][0]["values"];
                    let expression = format!("!(request.namespace in {exempt})");
                    let condition =
                        json!({"name": "not-an-exempt-namespace", "expression": expression});
                    webhook.insert("matchConditions".into(), json!([condition]));
                }
            }
            "ConfigMap/taint-evictor-policy" => {
                object["data"]["policy.yaml"] =
                    yaml(object["data"]["policy.yaml"].as_str().unwrap());
                remove(object, "/data/policy.yaml", &["rules"]);
            }
            _ => {}
        }
    }
    objects
}

#[track_caller]
fn assert_same(chart: Objects, tree: Objects) {
    let (chart, tree) = (comparable(chart), comparable(tree));
    assert_eq!(chart.keys().collect::<Vec<_>>(), tree.keys().collect::<Vec<_>>());
    for (key, object) in &chart {
        assert!(*object == tree[key], "{key}:\nchart: {object}\ntree:  {}", tree[key]);
    }
}

#[test]
fn the_chart_and_the_kustomize_tree_agree_in_our_namespace_and_in_any_other() {
    assert_same(objects(template(OWN)), kustomized("manifests", "", ""));
    assert_same(
        objects(template(&format!("{OWN} {EVERYTHING}"))),
        kustomized("manifests", "", COMPONENTS),
    );
    let elsewhere = kustomized("manifests", "mine", COMPONENTS);
    assert_eq!(elsewhere["Namespace/mine"]["metadata"], json!({"name": "mine", "labels": {}}));
    assert_same(
        objects(template(&format!("taint-evictor --namespace mine {EVERYTHING}"))),
        elsewhere,
    );

    let mut shadow = kustomized("manifests/shadow", "", "");
    // It binds the Role that the tree leaves empty.
    shadow.remove("RoleBinding/taint-evictor");
    assert_same(objects(template(&format!("{OWN} --set mode=shadow"))), shadow);
}

#[test]
fn an_existing_namespace_is_left_out_and_still_exempt() {
    let objects = kustomized("manifests", "mine", "existing-namespace stand-down");
    assert!(!objects.keys().any(|it| it.starts_with("Namespace/")));
    let binding = &objects["ValidatingAdmissionPolicyBinding/taint-evictor-stand-down"];
    let exempt = &binding["spec"]["matchResources"]["namespaceSelector"]["matchExpressions"][0];
    assert_eq!(exempt["values"], json!(["mine"]));
}

#[test]
fn the_chart_renders_the_same_each_time_and_two_releases_share_no_object() {
    let args = |release: &str| format!("{release} {EVERYTHING} --set networkPolicy.enabled=true");
    assert_eq!(template(&args("a")).out, template(&args("a")).out);
    let [first, second] =
        ["1", "2"].map(|it| objects(template(&args(&format!("{}{it}", "x".repeat(52))))));
    assert!(first.keys().all(|it| !second.contains_key(it)));
    let names =
        first.iter().filter(|(key, _)| key.starts_with("Service/") || key.starts_with("Job/"));
    assert_eq!(
        names.filter(|(_, it)| it["metadata"]["name"].as_str().unwrap().len() <= 63).count(),
        3
    );
}

#[test]
fn the_rights_follow_from_the_policy() {
    for (values, want) in [
        ("policy.rules[0].settle=1s", ""),
        ("policy.rules[0].replaceFirst=false", ""),
        ("policy.rules[0].replaceFirst=true", "-reattach -replace-first"),
        ("policy.rules[0].unblockDrain=true", "-reattach -replace-first"),
        ("policy.rules[0].drain=true", "-reattach -replace-first"),
        ("rbac.replaceFirst=true", "-reattach -replace-first"),
        ("policy.rules[0].replaceFirst=true,mode=shadow", ""),
        ("policy.rules[0].match.namespaceSelector.matchLabels.a=b", "-namespace-labels"),
    ] {
        let objects = objects(template(&format!("{OWN} --set policy.rules[0].name=r,{values}")));
        let suffixes = |kind: &str| {
            let prefix = format!("{kind}/taint-evictor");
            objects.keys().filter_map(|it| it.strip_prefix(&prefix)).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(suffixes("ClusterRoleBinding").trim(), want, "{values}");
        assert_eq!(
            suffixes("ValidatingAdmissionPolicyBinding"),
            want.replace("-namespace-labels", "")
        );
    }
}

#[test]
fn a_misspelt_or_harmful_value_is_refused_by_name() {
    for (values, words) in [
        ("replica=1", "replica"),
        ("webhook.certManager.enable=true", "enable"),
        ("resources.limit.cpu=1", "limit"),
        ("flags.pdb-timout=1m", "pdb-timout"),
        ("flags.pdb-timeout=10", "pdb-timeout"),
        ("flags.leader-elect=false", "leader-elect"),
        ("policy.rules[0].name=r,policy.rules[0].replacefirst=true", "replacefirst"),
        ("mode=null", "mode"),
        ("service.port=null", "port"),
        ("replicas=0,standDown.enabled=true", "no controller to remove pods"),
        ("image.repository=", "set image.repository"),
        ("mode=shadow,standDown.enabled=true", "no controller to remove pods"),
        ("standDown.exceptNamespaces={kube-*}", "exceptNamespaces"),
    ] {
        let Printed { code, err, .. } = template(&format!("x --set {values}"));
        assert!(code == 1 && err.contains(words), "{values}: {err}");
    }
}

#[test]
fn the_charts_schema_has_the_policys_rules_and_every_flag_that_the_chart_does_not_set() {
    let read =
        |path| serde_json::from_slice::<Value>(&fs::read(project_file(path)).unwrap()).unwrap();
    let (chart, policy) =
        (read("manifests/chart/values.schema.json"), read("manifests/policy/schema.json"));
    assert_eq!(chart["properties"]["policy"]["properties"]["rules"], policy["properties"]["rules"]);
    for (name, definition) in policy["definitions"].as_object().unwrap() {
        let is_for_rules = name != "ApiVersion" && name != "Kind";
        assert!(
            !is_for_rules || chart["definitions"][name] == *definition,
            "copy {name} into the chart"
        );
    }

    let binary = Path::new(env!("CARGO_BIN_EXE_taint-evictor"));
    let help = printed(isolated(binary, &project_file("")).args(["run", "-h"])).out;
    let mut flags: Vec<_> =
        help.lines().filter_map(|it| it.strip_prefix("      --")?.split(' ').next()).collect();
    let own = "listen mode policy kubeconfig context pod-name leader-elect leader-elect-resource-name leader-elect-resource-namespace";
    flags.retain(|flag| !own.split(' ').any(|it| it == *flag));
    flags.sort_unstable();
    let known = chart["properties"]["flags"]["properties"].as_object().unwrap();
    assert_eq!(known.keys().collect::<Vec<_>>(), flags);
}

#[test]
fn unusual_values_render_objects_that_work() {
    let rule = "policy.rules[0].name=r,policy.rules[0].replaceFirst=true";
    let own_roles = objects(template(&format!("{OWN} --set {rule},rbac.create=false")));
    let job = &own_roles["Job/taint-evictor-reattach"]["spec"]["template"]["spec"];
    assert_eq!(job["serviceAccountName"], "taint-evictor");
    let shadow = objects(template(&format!("{OWN} --set mode=shadow,rbac.replaceFirst=true")));
    assert!(shadow.contains_key("Job/taint-evictor-reattach"));

    let nulls = "policy.rules=null,flags.pdb-timeout=null,commonAnnotations=null,podLabels=null";
    let odd = objects(template(&format!("system --set {nulls} --set-json image.tag=20250101")));
    let policy = odd["ConfigMap/rsystem-taint-evictor-policy"]["data"]["policy.yaml"].as_str();
    assert_eq!(yaml(policy.unwrap())["rules"], json!([]));
    let container =
        &odd["Deployment/rsystem-taint-evictor"]["spec"]["template"]["spec"]["containers"][0];
    assert!(
        container["image"] == "taint-evictor:20250101"
            && !container["args"].to_string().contains("pdb")
    );
}

#[test]
fn the_ca_bundle_is_left_to_cert_manager_where_that_writes_it() {
    for (managed, want) in [(false, json!("cGVt")), (true, Value::Null)] {
        let values = "webhook.enabled=true,webhook.caBundle=pem,webhook.certManager.enabled";
        let objects = objects(template(&format!("{OWN} --set {values}={managed}")));
        let webhook = &objects["MutatingWebhookConfiguration/taint-evictor"]["webhooks"][0];
        assert_eq!(webhook["clientConfig"]["caBundle"], want);
    }
}

#[test]
fn namespaces_are_left_to_the_built_in_controller_only_while_it_is_stood_down_elsewhere() {
    let values = "standDown.exceptNamespaces={kube-system},webhook.enabled=true";
    let render =
        |more: &str| template(&format!("{OWN} --set {values},policy.rules[0].name=mine,{more}"));
    assert!(
        !objects(render("standDown.enabled=false"))
            .values()
            .any(|it| { it["kind"] != "FlowSchema" && it.to_string().contains("kube-system") })
    );

    let objects = objects(render("standDown.enabled=true"));
    let webhook = &objects["MutatingWebhookConfiguration/taint-evictor"]["webhooks"][0];
    assert_eq!(
        webhook["matchConditions"][0]["expression"],
        r#"!(request.namespace in ["taint-evictor","kube-system"])"#
    );

    let rules: Vec<_> = (1..1000).map(|it| format!("policy.rules[{it}].name=r{it}")).collect();
    let Printed { code, err, .. } = render(&format!("standDown.enabled=true,{}", rules.join(",")));
    assert!(code == 1 && err.contains("may have 999"), "{err}");
}

#[test]
fn a_value_replaces_the_wildcard_toleration_in_every_pod_that_has_it() {
    let dead = ["not-ready", "unreachable", "out-of-service"]
        .map(|it| format!("node.kubernetes.io/{it} "));
    for (value, want) in [
        ("--set tolerations[0].key=more", "* more"),
        ("--set tolerations[0].key=more,wildcardTolerations[0].key=mine", "mine more"),
        ("--set-json wildcardTolerations=[]", ""),
    ] {
        let objects = objects(template(&format!("{OWN} {EVERYTHING} {value}")));
        let keys = |workload: &str| {
            let list = objects[workload]["spec"]["template"]["spec"]["tolerations"].as_array();
            let keys = list.into_iter().flatten().map(|it| it["key"].as_str().unwrap_or("*"));
            keys.collect::<Vec<_>>().join(" ")
        };
        assert_eq!(keys("Deployment/taint-evictor"), (dead.concat() + want).trim());
        assert_eq!(keys("Job/taint-evictor-reattach"), want);
        assert!(!keys("Deployment/taint-evictor-webhook").contains('*'));
    }
}

/// Stands in for a network plugin: whether a policy lets a call out to a peer, which is given as the policy would name it.
fn lets_out(policy: &Value, protocol: &str, port: u16, peer: &Value) -> bool {
    let covers = |list: &Value, item: &Value| {
        list.as_array().is_none_or(|list| list.is_empty() || list.contains(item))
    };
    let port = json!({"protocol": protocol, "port": port});
    let mut rules = policy["spec"]["egress"].as_array().into_iter().flatten();
    rules.any(|rule| covers(&rule["ports"], &port) && covers(&rule["to"], peer))
}

#[test]
fn the_pods_that_call_the_api_server_may_look_up_its_name() {
    let [api, dns] = ["10.0.0.1/32", "10.0.0.10/32"].map(|it| json!({"ipBlock": {"cidr": it}}));
    for (values, to_dns, to_others) in [
        (format!("networkPolicy.apiServer.to=[{api}]"), true, true),
        (format!("networkPolicy.dns.to=[{dns}]"), true, false),
        ("networkPolicy.dns.ports=[]".to_owned(), false, false),
    ] {
        let args =
            format!("{OWN} {EVERYTHING} --set networkPolicy.enabled=true --set-json {values}");
        let objects = objects(template(&args));
        for name in ["NetworkPolicy/taint-evictor", "NetworkPolicy/taint-evictor-reattach"] {
            let policy = &objects[name];
            for (protocol, port) in [("UDP", 53), ("TCP", 53), ("UDP", 5353), ("UDP", 8053)] {
                let passes = [&dns, &api].map(|peer| lets_out(policy, protocol, port, peer));
                assert_eq!(passes, [to_dns, to_others], "{name}, {values}: {protocol} {port}");
            }
            assert!(lets_out(policy, "TCP", 443, &api) && !lets_out(policy, "TCP", 80, &dns));
        }
        assert!(!lets_out(&objects["NetworkPolicy/taint-evictor-webhook"], "UDP", 53, &dns));
    }
}

#[test]
fn with_the_hook_turned_off_no_hook_is_left_and_nothing_else_changes() {
    let all = format!("{OWN} {EVERYTHING} --set networkPolicy.enabled=true");
    let is_hook = |object: &Value| object["metadata"]["annotations"]["helm.sh/hook"].is_string();
    let (hooks, lasting): (Objects, Objects) =
        objects(template(&all)).into_iter().partition(|(_, object)| is_hook(object));
    assert!(hooks.contains_key("ClusterRole/taint-evictor-reattach"));
    assert_eq!(objects(template(&format!("{all},reattachHook.enabled=false"))), lasting);
}

/// `helm upgrade --reuse-values` renders with the old chart's values.yaml.
#[test]
fn the_values_that_an_older_release_lacks_have_their_defaults_without_values_yaml() {
    let all = format!("{OWN} {EVERYTHING} --set networkPolicy.enabled=true");
    let newer =
        ["standDown.exceptNamespaces", "wildcardTolerations", "networkPolicy.dns", "reattachHook"];
    let absent = newer.map(|it| format!(",{it}=null")).concat();
    assert_eq!(objects(template(&format!("{all}{absent}"))), objects(template(&all)));
}
