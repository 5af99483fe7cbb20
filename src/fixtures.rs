//! Short ways to write down the model in tests.

use std::sync::Arc;

use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use testbed::objects::yaml;

use crate::{
    k8s::decode::{ApiPod, Detail},
    model::{Effect, Labels, Pod, Taint, Toleration},
    policy::{Policy, PolicyFile},
};

/// A `NoExecute` taint, from `key` or `key=value`.
pub fn taint(text: &str) -> Arc<Taint> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    Taint::new(key, value, Effect::NoExecute)
}

/// Tolerations, from a YAML list.
pub fn tolerations(list: &str) -> Vec<Toleration> {
    decode_tolerations(&yaml(list))
}

pub fn decode_tolerations(list: &Value) -> Vec<Toleration> {
    let pod = json!({
        "metadata": {"namespace": "default", "name": "p", "uid": "p", "resourceVersion": "1"},
        "spec": {"nodeName": "n", "tolerations": list},
    });
    let pod = decode_pod(&pod).unwrap();
    assert_eq!(pod.exemption, None, "{list}");
    pod.tolerations.to_vec()
}

pub fn decode_pod(pod: &Value) -> Option<Pod> {
    serde_json::from_str::<ApiPod>(&pod.to_string()).unwrap().into_model(Detail::WithPdbInputs)
}

/// A policy, from a YAML list of rules.
pub fn policy(rules: &str) -> Arc<Policy> {
    let text = json!({"apiVersion": "taint-evictor/v1", "kind": "Policy", "rules": yaml(rules)});
    PolicyFile::parse("policy".as_ref(), text.to_string().into()).unwrap().policy
}

/// Labels, from `key=value,key=value`.
pub fn labels(text: &str) -> Labels {
    text.split(',').filter_map(|it| it.split_once('=')).collect()
}

/// The same cases on every run, unless `PROPTEST_RNG_SEED` or `PROPTEST_CASES` asks for others.
pub fn seeded(cases: u32) -> Config {
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if config.rng_seed == RngSeed::Random {
        config.rng_seed = RngSeed::Fixed(1);
    }
    if std::env::var_os("PROPTEST_CASES").is_none() {
        config.cases = cases;
    }
    config
}
