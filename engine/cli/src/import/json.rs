//! JSON Lines: a key and a value from the fields of each object.

use std::borrow::Cow;
use std::fmt;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{Destination, Fields, Reader, utf8};
use crate::input::Lines;
use crate::output::figure::counted;
use crate::record::Text;

pub struct ByField<'a>(pub Fields<'a>);

impl Reader for ByField<'_> {
    fn read(&mut self, lines: &mut Lines, destination: &mut Destination) -> Result<()> {
        let Fields { key: key_name, value: value_name } = self.0;
        let mut nulls = 0;
        while let Some(line) = lines.next_filled()? {
            let line = utf8(line)?.trim_ascii();
            let object: Object = parse(line, ONE_ON_EACH_LINE)?;
            let key = object.field(key_name)?;
            ensure!(
                !key.starts_with(['{', '[', 'n']),
                "field {key_name:?} must be a string or a number, to be a key"
            );
            let value = value_name.map_or(Ok(line), |name| object.field(name))?;
            nulls += u64::from(value == "null");
            destination.put(text_of(key)?.as_bytes(), text_of(value)?.as_bytes(), None)?;
        }
        if nulls > 0 {
            destination
                .remark(format!("stored {} as the text `null`", counted(nulls, "null value")));
        }
        Ok(())
    }
}

const ONE_ON_EACH_LINE: &str = "each line must hold one whole JSON object";

/// `shape_advice` is for valid JSON that is not a `T`.
pub fn parse<'a, T: Deserialize<'a>>(json: &'a str, shape_advice: &str) -> Result<T> {
    serde_json::from_str(json).map_err(|error| {
        let advice = if error.is_data() { shape_advice } else { ONE_ON_EACH_LINE };
        anyhow!("{}; {advice}", error.to_string().replace(" at line 1 column ", " at column "))
    })
}

/// The text of a string. Anything else stays as it was written, so no number is rounded.
fn text_of(json: &str) -> Result<Cow<'_, str>> {
    Ok(if json.starts_with('"') { parse::<Text>(json, ONE_ON_EACH_LINE)?.0 } else { json.into() })
}

/// The fields of an object, with their values left as JSON.
struct Object<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'a> Object<'a> {
    fn field(&self, name: &str) -> Result<&'a str> {
        let mut found = self.0.iter().filter(|(Text(field), _)| field == name);
        let (_, value) = found.next().with_context(|| {
            let names: Vec<_> = self.0.iter().map(|(Text(field), _)| field).take(20).collect();
            format!("there is no field {name:?}, only {names:?}")
        })?;
        if found.next().is_some() {
            bail!("field {name:?} is there twice");
        }
        Ok(value.get())
    }
}

impl<'a> Deserialize<'a> for Object<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Object(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Object<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}
