//! Builds values from a YAML parser's events, and hands over the items of a list as they come.
//!
//! `serde-saphyr` is not used here: it gives a stream's documents only whole, and a snapshot is one
//! document.

use std::{cell::Cell, collections::HashMap, io::Read};

use granit_parser::{Event, ParseResult, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::{
    Fault, MAX_DEPTH, MAX_OBJECT_BYTES, OtherData, Sink,
    reader::{TextReader, object_too_large, too_deep},
    scalar,
};

/// A value weighs its text and this much, which is about what it takes in memory.
const VALUE_WEIGHT: u64 = 16;
/// What anchors and aliases may add in all: one largest object, and this much for each byte read.
const EXPANSION: u64 = 20;

pub(super) fn read(mut source: TextReader<impl Read>, sink: &mut Sink) -> Result<(), Fault> {
    let (progress, unreadable) = (sink.progress, Cell::new(None));
    let chars = std::iter::from_fn(|| {
        source.next_char().unwrap_or_else(|error| {
            unreadable.set(Some(Fault::at(progress.line(), error)));
            None
        })
    });
    let options = granit_parser::options! { emit_comments: false };
    let mut reader = Reader {
        lines_before: progress.line() - 1,
        events: Parser::new_from_iter_with_options(chars.fuse(), options),
        unreadable: &unreadable,
        sink,
        line: 0,
        anchors: HashMap::new(),
        weight: 0,
        copied: 0,
    };
    reader.documents()
}

/// A value that an alias can name, and what a copy of it costs.
struct Anchor {
    value: Value,
    weight: u64,
    depth: usize,
}

struct Reader<'a, 'b, I> {
    events: I,
    /// To the parser, a file that cannot be read on has simply ended.
    unreadable: &'a Cell<Option<Fault>>,
    sink: &'a mut Sink<'b>,
    lines_before: usize,
    /// Where the latest event began.
    line: usize,
    anchors: HashMap<usize, Anchor>,
    /// Of the object that is being built.
    weight: u64,
    /// The weight of all that anchors and aliases have copied.
    copied: u64,
}

impl<I: Iterator<Item = ParseResult<'static>>> Reader<'_, '_, I> {
    fn documents(&mut self) -> Result<(), Fault> {
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                Event::DocumentStart(..) => self.document()?,
                _ => {}
            }
        }
    }

    fn document(&mut self) -> Result<(), Fault> {
        self.anchors.clear();
        self.weight = 0;
        let (first, mut was_list) = (self.next()?, false);
        let line = self.line;
        let value = match first {
            Event::MappingStart(..) => self.mapping(0, Some(&mut was_list))?,
            // That is how a support bundle has custom resources.
            Event::SequenceStart(..) if self.sink.other_data == OtherData::PassedOver => {
                was_list = true;
                self.items(&Map::new()).map(|()| Value::Null)?
            }
            other => self.value(other, 0)?,
        };
        self.sink.document(line, value, was_list)
    }

    fn next(&mut self) -> Result<Event<'static>, Fault> {
        let next = self.events.next();
        if let Some(fault) = self.unreadable.take() {
            return Err(fault);
        }
        let (event, span) =
            next.ok_or_else(|| self.fault("it ends too soon"))?.map_err(|error| {
                let (place, cause) = (error.marker(), error.info());
                let cause = format!("not YAML at column {}: {cause}", place.col() + 1);
                Fault::at(self.lines_before + place.line(), cause)
            })?;
        self.line = self.lines_before + span.start.line();
        Ok(event)
    }

    /// The value that begins with `first`, inside `depth` others.
    fn value(&mut self, first: Event<'static>, depth: usize) -> Result<Value, Fault> {
        let (anchor, weight_before) = (first.anchor_id(), self.weight);
        self.grow(VALUE_WEIGHT + first.scalar().map_or(0, |it| it.0.len() as u64), depth)?;
        let value = match first {
            Event::Scalar(text, ScalarStyle::Plain, _, tag)
                if tag.as_ref().is_none_or(|it| !it.is_yaml_core_schema_tag("str")) =>
            {
                scalar::resolve(text.into_owned())
            }
            Event::Scalar(text, ..) => text.into_owned().into(),
            Event::MappingStart(..) => self.mapping(depth, None)?,
            Event::SequenceStart(..) => self.sequence(depth)?,
            Event::Alias(id) => return self.expand(id, depth),
            _ => return Err(self.fault("expected a value")),
        };
        if let Some(id) = anchor {
            let weight = self.weight - weight_before;
            self.copy(weight)?;
            self.anchors
                .insert(id, Anchor { depth: depth_of(&value), value: value.clone(), weight });
        }
        Ok(value)
    }

    fn sequence(&mut self, depth: usize) -> Result<Value, Fault> {
        let mut values = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(values.into()),
                first => values.push(self.value(first, depth + 1)?),
            }
        }
    }

    /// With `was_list`, it is a document, and its `items` go to the sink. Of two equal keys the
    /// later counts, as for kubectl; Helm charts often repeat a label.
    fn mapping(&mut self, depth: usize, mut was_list: Option<&mut bool>) -> Result<Value, Fault> {
        let mut fields = Map::new();
        while let Some(key) = self.key(depth)? {
            match (key.as_str(), self.next()?, &mut was_list) {
                ("items", Event::SequenceStart(..), Some(was_list)) => {
                    **was_list = true;
                    self.items(&fields)?;
                }
                ("<<", first, _) => {
                    let merged = self.value(first, depth + 1)?;
                    merge(&mut fields, merged).ok_or_else(|| self.fault("<< needs a mapping"))?;
                }
                (_, first, _) => drop(fields.insert(key, self.value(first, depth + 1)?)),
            }
        }
        Ok(fields.into())
    }

    fn key(&mut self, depth: usize) -> Result<Option<String>, Fault> {
        match self.next()? {
            Event::MappingEnd => Ok(None),
            Event::Scalar(text, _, 0, _) => {
                self.weight += VALUE_WEIGHT + text.len() as u64;
                Ok(Some(text.into_owned()))
            }
            first => match self.value(first, depth + 1)? {
                Value::String(text) => Ok(Some(text)),
                _ => {
                    Err(self.fault("a key must be text; is this a template that was not rendered?"))
                }
            },
        }
    }

    fn items(&mut self, list: &Map<String, Value>) -> Result<(), Fault> {
        loop {
            self.weight = 0;
            let first = self.next()?;
            if first == Event::SequenceEnd {
                return Ok(());
            }
            let (line, item) = (self.line, self.value(first, 2)?);
            self.sink.item(line, item, list)?;
        }
    }

    fn expand(&mut self, id: usize, depth: usize) -> Result<Value, Fault> {
        let Some(&Anchor { weight, depth: own_depth, .. }) = self.anchors.get(&id) else {
            return Err(self.fault("this alias names no value that ends before it"));
        };
        self.copy(weight)?;
        self.grow(weight, depth + own_depth)?;
        Ok(self.anchors[&id].value.clone())
    }

    fn grow(&mut self, weight: u64, depth: usize) -> Result<(), Fault> {
        self.weight += weight;
        if depth >= MAX_DEPTH {
            Err(self.fault(&too_deep()))
        } else if self.weight > MAX_OBJECT_BYTES {
            Err(self.fault(&format!("{}, with any aliases expanded", object_too_large())))
        } else {
            Ok(())
        }
    }

    fn copy(&mut self, weight: u64) -> Result<(), Fault> {
        self.copied += weight;
        if self.copied > MAX_OBJECT_BYTES + EXPANSION * self.sink.progress.bytes() {
            let cause = format!("aliases expand beyond the limit of {EXPANSION} times the file");
            return Err(self.fault(&cause));
        }
        Ok(())
    }

    fn fault(&self, cause: &str) -> Fault {
        Fault::at(self.line, cause)
    }
}

/// Adds what `fields` lacks from a mapping or a list of them. `None` if `merged` is neither.
fn merge(fields: &mut Map<String, Value>, merged: Value) -> Option<()> {
    match merged {
        Value::Array(list) => list.into_iter().try_for_each(|it| merge(fields, it))?,
        Value::Object(others) => {
            for (key, value) in others {
                fields.entry(key).or_insert(value);
            }
        }
        _ => return None,
    }
    Some(())
}

fn depth_of(value: &Value) -> usize {
    let deepest = match value {
        Value::Array(values) => values.iter().map(depth_of).max(),
        Value::Object(fields) => fields.values().map(depth_of).max(),
        _ => None,
    };
    deepest.map_or(0, |it| it + 1)
}
