//! What the admission policy lets the controller's account do to a pod.

use anyhow::{Result, ensure};
use http::Method;
use serde_json::{Value, json};
use testbed::{client::Client, manifests::project_file, snapshots::with, wait_until};

use super::{App, MARKER, POLICY, WorkloadCluster};

const HASH: &str = "taint-evictor/pod-template-hash";
const OTHER_UID: &str = "11111111-2222-3333-4444-555555555555";

/// Patches one pod as the controller's account.
struct Account {
    client: Client,
    pod: String,
}

impl Account {
    async fn on(app: &App<'_>) -> Result<Self> {
        let plane = &app.cluster.base.plane;
        let kubeconfig = plane.service_account_kubeconfig(&plane.cluster()).await?;
        Ok(Self { client: Client::from_kubeconfig(&kubeconfig).await?, pod: app.pod_path() })
    }

    /// Whether the policy lets the patch through. A refusal by anything else is an error.
    async fn send(&self, query: &str, patch: &Value) -> Result<bool> {
        let (url, kind) =
            (format!("{}?{query}", self.pod), "application/strategic-merge-patch+json");
        let (code, reply) = self.client.send(Method::PATCH, &url, kind, patch).await?;
        let is_denied = reply.contains("denied request: taint-evictor may");
        ensure!(code.is_success() || is_denied, "{patch}: {reply}");
        Ok(!is_denied)
    }

    async fn may(&self, metadata: &Value) -> Result<bool> {
        self.send("dryRun=All", &json!({"metadata": metadata})).await
    }

    async fn may_do_each(&self, changes: &[Value]) -> Result<()> {
        for metadata in changes {
            assert!(self.may(metadata).await?, "denied: {metadata}");
        }
        Ok(())
    }

    async fn may_do_none(&self, changes: &[Value]) -> Result<()> {
        for metadata in changes {
            assert!(!self.may(metadata).await?, "allowed: {metadata}");
        }
        Ok(())
    }

    async fn does(&self, metadata: &Value) -> Result<()> {
        ensure!(self.send("", &json!({"metadata": metadata})).await?, "denied: {metadata}");
        Ok(())
    }
}

/// The parts of the patches for one pod. Each patch is of its `metadata`.
struct Patches {
    hash: Value,
    replica_set: Value,
    /// The reference that a detached pod has to its Deployment.
    deployment: Value,
}

impl Patches {
    async fn of(app: &App<'_>) -> Result<Self> {
        let uid = app.client.get(&app.deployment).await?["metadata"]["uid"].take();
        let reference = "apiVersion: apps/v1, kind: Deployment, name: web, controller: true";
        Ok(Self {
            hash: app.pod["metadata"]["labels"]["pod-template-hash"].clone(),
            replica_set: app.pod["metadata"]["ownerReferences"][0]["uid"].clone(),
            deployment: with(json!({"uid": uid}), reference),
        })
    }

    fn replica_set_controls(&self, controller: bool) -> Value {
        json!({"uid": self.replica_set, "controller": controller})
    }

    /// Version 1 of the marks, and these references too.
    fn detach_adding(&self, owners: &[Value]) -> Value {
        let owners = [&[self.replica_set_controls(false)], owners].concat();
        json!({
            "labels": {"pod-template-hash": MARKER},
            "annotations": {HASH: self.hash, "taint-evictor/detached-at": "2026-01-31T18:00:00Z"},
            "ownerReferences": owners,
        })
    }

    fn detach(&self) -> Value {
        let count = "annotations: {taint-evictor/available-before: '1'}";
        with(self.detach_adding(std::slice::from_ref(&self.deployment)), count)
    }

    fn restore_label(&self) -> Value {
        json!({
            "labels": {"pod-template-hash": self.hash},
            "annotations": {HASH: null, "taint-evictor/detached-at": null},
        })
    }

    fn put_back_with(&self, owners: &[Value]) -> Value {
        let mut patch = self.restore_label();
        patch["annotations"]["taint-evictor/available-before"] = Value::Null;
        patch["ownerReferences"] = [owners, &[removal(&self.deployment["uid"])]].concat().into();
        patch
    }

    fn put_back(&self) -> Value {
        self.put_back_with(&[self.replica_set_controls(true)])
    }

    /// A reference like that to the Deployment, but for these changes.
    fn stranger(&self, changes: &str) -> Value {
        with(with(self.deployment.clone(), &format!("uid: {OTHER_UID}")), changes)
    }
}

fn removal(uid: &Value) -> Value {
    json!({"uid": uid, "$patch": "delete"})
}

fn owners(references: &[Value]) -> Value {
    json!({"ownerReferences": references})
}

