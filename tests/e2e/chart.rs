//! The chart, with the real `helm`. The tests play the kubelet, and start what its pods would.

use std::{fs, path::Path, process::Command, time::Duration};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use testbed::{
    client::path_of,
    control_plane::ADMIN,
    controller::{Controller, isolated},
    manifests::project_file,
    objects::{pod, pod_path, tolerating, yaml},
    process::{Process, run},
    secs,
    snapshots::{printed, with},
    wait_until,
};

use crate::test_cluster::{
    COUNTING, DELETED, EVICTED, NODE, PLANNED, TestCluster, UNREACHABLE, assert_not_before, binary,
};

const LEADER: &str = "taint_evictor_leader";
const IMAGE: &str = "--set image.repository=example.com/taint-evictor";
const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/// The names of its objects of these kinds.
fn made_by_the_chart(cluster: &TestCluster, kinds: &str) -> Result<String> {
    cluster.plane.kubectl(&[
        "get",
        kinds,
        "-A",
        "-l=app.kubernetes.io/name=taint-evictor",
        "-o=name",
    ])
}

/// The command of a workload's pod, with its account's token and its policy.
async fn command_of(cluster: &TestCluster, path: &str) -> Result<Command> {
    let (plane, workload) = (&cluster.plane, cluster.client.get(path).await?);
    let namespace = workload["metadata"]["namespace"].as_str().unwrap();
    let spec = &workload["spec"]["template"]["spec"];
    if let Some(name) = spec["volumes"][0]["configMap"]["name"].as_str() {
        let map = cluster
            .client
            .get(&format!("/api/v1/namespaces/{namespace}/configmaps/{name}"))
            .await?;
        fs::write(plane.dir().join("policy.yaml"), map["data"]["policy.yaml"].as_str().unwrap())?;
    }
    let account = spec["serviceAccountName"].as_str().unwrap();
    let args = spec["containers"][0]["args"].as_array().unwrap().iter();
    let mut command = isolated(binary(), plane.dir());
    command.args(args.map(|it| it.as_str().unwrap().replace("/etc/taint-evictor/", "")));
    command.env("KUBECONFIG", plane.kubeconfig_of(namespace, account, &plane.cluster()).await?);
    Ok(command)
}

async fn start(cluster: &TestCluster, deployment: &str) -> Result<Controller> {
    Controller::start(&mut command_of(cluster, deployment).await?, cluster.plane.dir())
        .await?
        .ready()
        .await
}

/// Does to a webhook what AKS does, as a field manager of its own. Returns the selector that results.
async fn add_to_the_namespace_selector(cluster: &TestCluster, path: &str) -> Result<Value> {
    let mut webhooks = cluster.client.get(path).await?["webhooks"].take();
    let terms = &mut webhooks[0]["namespaceSelector"]["matchExpressions"];
    let added = yaml("{key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}");
    *terms = terms.as_array().into_iter().flatten().cloned().chain([added]).collect();
    let as_aks = format!("{path}?fieldManager=admissionsenforcer");
    let mut patched = cluster.client.patch(&as_aks, &json!({"webhooks": webhooks})).await?;
    Ok(patched["webhooks"][0]["namespaceSelector"].take())
}

