use http_body_util::BodyExt;
use serde_json::{Value, json};
use testbed::{
    client::Client,
    control_plane::ControlPlane,
    objects::{self, yaml},
};

use super::*;
use crate::{
    fixtures::{decode_pod, taint},
    model::{Exemption, Node, Pod},
};

fn at(second: u32) -> String {
    format!("2030-01-01T00:00:{second:02}Z")
}

fn node(metadata: &Value, taints: &str) -> Node {
    let mut wire = json!({"metadata": metadata, "spec": {"taints": yaml(taints)}, "novelty": [1]});
    wire["metadata"]["name"] = "n".into();
    serde_json::from_str::<ApiNode>(&wire.to_string()).unwrap().node.unwrap()
}

fn wire_pod(changes: &[(&str, Value)]) -> Value {
    let mut pod = yaml(
        "{metadata: {namespace: d, name: p, uid: u, resourceVersion: '7'}, spec: {nodeName: a}}",
    );
    for (path, value) in changes {
        *path.split('.').fold(&mut pod, |part, key| &mut part[key]) = value.clone();
    }
    pod
}

fn pod(changes: &[(&str, Value)]) -> Pod {
    decode_pod(&wire_pod(changes)).unwrap()
}

fn owner(operation: &str, field: &str, second: u32) -> Value {
    json!({"operation": operation, "time": at(second), "fieldsV1": {"f:spec": {field: {}}}})
}

#[test]
fn only_readable_no_execute_taints_are_kept() {
    let list = "[{key: a, effect: NoSchedule}, {key: b, effect: NoSuchEffect}, {key: c}, {effect: NoExecute}, 5,
                 {key: d, value: v, effect: NoExecute, novelty: true}, {key: e, value: null, effect: NoExecute}]";
    assert_eq!(node(&json!({}), list).taints, [taint("d=v"), taint("e")]);
    assert_eq!(node(&json!({}), "null").taints, []);
}

#[test]
fn only_a_sole_update_owner_dates_the_taints() {
    let table = [
        (json!([owner("Update", "f:taints", 1), owner("Update", "f:podCIDR", 9)]), Some(1)),
        (json!([owner("Apply", "f:taints", 1)]), None),
        (json!([owner("Update", "f:taints", 1), owner("Apply", "f:taints", 2)]), None),
        (json!([owner("Update", "f:podCIDR", 9)]), None),
        (Value::Null, None),
    ];
    for (owners, want) in table {
        let got = node(&json!({"managedFields": owners}), "[]").taints_written;
        assert_eq!(got, want.map(|second| at(second).parse().unwrap()), "{owners}");
    }
}

#[test]
fn a_pod_has_been_tolerating_since_the_latest_of_its_three_timestamps() {
    for [created, bound, edited] in [[9, 1, 2], [1, 9, 2], [1, 2, 9]] {
        let conditions = json!([
            {"type": "Ready", "lastTransitionTime": at(30)},
            {"type": "PodScheduled", "lastTransitionTime": at(bound)},
        ]);
        let owners =
            json!([owner("Apply", "f:tolerations", edited), owner("Update", "f:containers", 30)]);
        let got = pod(&[
            ("metadata.creationTimestamp", at(created).into()),
            ("metadata.managedFields", owners),
            ("status.conditions", conditions),
        ]);
        assert_eq!(got.tolerating_since, at(9).parse().ok());
    }
}

#[test]
fn an_unreadable_stamp_cannot_shorten_a_countdown() {
    assert_eq!(
        pod(&[("metadata.creationTimestamp", "yesterday".into())]).tolerating_since,
        Some(Timestamp::MAX_UTC)
    );
    assert_eq!(pod(&[("metadata.creationTimestamp", Value::Null)]).tolerating_since, None);
}

#[test]
fn terminating_mirror_and_unreadable_pods_are_left_alone() {
    assert!(pod(&[("metadata.deletionTimestamp", at(1).into())]).is_left_alone());
    assert!(!pod(&[("metadata.deletionTimestamp", Value::Null)]).is_left_alone());
    let table = [
        (
            "metadata.annotations",
            json!({"kubernetes.io/config.mirror": ""}),
            Some(Exemption::Mirror),
        ),
        ("metadata.annotations", json!({"other": "x"}), None),
        ("spec.tolerations", json!([{"tolerationSeconds": "long"}]), Some(Exemption::Unreadable)),
        ("spec.tolerations", json!([{"operator": "New", "effect": "New", "novelty": {}}]), None),
        ("status.phase", "Succeeded".into(), None),
    ];
    for (path, value, want) in table {
        assert_eq!(pod(&[(path, value)]).exemption, want, "{path}");
    }
}

#[test]
fn odd_pods_do_not_spoil_their_list() {
    let items = json!([
        {},
        wire_pod(&[("spec", Value::Null)]),
        wire_pod(&[("metadata.uid", Value::Null)]),
        wire_pod(&[("metadata.resourceVersion", "x".into())]),
        wire_pod(&[("metadata.name", "good".into()), ("status", Value::Null)]),
    ]);
    let text = json!({"metadata": {"resourceVersion": "9"}, "items": items}).to_string();
    let list = serde_json::from_str::<ApiPodList>(&text).unwrap().into_model(Detail::Slim).unwrap();
    assert_eq!(list.pods.iter().map(ToString::to_string).collect::<Vec<_>>(), ["d/good"]);
}

