//! Cuts the reply to a watch on pods into events. The server chooses between protobuf and JSON.

use bytes::{Buf, Bytes, BytesMut};
use http::{Response, header::CONTENT_TYPE};
use http_body_util::BodyExt;
use kube::{api::WatchEvent, client::Body, core::Status};

use crate::{
    k8s::{
        client::api::PROTOBUF,
        decode::{ApiPod, protobuf},
    },
    model::ResourceVersion,
};

pub enum Event {
    Changed(ApiPod),
    Deleted(ApiPod),
    Bookmark(Option<ResourceVersion>),
    Error(Box<Status>),
    /// It cannot be decoded, and the watch is still in order.
    Odd,
}

pub struct PodEvents {
    body: Body,
    is_protobuf: bool,
    unread: BytesMut,
}

impl PodEvents {
    pub fn new(reply: Response<Body>) -> Self {
        let kind = reply.headers().get(CONTENT_TYPE).map(http::HeaderValue::as_bytes);
        let is_protobuf = kind.is_some_and(|it| it.starts_with(PROTOBUF.as_bytes()));
        Self { body: reply.into_body(), is_protobuf, unread: BytesMut::new() }
    }

    /// `None` at the end. An event that the end cut short comes again with the next watch.
    pub async fn next(&mut self) -> Result<Option<Event>, kube::Error> {
        loop {
            if let Some(frame) = self.take_frame() {
                let event = if self.is_protobuf { from_protobuf(frame) } else { from_json(&frame) };
                let is_odd = |it: &Event| matches!(it, Event::Error(status) if status.code == 0);
                return Ok(Some(event.filter(|it| !is_odd(it)).unwrap_or(Event::Odd)));
            }
            let Some(part) = self.body.frame().await.transpose()? else {
                return Ok(None);
            };
            self.unread.extend_from_slice(part.data_ref().map_or(&[], |data| data));
        }
    }

    /// A protobuf event follows its length, and a JSON event is a line.
    fn take_frame(&mut self) -> Option<Bytes> {
        let (skipped, length) = if self.is_protobuf {
            (size_of::<u32>(), u32::from_be_bytes(*self.unread.first_chunk()?) as usize)
        } else {
            (0, self.unread.iter().position(|&byte| byte == b'\n')? + 1)
        };
        (self.unread.len() - skipped >= length).then(|| {
            self.unread.advance(skipped);
            self.unread.split_to(length).freeze()
        })
    }
}

fn from_protobuf(frame: Bytes) -> Option<Event> {
    let (kind, object) = protobuf::event(frame).ok()?;
    let pod = || protobuf::pod(&object).ok();
    match &*kind {
        "ADDED" | "MODIFIED" => pod().map(Event::Changed),
        "DELETED" => pod().map(Event::Deleted),
        "BOOKMARK" => pod().map(|it| Event::Bookmark(it.version())),
        "ERROR" => protobuf::status(&object).ok().map(|it| Event::Error(it.into())),
        _ => None,
    }
}

fn from_json(line: &[u8]) -> Option<Event> {
    Some(match serde_json::from_slice(line) {
        Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod)) => Event::Changed(pod),
        Ok(WatchEvent::Deleted(pod)) => Event::Deleted(pod),
        Ok(WatchEvent::Bookmark(it)) => {
            Event::Bookmark(ResourceVersion::parse(&it.metadata.resource_version))
        }
        Ok(WatchEvent::Error(status)) => Event::Error(status),
        // A proxy may send an error bare.
        Err(_) => Event::Error(serde_json::from_slice(line).ok()?),
    })
}
