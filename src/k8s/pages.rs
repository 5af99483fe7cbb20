//! Lists every object of one kind, a page at a time.

use std::{error::Error, vec};

use bytes::Bytes;
use kube::{api::ListParams, core::Request};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tokio::task::JoinSet;

use super::{Api, ApiError, Permission, client::api::or_protobuf, decode::protobuf};
use crate::engine::{Backoff, Failure, FailureKind};

/// As kubectl's.
pub const PAGE_SIZE: u32 = 500;
/// Someone is waiting, so an overloaded server is not waited for for ever.
const ATTEMPTS: u32 = 5;

/// All the objects of one kind, in every namespace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Collection {
    pub kind: &'static str,
    pub resource: &'static str,
    root: &'static str,
}

impl Collection {
    pub const NODES: Self = Self::core("Node", "nodes");

    pub const fn of(root: &'static str, kind: &'static str, resource: &'static str) -> Self {
        Self { kind, resource, root }
    }

    pub const fn core(kind: &'static str, resource: &'static str) -> Self {
        Self::of("/api/v1", kind, resource)
    }

    /// The reply to a list of them cannot be decoded.
    pub fn broken(self, error: &dyn Error) -> ApiError {
        ApiError::broken(Permission::new("list", self.resource), error)
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Json,
    Protobuf,
}

/// One object of a list, yet to be decoded.
pub struct EncodedObject {
    pub bytes: Bytes,
    pub encoding: Encoding,
}

/// The next page is fetched while one is taken in. Its objects are handed out to be decoded one at a
/// time, which is far kinder to the allocator than all at once.
pub struct Pages {
    api: Api,
    collection: Collection,
    preferred: Encoding,
    /// Empty after the last page.
    fetching: JoinSet<(ListParams, Result<Page, ApiError>)>,
    page: Page,
}

#[derive(Default)]
struct Page {
    items: vec::IntoIter<Bytes>,
    encoding: Encoding,
    /// For the next page. It is empty after the last.
    token: String,
}

#[derive(Deserialize)]
struct JsonPage<'a> {
    metadata: PageMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct PageMetadata {
    r#continue: Option<String>,
}

impl Pages {
    /// The server may answer in JSON although protobuf is `preferred`.
    pub fn of(api: &Api, collection: Collection, params: ListParams, preferred: Encoding) -> Self {
        let (fetching, page) = Default::default();
        let mut this = Self { api: api.clone(), collection, preferred, fetching, page };
        this.ask_for(params);
        this
    }

    /// `None` after the last one.
    pub async fn next_object(&mut self) -> Result<Option<EncodedObject>, ApiError> {
        loop {
            if let Some(bytes) = self.page.items.next() {
                return Ok(Some(EncodedObject { bytes, encoding: self.page.encoding }));
            } else if let Some(fetched) = self.fetching.join_next().await {
                let (params, page) = fetched.expect("a fetch does not panic");
                self.page = page?;
                if !self.page.token.is_empty() {
                    self.ask_for(params.continue_token(&self.page.token));
                }
            } else {
                return Ok(None);
            }
        }
    }

    /// What `keep` makes of each object, of pages that are in JSON.
    pub async fn decode_each<T: DeserializeOwned, M>(
        mut self,
        keep: impl Fn(T) -> Option<M>,
    ) -> Result<Vec<M>, ApiError> {
        let mut kept = Vec::new();
        while let Some(object) = self.next_object().await? {
            let read =
                serde_json::from_slice(&object.bytes).map_err(|it| self.collection.broken(&it))?;
            kept.extend(keep(read));
        }
        Ok(kept)
    }

    fn ask_for(&mut self, params: ListParams) {
        let (api, collection, preferred) = (self.api.clone(), self.collection, self.preferred);
        self.fetching.spawn(async move {
            let page = Page::read(&api, collection, &params, preferred).await;
            (params, page)
        });
    }
}

impl Page {
    async fn read(
        api: &Api,
        collection: Collection,
        params: &ListParams,
        preferred: Encoding,
    ) -> Result<Self, ApiError> {
        let body = match fetch(api, collection, params, preferred).await {
            Ok(body) => body,
            // The version of a quiet cache can be compacted at any time. The rest is then read as it is now.
            Err(error) => {
                let token = error.fresh_continue_token().map(str::to_owned);
                return Ok(Self { token: token.ok_or(error)?, ..Self::default() });
            }
        };
        let encoding = if protobuf::is_object(&body) { Encoding::Protobuf } else { Encoding::Json };
        let (items, token) = if encoding == Encoding::Protobuf {
            protobuf::page(&body).map_err(|it| collection.broken(&it))?
        } else {
            let JsonPage { metadata, items } =
                serde_json::from_slice(&body).map_err(|it| collection.broken(&it))?;
            let items = items.into_iter().flatten().map(|it| body.slice_ref(it.get().as_bytes()));
            (items.collect(), metadata.r#continue.unwrap_or_default())
        };
        Ok(Self { items: items.into_iter(), encoding, token })
    }
}

async fn fetch(
    api: &Api,
    Collection { root, resource, .. }: Collection,
    params: &ListParams,
    preferred: Encoding,
) -> Result<Bytes, ApiError> {
    let (mut backoff, mut failures) = (Backoff::new(fastrand::u64(..)), 0);
    loop {
        let request = Request::new(format!("{root}/{resource}")).list(params);
        let request =
            if preferred == Encoding::Protobuf { request.map(or_protobuf) } else { request };
        let result = api.get_bytes(Permission::new("list", resource), request).await;
        failures += 1;
        match result.as_ref().map_err(|error| Failure::from(error.clone())) {
            Err(Failure { kind: FailureKind::Overloaded, retry_after, .. })
                if failures < ATTEMPTS =>
            {
                tokio::time::sleep(backoff.after(failures, retry_after)).await;
            }
            _ => return result,
        }
    }
}
