//! The stored samples of the marks, with no garbage collector to miss their owners.

use anyhow::Result;
use serde_json::{Value, json};
use testbed::{
    controller::isolated,
    objects::{pod_path, yaml},
    snapshots::{printed, with},
};

use crate::test_cluster::{TestCluster, binary};

const HASH: &str = "labels: {pod-template-hash: 5d4f8b7c9}";

/// The sample of version 2, under another name and with these changes to its metadata.
fn sample(name: &str, changes: &str) -> Value {
    let stored = yaml(include_str!("../../cases/detached-pod-v2.yaml"));
    with(stored, &format!("metadata: {{name: {name}, {changes}}}"))
}

#[tokio::test]
async fn reattach_puts_back_a_pod_of_its_deployment_whatever_is_left_of_its_marks() -> Result<()> {
    let cluster = TestCluster::new().await?;
    let (plane, client) = (&cluster.plane, &cluster.client);
    plane.apply_manifests(&["replace-first"])?;
    let changes = [
        ("whole", String::new()),
        ("wrong-hash", "annotations: {taint-evictor/pod-template-hash: wrong}".to_owned()),
        ("no-annotations", "annotations: null".to_owned()),
        ("label-restored", HASH.to_owned()),
        ("label-restored-and-no-annotations", format!("{HASH}, annotations: null")),
    ];
    for (name, changes) in &changes {
        client.create(&sample(name, changes)).await?;
    }
    let mut lost = sample("lost", "");
    let owners = lost["metadata"]["ownerReferences"].take();
    lost["metadata"]["ownerReferences"] = json!([owners[1]]);
    let lost = client.create(&lost).await?;

    let mut reattach = isolated(binary(), plane.dir());
    let account = plane.service_account_kubeconfig(&plane.cluster()).await?;
    let done = printed(reattach.arg("reattach").env("KUBECONFIG", account));
    assert_eq!(done.code, 0, "{}", done.err);
    for (name, _) in changes {
        assert!(done.out.contains(&format!("default/{name} reattached\n")), "{}", done.out);
        let metadata = client.get(&pod_path(name)).await?["metadata"].take();
        assert_eq!(metadata["labels"], json!({"app": "stored", "pod-template-hash": "5d4f8b7c9"}));
        assert_eq!(metadata["annotations"], Value::Null, "{name}");
        assert_eq!(
            metadata["ownerReferences"],
            json!([with(owners[0].clone(), "controller: true")])
        );
    }
    let stays = "default/lost stays with its Deployment, as its ReplicaSet has gone\n";
    assert!(done.out.contains(stays), "{}", done.out);
    assert_eq!(client.get(&pod_path("lost")).await?, lost);
    Ok(())
}
