//! Every request that is not a read. [`Api::write`] is private to this folder, and the client's other
//! methods refuse anything but a GET.

pub mod access_review;
pub mod cordon;
pub mod events;
pub mod lease;
pub(super) mod removal;
pub(super) mod replace_first;

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{Api, ApiError, Permission, client::api::Built};

impl Api {
    /// Sends `request`, and returns the whole body of a successful reply.
    async fn write(&self, action: Permission, request: Built) -> Result<Bytes, ApiError> {
        let request = request.map_err(|error| ApiError::broken(action, &error))?;
        self.send_any_method(action, request.map(Into::into)).await
    }

    async fn write_and_decode<T: DeserializeOwned>(
        &self,
        action: Permission,
        request: Built,
    ) -> Result<T, ApiError> {
        let body = self.write(action, request).await?;
        serde_json::from_slice(&body).map_err(|error| ApiError::broken(action, &error))
    }
}