/// No controller runs meanwhile.
pub async fn the_admission_policy_confines_the_account(cluster: &WorkloadCluster) -> Result<()> {
    let app = cluster.app("confined").await?;
    let (account, patches) = (Account::on(&app).await?, Patches::of(&app).await?);
    let image = json!({"spec": {"containers": [{"name": "main", "image": "other"}]}});
    wait_until("the policy to take effect", async || {
        Ok(account.send("dryRun=All", &image).await.is_ok_and(|allowed| !allowed))
    })
    .await?;
    on_an_attached_pod(&account, &patches).await?;

    app.hold();
    account.does(&patches.detach()).await?;
    // A tenant can write this, and it must not keep the pod from going back.
    app.client
        .patch(&app.pod_path(), &json!({"metadata": {"annotations": {HASH: "wrong"}}}))
        .await?;
    on_a_detached_pod(&account, &patches).await?;

    account.does(&patches.restore_label()).await?;
    account.may_do_none(&[owners(&[removal(&patches.replica_set)])]).await?;
    account.does(&patches.put_back()).await?;
    app.is_as_it_was().await
}

async fn on_an_attached_pod(account: &Account, patches: &Patches) -> Result<()> {
    let until = "annotations: {taint-evictor/detached-until: '2026-01-31T18:05:00Z'}";
    let allowed = [patches.detach_adding(&[]), patches.detach(), with(patches.detach(), until)];
    account.may_do_each(&allowed).await?;

    let (deployment, replica_set) = (&patches.deployment, &patches.replica_set);
    let mut in_place_of_the_replica_set = patches.detach();
    in_place_of_the_replica_set["ownerReferences"] = json!([removal(replica_set), deployment]);
    let second = patches.stranger("controller: false");
    account
        .may_do_none(&[
            json!({"labels": {"app": "other"}}),
            json!({"labels": {"app": null}}),
            json!({"labels": {"new": "label"}}),
            json!({"labels": {"pod-template-hash": "other"}}),
            json!({"labels": {"pod-template-hash": null}}),
            json!({"labels": {"pod-template-hash": MARKER}, "annotations": {HASH: "other"}}),
            json!({"annotations": {"other": "note"}}),
            json!({"annotations": {"taint-evictor/other": "note"}}),
            json!({"finalizers": ["example.com/keep"]}),
            owners(&[removal(replica_set)]),
            owners(&[patches.replica_set_controls(false)]),
            owners(&[patches.replica_set_controls(false), deployment.clone()]),
            owners(std::slice::from_ref(&second)),
            in_place_of_the_replica_set,
            patches.detach_adding(&[deployment.clone(), second]),
        ])
        .await?;
    let strangers = [
        "name: other",
        "name: we",
        "kind: DaemonSet",
        "kind: ReplicaSet",
        "apiVersion: example.com/v1",
        "controller: false",
        "blockOwnerDeletion: true",
    ];
    account.may_do_none(&strangers.map(|it| patches.detach_adding(&[patches.stranger(it)]))).await
}

async fn on_a_detached_pod(account: &Account, patches: &Patches) -> Result<()> {
    let timed_out = "annotations: {taint-evictor/replace-timed-out-at: '2026-01-31T18:05:00Z'}";
    let allowed =
        [patches.put_back(), with(patches.put_back(), timed_out), patches.restore_label()];
    account.may_do_each(&allowed).await?;

    let (back, uid) = (patches.replica_set_controls(true), &patches.deployment["uid"]);
    account
        .may_do_none(&[
            owners(&[removal(uid)]),
            owners(&[removal(&patches.replica_set)]),
            owners(&[back.clone(), removal(uid)]),
            owners(&[patches.stranger(""), removal(uid)]),
            owners(&[json!({"uid": uid, "name": "other"})]),
            owners(&[json!({"uid": uid, "controller": false})]),
            with(patches.put_back(), "labels: {pod-template-hash: other}"),
            with(patches.put_back(), "labels: {pod-template-hash: wrong}"),
            patches.put_back_with(&[removal(&patches.replica_set)]),
            patches.put_back_with(&[patches.stranger("")]),
            patches.put_back_with(&[patches.stranger("kind: ReplicaSet")]),
            patches.put_back_with(&[with(back.clone(), "blockOwnerDeletion: false")]),
            patches.put_back_with(&[back, patches.stranger("controller: false")]),
        ])
        .await
}

/// As when the image is upgraded, and the manifests are not. The policy stays in force on return.
pub async fn the_first_admission_policy_still_allows_replacing_first(
    cluster: &WorkloadCluster,
) -> Result<()> {
    let file = project_file("tests/cases/first-admission-policy.yaml");
    cluster.base.plane.kubectl(&["apply", "-f", &file.to_string_lossy()])?;
    let (moves, stays) = tokio::try_join!(cluster.app("first-moves"), cluster.app("first-stays"))?;
    let (account, patches) = (Account::on(&moves).await?, Patches::of(&moves).await?);
    wait_until("the policy to take effect", async || Ok(!account.may(&patches.detach()).await?))
        .await?;

    let controller = cluster.start(&[POLICY]).await?;
    tokio::try_join!(moves.detach(), stays.detach())?;
    assert_eq!(controller.logged("writing version 1 of the marks").await?["level"], "WARN");
    let owners = moves.detached_pod().await?["metadata"]["ownerReferences"].take();
    assert!(owners[0]["controller"] == false && owners[1].is_null(), "{owners}");
    moves.release();
    stays.taint("old", &[]).await?;
    tokio::try_join!(moves.comes_safely_to(0, 1), stays.is_as_it_was()).map(drop)
}
