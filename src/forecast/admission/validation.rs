//! The API server's validation of a pod's spec, as far as a forecast depends on it.

use crate::{
    forecast::pod_spec::PodSpec,
    model::{Effect, Operator},
};

/// Refuses what the API server would, where going on would give a verdict on a mistake.
pub fn validate(spec: &PodSpec) -> Result<(), String> {
    if spec.containers.is_empty() {
        return Err("containers: there must be at least one".to_owned());
    }
    for (index, toleration) in spec.tolerations().iter().enumerate() {
        if toleration.operator == Operator::Unknown {
            return Err(format!("tolerations[{index}].operator: expected Equal, Exists, Gt or Lt"));
        } else if toleration.effect == Some(Effect::Other) {
            return Err(format!("tolerations[{index}].effect: expected {}", Effect::NAMES));
        } else if toleration.key.is_empty() && toleration.operator != Operator::Exists {
            return Err(format!("tolerations[{index}].operator: with no key, it must be Exists"));
        }
    }
    Ok(())
}