#[tokio::test]
async fn the_chart_goes_from_shadow_mode_to_taking_over_under_any_name_and_leaves_nothing()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let (plane, client) = (&cluster.plane, &cluster.client);
    let restricted = "{apiVersion: v1, kind: Namespace, metadata: {name: '404', labels: {pod-security.kubernetes.io/warn: restricted}}}";
    client.create(&yaml(restricted)).await?;
    let deployment = "/apis/apps/v1/namespaces/404/deployments/r7-up-taint-evictor";
    let installed =
        printed(&mut plane.helm(&format!("install 7.up chart -n 404 {IMAGE} --set mode=shadow"))?);
    assert_eq!((installed.code, &*installed.err), (0, ""));
    let shadow = start(&cluster, deployment).await?;
    let pod = cluster.pod("p", 0).await?;
    cluster.taint(PLANNED).await?;
    shadow.logged("the controllers differ").await?;
    drop(shadow);
    assert!(!client.is_terminating("p").await?);

    let values = "mode=evict,flags.pdb-timeout=1h,networkPolicy.enabled=true,webhook.enabled=true";
    let upgraded = printed(
        &mut plane.helm(&format!("upgrade 7.up chart -n 404 --reuse-values --set {values}"))?,
    );
    assert_eq!((upgraded.code, &*upgraded.err), (0, ""));
    let controller = start(&cluster, deployment).await?;
    cluster.leaves(&pod, EVICTED).await?;
    let status = controller.admin.get("/status").await?;
    assert_eq!(status["settings"]["flags"]["pdb-timeout"], "1h");
    let lease = "/apis/coordination.k8s.io/v1/namespaces/404/leases/r7-up-taint-evictor";
    let holder = client.get(lease).await?["spec"]["holderIdentity"].take();
    let webhook = format!("{WEBHOOKS}/r7-up-taint-evictor");
    let selector = add_to_the_namespace_selector(&cluster, &webhook).await?;
    run(&mut plane.helm("upgrade 7.up chart -n 404 --reuse-values --set replicas=3")?)?;
    assert_eq!(client.get(&webhook).await?["webhooks"][0]["namespaceSelector"], selector);
    assert!(holder.is_string() && client.get(lease).await?["spec"]["holderIdentity"] == holder);
    let said = printed(&mut cluster.command_as(ADMIN, "status")?).err;
    assert!(said.contains("the holder of the Lease r7-up-taint-evictor, is no pod"), "{said}");

    drop(controller);
    run(&mut plane.helm("uninstall 7.up -n 404")?)?;
    let kinds = "deploy,svc,cm,sa,lease,pdb,netpol,role,clusterrole,clusterrolebinding,flowschema,pc,mutatingwebhookconfiguration";
    assert_eq!(made_by_the_chart(&cluster, kinds)?, "");
    Ok(())
}

/// An admission policy that stands in for a managed cluster's own. It denies what fails `expression`.
async fn restrict(cluster: &TestCluster, name: &str, rules: &str, expression: &str) -> Result<()> {
    let policy = json!({
        "matchConstraints": {"resourceRules": yaml(rules)},
        "validations": [{"expression": expression, "message": name}],
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    for (kind, spec) in
        [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)]
    {
        let version = "admissionregistration.k8s.io/v1";
        let object =
            json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec});
        cluster.client.create(&object).await?;
    }
    Ok(())
}

/// Waits until a dry run of this kubectl command is denied with these words.
async fn is_denied(cluster: &TestCluster, command: &[&str], words: &str) -> Result<()> {
    let args = [command, &["--dry-run=server"]].concat();
    wait_until(words, async || {
        Ok(cluster.plane.kubectl(&args).is_err_and(|error| error.to_string().contains(words)))
    })
    .await
}

