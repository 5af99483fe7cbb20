//! A plain JSON client, which shares no code with the controller's.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::{
    Stream, StreamExt,
    future::try_join_all,
    stream::{self, BoxStream},
};
use http::{Method, Request, StatusCode, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use kube::{Config, api::WatchEvent, config::Kubeconfig};
use serde_json::Value;

const JSON: &str = "application/json";

/// Speaks to one server.
#[derive(Clone)]
pub struct Client(pub kube::Client);

impl Client {
    pub async fn from_kubeconfig(file: &Path) -> Result<Self> {
        let options = kube::config::KubeConfigOptions::default();
        Self::new(Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &options).await?)
    }

    /// A client with no credentials, for an address such as `127.0.0.1:8080`.
    pub fn plain(address: &str) -> Result<Self> {
        Self::new(Config::new(format!("http://{address}").parse()?))
    }

    fn new(mut config: Config) -> Result<Self> {
        config.default_retry = false;
        config.proxy_url = None;
        Ok(Self(config.try_into()?))
    }

    /// Sends a request, and returns the reply whatever its code.
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<(StatusCode, String)> {
        let bytes = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request =
            Request::builder().method(method).uri(path).header(CONTENT_TYPE, content_type);
        let (head, body) = self.0.send(request.body(bytes.into())?).await?.into_parts();
        Ok((head.status, String::from_utf8(body.collect().await?.to_bytes().into())?))
    }

    pub async fn fetch(&self, path: &str) -> Result<(StatusCode, String)> {
        self.send(Method::GET, path, JSON, &Value::Null).await
    }

    pub async fn is_ok(&self, path: &str) -> bool {
        self.fetch(path).await.is_ok_and(|(code, _)| code.is_success())
    }

    pub async fn get(&self, path: &str) -> Result<Value> {
        self.expect(Method::GET, path, JSON, &Value::Null).await
    }

    /// So that no timed call pays for a handshake, and for the 40 ms that TCP can wait after one.
    pub async fn open_connections(&self, count: usize) -> Result<()> {
        try_join_all((0..count).map(|_| self.get("/version"))).await.map(drop)
    }

    /// The items of a list.
    pub async fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.get(path).await?["items"].take())?)
    }

    /// The present objects, and then their changes, until the server is gone. `path` ends with `?` or `&`.
    pub async fn watch(&self, path: &str) -> Result<impl Stream<Item = WatchEvent<Value>> + use<>> {
        let state = (self.clone(), path.to_owned(), 0, self.watch_from(path, 0).await?);
        Ok(stream::unfold(state, async |(client, path, mut version, mut events)| {
            loop {
                // A busy server hangs up on a watcher that falls behind.
                let Some(Ok(event)) = events.next().await else {
                    events = client.watch_from(&path, version).await.ok()?;
                    continue;
                };
                let (WatchEvent::Added(it) | WatchEvent::Modified(it) | WatchEvent::Deleted(it)) =
                    &event
                else {
                    return None;
                };
                version = version.max(it["metadata"]["resourceVersion"].as_str()?.parse().ok()?);
                return Some((event, (client, path, version, events)));
            }
        }))
    }

    async fn watch_from(
        &self,
        path: &str,
        version: u64,
    ) -> Result<BoxStream<'static, kube::Result<WatchEvent<Value>>>> {
        let request =
            Request::get(format!("{path}watch=true&resourceVersion={version}")).body(Vec::new())?;
        Ok(self.0.request_events(request).await?.boxed())
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.expect(Method::POST, path, JSON, body).await
    }

    /// For what JSON cannot say.
    pub async fn post_protobuf(&self, path: &str, body: Vec<u8>) -> Result<()> {
        let request =
            Request::post(path).header(CONTENT_TYPE, "application/vnd.kubernetes.protobuf");
        let code = self.0.send(request.body(body.into())?).await?.status();
        ensure!(code.is_success(), "POST {path}: {code}");
        Ok(())
    }

    /// Creates `object` where its kind and namespace say.
    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.post(&collection_of(object)?, object).await
    }

    /// Sends a JSON merge patch.
    pub async fn patch(&self, path: &str, changes: &Value) -> Result<Value> {
        self.expect(Method::PATCH, path, "application/merge-patch+json", changes).await
    }

    pub async fn delete(&self, path: &str) -> Result<Value> {
        self.expect(Method::DELETE, path, JSON, &Value::Null).await
    }

    async fn expect(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        let (code, text) = self.send(method.clone(), path, content_type, body).await?;
        ensure!(code.is_success(), "{method} {path}: {code}: {text}");
        Ok(serde_json::from_str(&text)?)
    }
}

/// The path of `object`.
pub fn path_of(object: &Value) -> Result<String> {
    let name = object["metadata"]["name"].as_str().context("an object with no name")?;
    Ok(format!("{}/{name}", collection_of(object)?))
}

fn collection_of(object: &Value) -> Result<String> {
    let version = object["apiVersion"].as_str().context("an object with no apiVersion")?;
    let kind = object["kind"].as_str().context("an object with no kind")?.to_lowercase();
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/"));
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    };
    Ok(format!("/{root}/{version}/{}{plural}", scope.unwrap_or_default()))
}
