//! An object from JSON, without the bulky fields that no forecast reads.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

/// The fields in which those are looked for. In others, such as labels, a key can be anything.
const SEARCHED: [&str; 9] = [
    "containers",
    "f:spec",
    "fieldsV1",
    "initContainers",
    "managedFields",
    "metadata",
    "spec",
    "status",
    "template",
];
const UNREAD: [&str; 10] = [
    "env",
    "f:metadata",
    "f:status",
    "f:template",
    "images",
    "livenessProbe",
    "readinessProbe",
    "securityContext",
    "startupProbe",
    "volumeMounts",
];

pub struct Slim(pub Value);

struct SlimVisitor;

impl<'de> Deserialize<'de> for Slim {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SlimVisitor).map(Self)
    }
}

impl<'de> Visitor<'de> for SlimVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object, or a list of them")
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| items.next_element::<Slim>().transpose())
            .map(|it| Ok(it?.0))
            .collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = map.next_key::<String>()? {
            if UNREAD.contains(&&*key) {
                map.next_value::<IgnoredAny>()?;
            } else {
                let value = if SEARCHED.contains(&&*key) {
                    map.next_value::<Slim>()?.0
                } else {
                    map.next_value()?
                };
                fields.insert(key, value);
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::forecast::input::{
        fields_read,
        live::collections::{BUDGETS, CLUSTER, FURTHER},
    };

    #[test]
    fn no_field_that_is_read_from_a_file_is_left_out() {
        for collection in CLUSTER.iter().chain(&FURTHER).chain([&BUDGETS]) {
            let decoded = fields_read::of_kind(collection.kind);
            assert!(decoded.contains("metadata.name"), "{}", collection.kind);
            for path in decoded {
                let object = path.rsplit('.').fold(json!({}), |inner, key| json!({key: inner}));
                let Slim(kept) = Slim::deserialize(&object).unwrap();
                assert_eq!(kept, object, "{path} of a {} is in `UNREAD`", collection.kind);
            }
        }
    }

    #[test]
    fn a_label_is_kept_although_a_field_of_its_name_is_not() {
        let object = |container| json!({"metadata": {"labels": {"env": "prod"}}, "spec": {"containers": [container]}, "status": null});
        let read: Slim =
            serde_json::from_str(&object(json!({"name": "a", "env": [{}]})).to_string()).unwrap();
        assert_eq!(read.0, object(json!({"name": "a"})));
    }
}
