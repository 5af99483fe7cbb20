//! Replies that could be taken for one another. `tests/e2e` gets the usual ones from a real server.

use std::time::Duration;

use http::{HeaderMap, header::RETRY_AFTER};
use serde_json::json;

use super::*;
use crate::{
    engine::{Failure, FailureKind},
    k8s::{Permission, client::error::CallFailure},
};

fn error(code: u16, body: &str) -> ApiError {
    let headers = HeaderMap::from_iter([(RETRY_AFTER, 7.into())]);
    let rejection = Rejection::new(code.try_into().unwrap(), &headers, &body.to_owned().into());
    ApiError {
        action: Permission::new("create", "pods/eviction"),
        problem: CallFailure::Rejected(Box::new(rejection)),
    }
}

fn status(message: &str, kind: &str) -> String {
    json!({"message": message, "details": {"kind": kind, "name": "x"}}).to_string()
}

#[test]
fn a_webhook_is_a_refusal_whatever_code_it_picks() {
    let body = status("admission webhook \"w\" denied the request: not\nnow", "pods");
    for code in [400, 403, 404, 409, 429, 500] {
        let words = "admission webhook \"w\" denied the request: not now".to_owned();
        assert_eq!(eviction_failed(error(code, &body)), Outcome::Refused(Refusal::Other(words)));
        assert!(
            matches!(
                call_failed(error(code, &body)),
                Outcome::Failed(Failure { kind: FailureKind::Denied, .. })
            ),
            "{code}"
        );
    }
}

#[test]
fn what_only_looks_like_a_refusal_or_a_departure_is_retried() {
    let table = [
        (429, "Too many requests, please try again later.".to_owned()),
        (429, status("storage is (re)initializing", "")),
        (500, status("etcdserver: request timed out", "")),
        (504, status("couldn't update PodDisruptionBudget \"x\" due to conflicts", "")),
        (403, status("pods \"x\" is forbidden: not yet ready to handle request", "pods")),
        (401, status("Unauthorized", "")),
        (404, "<html>no such backend</html>".to_owned()),
        (404, status("not found", "poddisruptionbudgets")),
    ];
    for (code, body) in table {
        let Outcome::Failed(failure) = eviction_failed(error(code, &body)) else {
            panic!("{code} {body}");
        };
        assert_ne!(failure.kind, FailureKind::Denied);
        assert_eq!(failure.retry_after, Some(Duration::from_secs(7)));
    }
}

#[test]
fn an_unknown_403_is_no_refusal() {
    for body in ["Forbidden".to_owned(), status("access denied by the gateway", "pods")] {
        assert!(
            matches!(
                eviction_failed(error(403, &body)),
                Outcome::Failed(Failure { kind: FailureKind::Denied, .. })
            ),
            "{body}"
        );
    }
}

#[test]
fn a_missing_namespace_does_not_mean_that_the_pod_is_gone() {
    let outcome = eviction_failed(error(404, &status("namespaces \"x\" not found", "namespaces")));
    assert_eq!(outcome, Outcome::NamespaceTerminating);
}

#[test]
fn only_a_conflict_about_the_pod_means_that_the_eviction_was_allowed() {
    for (kind, want) in [
        ("Pod", Outcome::Stale),
        ("pods", Outcome::Stale),
        ("poddisruptionbudgets", Outcome::Contended),
        ("", Outcome::Contended),
    ] {
        assert_eq!(eviction_failed(error(409, &status("conflict", kind))), want, "{kind}");
    }
}
