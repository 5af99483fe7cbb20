//! Reads JSON documents, and hands over the items of a list as they come.

use std::{fmt, io::Read};

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::{
    Fault, Sink,
    reader::{TextReader, too_deep},
};

/// Reads documents for as long as what comes next begins with `{"`. Anything else may be YAML.
pub(super) fn read(source: &mut TextReader<impl Read>, sink: &mut Sink) -> Result<(), Fault> {
    let progress = sink.progress;
    let here = |cause: &dyn fmt::Display| Fault::at(progress.line(), cause);
    loop {
        let ahead = source.ahead().map_err(|error| here(&error))?;
        let blanks = ahead.iter().take_while(|it| it.is_ascii_whitespace()).count();
        let mut marks = ahead[blanks..].iter().filter(|it| !it.is_ascii_whitespace());
        if (marks.next(), marks.next()) != (Some(&b'{'), Some(&b'"')) {
            return Ok(());
        }
        for _ in 0..blanks {
            source.next_byte().map_err(|error| here(&error))?;
        }
        let mut document = JsonDocument { sink, fields: Map::new(), was_list: false, fault: None };
        let line = progress.line();
        if let Err(error) =
            serde_json::Deserializer::from_reader(&mut *source).deserialize_map(&mut document)
        {
            // Its own line counts from the start of the document.
            let text = error.to_string();
            let cause = text.rsplit_once(" at line ").map_or(&*text, |it| it.0);
            let cause = match cause {
                _ if error.is_io() => cause.to_owned(),
                "recursion limit exceeded" => too_deep(),
                _ => format!("not JSON: {cause}"),
            };
            return Err(document.fault.unwrap_or_else(|| here(&cause)));
        }
        let JsonDocument { fields, was_list, .. } = document;
        sink.document(line, fields.into(), was_list)?;
    }
}

struct JsonDocument<'a, 'b> {
    sink: &'a mut Sink<'b>,
    fields: Map<String, Value>,
    was_list: bool,
    /// What the sink found wrong, which `serde`'s error cannot carry.
    fault: Option<Fault>,
}

impl<'de> Visitor<'de> for &mut JsonDocument<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "items" {
                self.was_list = true;
                map.next_value_seed(Items(self))?;
            } else {
                self.fields.insert(key, map.next_value()?);
            }
        }
        Ok(())
    }
}

struct Items<'a, 'b, 'c>(&'a mut JsonDocument<'b, 'c>);

impl<'de> DeserializeSeed<'de> for Items<'_, '_, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_, '_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of items")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let JsonDocument { sink, fields, fault, .. } = self.0;
        while let Some((line, item)) = items.next_element_seed(WithLine(sink))? {
            if let Err(found) = sink.item(line, item, fields) {
                *fault = Some(found);
                return Err(de::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

/// Reads a value, and the line on which it begins.
struct WithLine<'a, 'b>(&'a Sink<'b>);

impl<'de> DeserializeSeed<'de> for WithLine<'_, '_> {
    type Value = (usize, Value);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        Ok((self.0.progress.line(), de::Deserialize::deserialize(deserializer)?))
    }
}