#[tokio::test]
async fn the_chart_takes_over_a_cluster_that_guards_its_system_namespace_and_forbids_wildcards()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let (plane, client) = (&cluster.plane, &cluster.client);
    let (ours, theirs) = (
        "system:serviceaccount:ops:taint-evictor",
        "system:serviceaccount:kube-system:node-controller",
    );
    let writes = "[{apiGroups: [''], apiVersions: [v1], resources: ['*/*'], operations: ['*'], scope: Namespaced}]";
    let elsewhere =
        format!("request.namespace != 'kube-system' || request.userInfo.username != '{ours}'");
    restrict(&cluster, "managed-namespace", writes, &elsewhere).await?;
    let workloads = "[{apiGroups: [apps, batch], apiVersions: [v1], resources: [deployments, jobs], operations: [CREATE]}]";
    let keyed = "object.spec.template.spec.?tolerations.orValue([]).all(it, has(it.key))";
    restrict(&cluster, "no-wildcard", workloads, keyed).await?;
    let base = project_file("manifests/base/deployment.yaml");
    client.add_namespace("taint-evictor").await?;
    is_denied(&cluster, &["create", "-f", &base.to_string_lossy()], "no-wildcard").await?;
    let values = "standDown.enabled=true,standDown.exceptNamespaces={kube-system,kube-public},\
        policy.rules[0].name=all,policy.rules[0].ignore=false --set-json wildcardTolerations=[]";
    let install =
        format!("install taint-evictor chart -n ops --create-namespace {IMAGE} --set {values}");
    run(&mut plane.helm(&install)?)?;

    let system = with(pod("dns", NODE, &json!([])), "metadata: {namespace: kube-system}");
    let (system, app) = (client.run_pod(&system).await?, cluster.pod("app", 0).await?);
    is_denied(
        &cluster,
        &["delete", "pod/dns", "-n=kube-system", "--as", ours],
        "managed-namespace",
    )
    .await?;
    is_denied(&cluster, &["delete", "pod/app", "--as", theirs], "taint-evictor removes").await?;
    let controller =
        start(&cluster, "/apis/apps/v1/namespaces/ops/deployments/taint-evictor").await?;
    let plan = format!(
        "plan --like-controller --endpoint http://{} --node {NODE} --taint {PLANNED} -o wide",
        controller.address
    );
    let planned = printed(&mut cluster.command_as(ADMIN, &plan)?);
    assert!(planned.out.contains("The policy ignores its taint"), "{}{}", planned.out, planned.err);

    client.set_taints(NODE, &[PLANNED, UNREACHABLE]).await?;
    cluster.leaves(&app, EVICTED).await?;
    let ignored = controller.logged("taint ignored").await?;
    assert_eq!(
        [&ignored["pod"], &ignored["rule"]],
        ["kube-system/dns", "standDown.exceptNamespaces"]
    );
    // Only now, or it could win a race and hide that. Its start ends when it has deleted a pod of kube-public.
    let _built_in = plane.start_built_in(&["--use-service-account-credentials"]).await?;
    cluster.leaves(&system, DELETED).await?;
    assert_eq!(controller.metric("taint_evictor_removals_denied_total").await?, Some(0.0));
    Ok(())
}

