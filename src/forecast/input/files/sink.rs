//! Receives documents and the items of lists from either parser, and picks out the objects.

use serde_json::{Map, Number, Value};

use super::{Fault, Take, reader::ReadProgress};
use crate::forecast::input::fields::is_built_in;

/// What becomes of YAML or JSON that is no Kubernetes object.
#[derive(Clone, Copy, PartialEq)]
pub enum OtherData {
    Refused,
    PassedOver,
}

pub struct Sink<'a> {
    take: Take<'a>,
    pub progress: &'a ReadProgress,
    pub other_data: OtherData,
    /// That of the items of a list that has none, by the file's name.
    pub kind_by_name: Option<&'static str>,
    /// It has had an object, or a list of them.
    pub has_objects: bool,
    /// One was of a group that a forecast reads.
    pub has_built_in_objects: bool,
    /// The items that wait for their list's kind, each with its line. As text they take the least memory.
    kindless: Vec<(usize, String)>,
}

impl<'a> Sink<'a> {
    pub fn new(
        take: Take<'a>,
        progress: &'a ReadProgress,
        other_data: OtherData,
        kind_by_name: Option<&'static str>,
    ) -> Self {
        Self {
            take,
            progress,
            other_data,
            kind_by_name,
            has_objects: false,
            has_built_in_objects: false,
            kindless: Vec::new(),
        }
    }

    /// Takes a document that begins on `line`. If `was_list`, its items have been handed over.
    pub fn document(&mut self, line: usize, value: Value, was_list: bool) -> Result<(), Fault> {
        if !was_list {
            return self.object(line, value, None);
        }
        let kindless = std::mem::take(&mut self.kindless);
        // kubectl writes the apiVersion before the items, and the kind after them.
        let is_whole =
            self.other_data == OtherData::PassedOver && value.get("apiVersion").is_none();
        let kind = match value.get("kind") {
            None if !is_whole => {
                return Err(Fault::at(line, "this list has no kind; is the file cut short?"));
            }
            None if self.kind_by_name.is_none() => return Ok(()),
            None => self.kind_by_name,
            of_list => kind_of_items(of_list),
        };
        self.has_objects = true;
        kindless.into_iter().try_for_each(|(line, text)| {
            let item = serde_json::from_str(&text).map_err(|error| Fault::at(line, error))?;
            self.object(line, item, kind)
        })
    }

    /// Takes an item of a list, whose other fields so far are `list`.
    pub fn item(
        &mut self,
        line: usize,
        value: Value,
        list: &Map<String, Value>,
    ) -> Result<(), Fault> {
        if !list.contains_key("kind")
            && value.is_object()
            && value.get("kind").is_none_or(Value::is_null)
        {
            self.progress.object_ended();
            self.kindless.push((line, value.to_string()));
            return Ok(());
        }
        self.object(line, value, kind_of_items(list.get("kind")))
    }

    fn object(&mut self, line: usize, mut value: Value, kind: Option<&str>) -> Result<(), Fault> {
        self.progress.object_ended();
        let has = |field: &str| value.get(field).is_some();
        let is_typed = kind.is_some() || has("kind") || has("apiVersion");
        if self.other_data == OtherData::PassedOver
            && !(is_typed && (has("metadata") || has("items")))
        {
            return Ok(());
        }
        let fields = match &mut value {
            Value::Null => return Ok(()),
            Value::Object(fields) if fields.is_empty() => return Ok(()),
            Value::Object(fields) => fields,
            _ => return Err(Fault::at(line, "expected a Kubernetes object, with a kind")),
        };
        self.has_objects = true;
        match fields.remove("items") {
            Some(Value::Array(items)) => {
                let kind = kind_of_items(fields.get("kind"));
                return items.into_iter().try_for_each(|item| self.object(line, item, kind));
            }
            // That is how Go writes an empty list.
            Some(Value::Null) => return Ok(()),
            _ => {}
        }
        let kind = fields.get("kind").and_then(Value::as_str).or(kind).map(str::to_owned);
        let kind = kind.ok_or_else(|| Fault::at(line, "this object has no kind"))?;
        self.has_built_in_objects |= is_built_in(value["apiVersion"].as_str().unwrap_or_default());
        make_whole_numbers_integers(&mut value);
        (self.take)(&kind, value).map_err(|cause| Fault::at(line, cause))
    }
}

/// The API server leaves the kind out of the items of a `PodList`.
fn kind_of_items(of_list: Option<&Value>) -> Option<&str> {
    of_list?.as_str()?.strip_suffix("List").filter(|it| !it.is_empty())
}

/// Helm writes a large integer as `2e+09`, and kubectl takes that for one.
fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        Value::Array(values) => values.iter_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) if number.is_f64() => {
            // Rust prints a whole float with no point and no exponent.
            let digits = number.as_f64().unwrap_or_default().to_string();
            if let Ok(integer) = digits.parse::<i64>() {
                *number = Number::from(integer);
            }
        }
        _ => {}
    }
}
