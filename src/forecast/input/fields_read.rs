//! For tests: which fields of an object the forecast decodes.
//!
//! A live cluster's objects are cut down before they are decoded. A field that is decoded and also cut
//! would work from a file and be silently absent live, so the tests of `live` look for one.
//!
//! It learns of every type that goes through [`super::fields::part`]. It does not see a field that is
//! taken from the JSON by indexing, nor those inside a `flatten` or an untagged enum.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    iter,
};

use serde::{
    Deserializer,
    de::{
        DeserializeOwned, Error as _, IntoDeserializer, Visitor,
        value::{Error, MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};
use serde_json::json;

use super::objects::SnapshotBuilder;

thread_local! {
    static RECORDED: RefCell<BTreeSet<String>> = RefCell::default();
}

/// The paths, like `spec.containers.name`, that are decoded from an object of this kind.
pub fn of_kind(kind: &str) -> BTreeSet<String> {
    RECORDED.take();
    let mut snapshot = SnapshotBuilder::with_workloads();
    snapshot.add(kind, json!({"metadata": {"name": "any"}})).unwrap();
    assert_eq!(snapshot.faults().next(), None);
    RECORDED.take()
}

/// Notes that a `T` is decoded from the part of an object at `path`.
pub fn record<T: DeserializeOwned>(path: &str) {
    RECORDED.with_borrow_mut(|recorded| recorded.extend(of_type::<T>(path)));
}

/// The paths of all the fields in a `T` that lies at `root`, however deep.
pub fn of_type<T: DeserializeOwned>(root: &str) -> BTreeSet<String> {
    let (mut paths, mut unvisited) = (BTreeSet::new(), vec![Vec::new()]);
    while let Some(path) = unvisited.pop() {
        let found = Cell::new(&[][..]);
        drop(T::deserialize(FieldFinder { path: &path, found: &found }));
        for field in found.get() {
            let path = [&path[..], &[field]].concat();
            paths.insert(format!("{root}.{}", path.join(".")).trim_start_matches('.').to_owned());
            unvisited.push(path);
        }
    }
    paths
}

/// Leads a type's `Deserialize` down `path`, and notes the fields of the struct that it asks for there.
/// It then fails, so it never has to make up a value.
struct FieldFinder<'a> {
    path: &'a [&'static str],
    found: &'a Cell<&'static [&'static str]>,
}

impl<'de> Deserializer<'de> for FieldFinder<'_> {
    type Error = Error;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let Some((&field, path)) = self.path.split_first() else {
            self.found.set(fields);
            return Err(Error::custom("found"));
        };
        visitor.visit_map(MapDeserializer::new(iter::once((field, Self { path, ..self }))))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(SeqDeserializer::new(iter::once(self)))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("it has no fields"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        tuple tuple_struct map enum identifier ignored_any
    }
}

impl IntoDeserializer<'_, Error> for FieldFinder<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