#[tokio::test]
async fn uninstalling_puts_the_detached_pods_back_once_the_controller_has_stopped() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (plane, client) = (&cluster.plane, &cluster.client);
    let rule = "--set policy.rules[0].name=all,policy.rules[0].replaceFirst=true,nameOverride=te";
    run(&mut plane
        .helm(&format!("install ops chart -n infra --create-namespace {IMAGE} {rule}"))?)?;
    client.create(&yaml(include_str!("../cases/detached-pod.yaml"))).await?;
    client.create(&yaml(include_str!("../cases/detached-pod-v2.yaml"))).await?;
    let is_confined = async |account: &str| {
        let user = format!("--as=system:serviceaccount:infra:{account}");
        let tried = || plane.kubectl(&["label", "pod", "stored", "a=b", "--dry-run=server", &user]);
        wait_until(&user, async || {
            Ok(tried().is_err_and(|it| it.to_string().contains("may change no label")))
        })
        .await
    };
    // `kubectl label` reads the pod first.
    plane.kubectl(&["create", "clusterrole", "read", "--verb=get", "--resource=pods"])?;
    plane.kubectl(&[
        "create",
        "clusterrolebinding",
        "read",
        "--clusterrole=read",
        "--group=system:serviceaccounts",
    ])?;
    is_confined("ops-te").await?;
    let mut replica = with(pod("replica", NODE, &json!([])), "metadata: {namespace: infra}");
    let deployment = client.get("/apis/apps/v1/namespaces/infra/deployments/ops-te").await?;
    replica["metadata"]["labels"] = deployment["spec"]["template"]["metadata"]["labels"].clone();
    client.create(&replica).await?;

    let mut helm =
        Process::start(&mut plane.helm("uninstall ops -n infra")?, &plane.dir().join("helm.log"))?;
    let job = "/apis/batch/v1/namespaces/infra/jobs/ops-te-reattach";
    wait_until("the hook", async || helm.ensure_running().and(Ok(client.is_ok(job).await))).await?;
    is_confined("ops-te-reattach").await?;
    let mut hook =
        Process::start(&mut command_of(&cluster, job).await?, &plane.dir().join("hook.log"))?;
    let hash = async || -> Result<Value> {
        Ok(client.get(&pod_path("stored")).await?["metadata"]["labels"]["pod-template-hash"].take())
    };
    tokio::time::sleep(secs(2.0)).await;
    hook.ensure_running()?;
    assert_eq!(hash().await?, "taint-evictor-detached");
    client.delete(&format!("{}?gracePeriodSeconds=0", path_of(&replica)?)).await?;
    assert!(hook.exit().await?.success(), "{}", hook.log());
    assert_eq!(hash().await?, "5d4f8b7c9");
    let owners = client.get(&pod_path("stored-v2")).await?["metadata"]["ownerReferences"].take();
    assert!(owners[0]["kind"] == "ReplicaSet" && owners[0]["controller"] == true, "{owners}");

    let now = client.get(job).await?["metadata"]["creationTimestamp"].take();
    let conditions =
        ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
    let done =
        json!({"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions});
    client.patch(&format!("{job}/status"), &json!({"status": done})).await?;
    assert!(helm.exit().await?.success(), "{}", helm.log());
    let kinds = "job,sa,clusterrole,clusterrolebinding,validatingadmissionpolicy,validatingadmissionpolicybinding";
    assert_eq!(made_by_the_chart(&cluster, kinds)?, "");
    Ok(())
}

#[tokio::test]
async fn a_countdown_outlasts_going_from_the_first_manifests_to_these_and_on_to_the_chart()
-> Result<()> {
    let cluster = TestCluster::new().await?;
    let deployment = "/apis/apps/v1/namespaces/taint-evictor/deployments/taint-evictor";
    let apply =
        |flag, path: &Path| cluster.plane.kubectl(&["apply", flag, &path.to_string_lossy()]);
    apply("-f", &project_file("tests/cases/first-manifests.yaml"))?;
    let uid = cluster.client.get(deployment).await?["metadata"]["uid"].take();
    let mut leader = start(&cluster, deployment).await?;
    let pod = cluster.pod("p", 3600).await?;
    let tainted = cluster.taint(PLANNED).await?;
    leader.wait_for_metric(COUNTING, 1).await?;
    let end = leader.logged("eviction scheduled").await?["deadline"].take();

    let take_over = format!(
        "install taint-evictor chart -n taint-evictor {IMAGE} --take-ownership --force-conflicts"
    );
    for is_chart in [false, true] {
        if is_chart {
            run(&mut cluster.plane.helm(&take_over)?)?;
        } else {
            apply("-k", &project_file("manifests"))?;
        }
        let next = start(&cluster, deployment).await?;
        assert_eq!(
            (leader.metric(LEADER).await?, next.metric(LEADER).await?),
            (Some(1.0), Some(0.0))
        );
        leader.stop().await?;
        leader = next;
        leader.wait_for_metric(LEADER, 1).await?;
        // The taint's recorded time is cut to the second, and so rounded up.
        let told = leader.logged("eviction scheduled").await?["deadline"].take();
        let [end, told] = [&end, &told].map(|it| it.as_str().unwrap().parse::<DateTime<Utc>>());
        assert!((-1..=1).contains(&(told? - end?).num_seconds()));
    }
    assert_eq!(cluster.client.get(deployment).await?["metadata"]["uid"], uid);

    // The same clock now has to run for only a little longer than it has.
    let seconds = tainted.elapsed().as_secs() + 2;
    cluster.client.set_tolerations("p", &tolerating("", Some(seconds.try_into()?))).await?;
    assert_not_before(
        cluster.leaves(&pod, EVICTED).await?.at,
        tainted,
        Duration::from_secs(seconds),
    );
    Ok(())
}
