//! Reads and writes the Lease of the leader election.

use std::time::Duration;

use http::StatusCode;
use k8s_openapi::{
    api::coordination::v1::Lease as ApiLease, apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    api::{GetParams, PostParams},
    core::Request,
};

use crate::{
    engine::election::{Lease, LeaseCall, LeaseReply, Record},
    k8s::{Api, ApiError, Permission},
};

const GET: Permission = Permission::new("get", "leases");
const CREATE: Permission = Permission::new("create", "leases");
const UPDATE: Permission = Permission::new("update", "leases");

/// By this label, `status` finds the Lease wherever the controller is installed.
pub const NAME_LABEL: &str = "app.kubernetes.io/name";
pub const NAME: &str = "taint-evictor";

/// The whole Lease, so that a write keeps the labels and whatever else others put on it.
pub type LeaseObject = Box<ApiLease>;

/// One Lease, and who is asking for it.
#[derive(Clone)]
pub struct LeaseClient {
    pub api: Api,
    pub namespace: String,
    pub name: String,
    pub identity: String,
    pub duration: Duration,
}

impl LeaseClient {
    /// Makes `call`, once. An error is worth telling people, and is a [`LeaseReply::Failed`].
    pub async fn perform(
        self,
        call: LeaseCall<LeaseObject>,
    ) -> Result<LeaseReply<LeaseObject>, ApiError> {
        match call {
            LeaseCall::Read => self.read().await.map(LeaseReply::Read),
            LeaseCall::Claim(Some(lease)) => self.write(UPDATE, self.claimed(lease)).await,
            LeaseCall::Claim(None) => {
                let mut lease = LeaseObject::default();
                lease.metadata.labels = Some([(NAME_LABEL.into(), NAME.into())].into());
                self.write(CREATE, self.claimed(lease)).await
            }
            LeaseCall::Release(mut lease) => {
                lease.spec.get_or_insert_default().holder_identity = None;
                self.write(UPDATE, lease).await
            }
        }
    }

    async fn read(&self) -> Result<Option<Lease<LeaseObject>>, ApiError> {
        let request = self.leases().get(&self.name, &GetParams::default());
        Ok(self.api.find(GET, request).await?.map(|object| self.decode(object)))
    }

    /// Creating is a PUT too, because RBAC can restrict that to one name, and cannot a POST.
    async fn write(
        &self,
        action: Permission,
        lease: LeaseObject,
    ) -> Result<LeaseReply<LeaseObject>, ApiError> {
        let body = serde_json::to_vec(&lease).map_err(|error| ApiError::broken(action, &error))?;
        let request = self.leases().replace(&self.name, &PostParams::default(), body);
        // A PUT with no version, on a Lease that exists by now, is invalid rather than in conflict.
        let lost_race = |error: &ApiError| {
            error.has_code(StatusCode::CONFLICT)
                || error.rejection().is_some_and(|it| it.faults("metadata.resourceVersion"))
        };
        match self.api.write_and_decode(action, request).await {
            Ok(object) => Ok(LeaseReply::Written(self.decode(object))),
            Err(error) if lost_race(&error) => Ok(LeaseReply::Conflict),
            Err(error) => Err(error),
        }
    }

    fn claimed(&self, mut lease: LeaseObject) -> LeaseObject {
        lease.metadata.name = Some(self.name.clone());
        let (spec, now) = (lease.spec.get_or_insert_default(), MicroTime(Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        let seconds = self.duration.as_millis().div_ceil(1000);
        spec.lease_duration_seconds = Some(seconds.try_into().unwrap_or(i32::MAX));
        spec.renew_time = Some(now);
        lease
    }

    fn decode(&self, object: LeaseObject) -> Lease<LeaseObject> {
        let spec = object.spec.clone().unwrap_or_default();
        let seconds = spec.lease_duration_seconds.and_then(|it| it.try_into().ok());
        let record = Record {
            holder: spec.holder_identity.filter(|it| !it.is_empty()),
            duration: seconds.map_or(self.duration, Duration::from_secs),
            renewal: spec.renew_time.map(|it| it.0.to_string()).unwrap_or_default(),
        };
        Lease { record, object }
    }

    fn leases(&self) -> Request {
        Request::new(format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", self.namespace))
    }
}
