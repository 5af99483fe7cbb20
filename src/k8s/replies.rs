//! What an error reply to a call on a pod means.

use http::StatusCode;

use super::{ApiError, client::error::Rejection};
use crate::{
    engine::{Answer, Outcome, Refusal},
    model::text::one_line,
};

/// Reads the error reply to an eviction. Only a reply that is known to be a refusal counts as one.
pub fn eviction_failed(error: ApiError) -> Outcome {
    let Some(rejection) = error.rejection() else {
        return call_failed(error);
    };
    if let Some(refusal) = refusal(rejection) {
        Outcome::Refused(refusal)
    } else if rejection.cause("NamespaceTerminating").is_some() {
        Outcome::NamespaceTerminating
    } else if rejection.code == StatusCode::CONFLICT {
        // The server names the kind in one place, and the resource in another.
        let is_about_pod = rejection.subject("Pod").or(rejection.subject("pods")).is_some();
        if is_about_pod { Outcome::Stale } else { Outcome::Contended }
    } else {
        call_failed(error)
    }
}

/// Reads the error reply to any other call on a pod.
pub fn call_failed(error: ApiError) -> Outcome {
    match error.rejection().filter(|it| !it.is_admission_denial()) {
        Some(rejection) if rejection.is_missing("pods") => Outcome::Gone,
        // A pod can outlive its namespace, and DELETE still reaches it.
        Some(rejection) if rejection.is_missing("namespaces") => Outcome::NamespaceTerminating,
        Some(rejection) if rejection.code == StatusCode::CONFLICT => Outcome::Stale,
        // A patch that names only the UID of a pod that a new pod of the same name has replaced is invalid.
        Some(rejection) if rejection.faults("metadata.uid") => Outcome::Stale,
        _ => Outcome::Failed(error.into()),
    }
}

/// Reads the error reply to a call of replacing first.
pub fn replacement_failed(error: ApiError) -> Answer {
    if error.rejection().is_some_and(Rejection::is_authorization_denial) {
        return Answer::Forbidden(error.to_string());
    }
    match call_failed(error) {
        Outcome::Gone => Answer::Gone,
        Outcome::Failed(failure) => Answer::Failed(failure),
        Outcome::NamespaceTerminating => Answer::Forbidden("the pod's namespace has gone".into()),
        _ => Answer::Stale,
    }
}

fn refusal(rejection: &Rejection) -> Option<Refusal> {
    let message = &rejection.status.message;
    let unnamed = || Refusal::Other(one_line(message));
    if rejection.is_admission_denial() {
        return Some(unnamed());
    }
    match rejection.code {
        StatusCode::TOO_MANY_REQUESTS => {
            // The budget's name is only in the prose: "The disruption budget NAME needs …".
            let prose = rejection.cause("DisruptionBudget")?;
            let name =
                prose.strip_prefix("The disruption budget ").and_then(|it| it.split(' ').next());
            Some(name.map_or_else(unnamed, |name| Refusal::Budget(name.into())))
        }
        StatusCode::FORBIDDEN => {
            let name = rejection.subject("poddisruptionbudget")?;
            Some(Refusal::Budget(name.into()))
        }
        StatusCode::INTERNAL_SERVER_ERROR => {
            let signs = ["more than one PodDisruptionBudget", "failed calling webhook"];
            signs.iter().any(|sign| message.contains(sign)).then(unnamed)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests;