#[test]
fn the_built_in_controllers_mark_is_told_from_this_ones() {
    for (status, reason, message, want) in [
        ("True", DELETION_REASON, "Taint manager: deleting", true),
        ("True", DELETION_REASON, "taint-evictor: deleting", false),
        ("False", DELETION_REASON, "Taint manager: deleting", false),
        ("True", "EvictionByEvictionAPI", "Eviction API: evicting", false),
    ] {
        let condition = json!({"type": "DisruptionTarget", "status": status, "reason": reason, "message": message});
        assert_eq!(
            pod(&[("status.conditions", json!([condition]))]).built_in_removal.is_some(),
            want,
            "{condition}"
        );
    }
}

async fn protobuf_of(client: &Client, path: &str) -> anyhow::Result<bytes::Bytes> {
    let request = http::Request::get(path).header("accept", crate::k8s::client::api::PROTOBUF);
    let reply = client.0.send(request.body(Vec::new().into())?).await?;
    Ok(reply.into_body().collect().await?.to_bytes())
}

#[tokio::test]
async fn a_real_api_servers_protobuf_decodes_to_the_same_as_its_json() -> anyhow::Result<()> {
    let plane = ControlPlane::start(&[]).await?;
    let (client, mut rng) = (&plane.client, fastrand::Rng::with_seed(1));
    let condition =
        json!({"type": "DisruptionTarget", "status": "True", "reason": DELETION_REASON});
    let stamped = json!({"type": "PodScheduled", "status": "True", "lastTransitionTime": at(9)});
    for index in 0..40 {
        let name = format!("p-{index}");
        let mut pod = objects::pod(&name, "a", &objects::random_tolerations(&mut rng));
        pod["metadata"]["labels"]["empty"] = "".into();
        if index % 5 == 0 {
            pod["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": ""});
        }
        if index % 5 == 1 {
            let stored = objects::yaml(include_str!("../../../tests/cases/detached-pod-v2.yaml"));
            for field in ["labels", "annotations", "ownerReferences"] {
                pod["metadata"][field] = stored["metadata"][field].clone();
            }
        }
        client.run_pod(&pod).await?;
        let (path, mut ours) = (objects::pod_path(&name), condition.clone());
        ours["message"] = SIGNATURE.into();
        let status = match index % 7 {
            0 => json!({"conditions": [condition]}),
            1 => json!({"conditions": [ours]}),
            2 => json!({"conditions": [stamped], "phase": "Failed"}),
            _ => json!({}),
        };
        client.patch(&format!("{path}/status"), &json!({"status": status})).await?;
        if index % 7 == 3 {
            client.delete(&path).await?;
        }
    }
    let (json, bytes) =
        (client.get("/api/v1/pods").await?, protobuf_of(client, "/api/v1/pods").await?);
    for detail in [Detail::Slim, Detail::WithPdbInputs] {
        let (from_json, from_bytes) =
            (ApiPodList::deserialize(&json)?, protobuf::pod_list(&bytes)?);
        let timestamps = |list: &ApiPodList| -> Vec<_> {
            let metadata = list.items.iter().flatten().flat_map(|it| &it.metadata);
            let owners = metadata.flat_map(|it| it.owners(|spec| spec.tolerations.is_some()));
            owners.map(|it| it.time.timestamp()).collect()
        };
        assert!(
            timestamps(&from_json).len() > 20 && timestamps(&from_json) == timestamps(&from_bytes)
        );
        let [want, got] = [from_json, from_bytes].map(|it| it.into_model(detail).unwrap().pods);
        assert_eq!((got.len(), got), (40, want));
    }

    let too_new = "/api/v1/pods?resourceVersion=999999&resourceVersionMatch=NotOlderThan";
    for path in [&objects::pod_path("missing"), too_new] {
        let want: kube::core::Status = serde_json::from_str(&client.fetch(path).await?.1)?;
        let got = protobuf::status(&protobuf_of(client, path).await?)?;
        assert_eq!((got.code, got.reason, got.details), (want.code, want.reason, want.details));
        assert_eq!(got.message.get(..20), want.message.get(..20));
    }
    Ok(())
}

#[test]
fn the_stored_marks_of_a_detached_pod_read_the_same_and_outlast_the_loss_of_an_annotation() {
    let mut stored = testbed::objects::yaml(include_str!("../../../tests/cases/detached-pod.yaml"));
    (stored["metadata"]["uid"], stored["metadata"]["resourceVersion"]) = ("u".into(), "1".into());
    let pod = decode_pod(&stored).unwrap();
    let (marks, owner) = (pod.detachment.unwrap(), pod.replica_set.unwrap());
    assert_eq!((&*marks.hash, marks.at), ("5d4f8b7c9", "2026-01-31T18:00:00.250Z".parse().ok()));
    assert_eq!((&*owner.name, owner.controller), ("stored-5d4f8b7c9", false));
    assert_eq!(pod.replace_timed_out, "2026-01-30T09:05:00Z".parse().ok());
    assert_eq!(pod.workload.as_deref(), Some("Deployment/stored"));

    stored["metadata"]["annotations"] = json!({"taint-evictor/detached-at": "yesterday"});
    let marks = decode_pod(&stored).unwrap().detachment.unwrap();
    assert_eq!((&*marks.hash, marks.at), ("5d4f8b7c9", None));
}
