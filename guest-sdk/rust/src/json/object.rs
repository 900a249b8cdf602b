//! A JSON object that is edited without parsing its values.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use super::raw::Text;
use super::{Pointer, RawJson};
use crate::{Failure, Result};

/// Room for this many fields saves most objects from growing their list.
const TYPICAL_MEMBERS: usize = 8;

/// A JSON object whose fields keep their order, and whose values keep their exact text, so
/// numbers of any size survive. Read it with [`Message::json`](crate::Message::json), and write
/// it with [`Output::json`](crate::Output::json).
///
/// Where a name repeats, the last is read and all are changed.
#[derive(Clone, Debug, Default)]
pub struct Object<'a> {
    members: Vec<(Cow<'a, str>, Cow<'a, RawValue>)>,
}

impl<'a> Object<'a> {
    /// The field called `name`.
    pub fn get(&self, name: &str) -> Option<RawJson<'_>> {
        self.member(name).map(|value| RawJson(value))
    }

    /// The value that `pointer` leads to.
    pub fn get_at(&self, pointer: &Pointer) -> Option<RawJson<'_>> {
        let (name, below) = pointer.segments.split_first()?;
        below
            .iter()
            .try_fold(self.get(name)?, |parent, segment| parent.child(segment))
    }

    /// Like [`Object::get`], for a field as it was read, which outlives the object.
    pub(super) fn get_borrowed(&self, name: &str) -> Option<&'a RawValue> {
        match self.member(name)? {
            Cow::Borrowed(value) => Some(value),
            Cow::Owned(_) => None,
        }
    }

    fn member(&self, name: &str) -> Option<&Cow<'a, RawValue>> {
        self.members
            .iter()
            .rfind(|(existing, _)| existing == name)
            .map(|(_, value)| value)
    }

    /// Replaces the field called `name` where it stands, or adds it at the end.
    pub fn set<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<()> {
        let value = Cow::Owned(to_raw_value(value)?);
        let members = &mut self.members;
        if members.iter().all(|(existing, _)| existing != name) {
            members.push((name.to_owned().into(), value));
        } else {
            let same_name = members.iter_mut().filter(|(existing, _)| existing == name);
            same_name.for_each(|(_, old)| old.clone_from(&value));
        }
        Ok(())
    }

    /// Like [`Object::set`], at any depth. Parents that are missing or null become objects, and
    /// any other parent that is not an object is a permanent failure.
    pub fn set_at<T: Serialize + ?Sized>(&mut self, pointer: &Pointer, value: &T) -> Result<()> {
        self.set_path(&pointer.segments, value).map_err(|failure| {
            Failure::permanent(format!("cannot set {pointer}: {}", failure.reason()))
        })
    }

    fn set_path<T: Serialize + ?Sized>(&mut self, path: &[String], value: &T) -> Result<()> {
        let (name, below) = path.split_first().expect("a pointer has a segment");
        if below.is_empty() {
            return self.set(name, value);
        }
        let mut parent = match self.get(name).filter(|parent| !parent.is_null()) {
            Some(parent) => parent
                .parse()
                .map_err(|_| format!("{name:?} is not an object"))?,
            None => Object::default(),
        };
        parent.set_path(below, value)?;
        let parent = to_raw_value(&parent)?;
        self.set(name, &parent)
    }

    /// Removes the field called `name`, if there is one.
    pub fn remove(&mut self, name: &str) {
        self.members.retain(|(existing, _)| existing != name);
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.members.iter().map(|(name, value)| (name, value)))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(ObjectVisitor)
    }
}

struct ObjectVisitor;

impl<'de> Visitor<'de> for ObjectVisitor {
    type Value = Object<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a JSON object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Object<'de>, M::Error> {
        let mut members = Vec::with_capacity(TYPICAL_MEMBERS);
        while let Some((Text(name), value)) = map.next_entry()? {
            members.push((name, Cow::Borrowed(value)));
        }
        Ok(Object { members })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(json: &str, change: impl FnOnce(&mut Object) -> Result<()>) -> Result<String> {
        let mut object = serde_json::from_str(json)?;
        change(&mut object)?;
        Ok(serde_json::to_string(&object)?)
    }

    fn pointer(text: &str) -> Pointer {
        text.parse().unwrap()
    }

    #[test]
    fn other_fields_keep_their_order_and_text() {
        let json = r#"{"z":123456789012345678901234567890,"b":0,"a":[1.10, "\u00e9"],"gone":1}"#;
        let edited = edit(json, |object| {
            object.remove("gone");
            object.set("b", "new")?;
            object.set("c", &true)
        });
        assert_eq!(
            edited.unwrap(),
            r#"{"z":123456789012345678901234567890,"b":"new","a":[1.10, "\u00e9"],"c":true}"#
        );
    }

    #[test]
    fn a_repeated_name_cannot_hide_an_old_value() {
        let edited = edit(r#"{"a":1,"\u0061":2}"#, |object| {
            assert_eq!(object.get("a").unwrap().parse(), Ok(2));
            object.set("a", &3)
        });
        assert_eq!(edited.unwrap(), r#"{"a":3,"a":3}"#);
    }

    #[test]
    fn a_pointer_reads_through_objects_and_arrays() {
        let object: Object =
            serde_json::from_str(r#"{"a": {"b": [null, {"c": "x\ty"}]}}"#).unwrap();
        assert_eq!(
            object
                .get_at(&pointer("/a/b/1/c"))
                .unwrap()
                .as_str()
                .unwrap(),
            "x\ty"
        );
        assert!(object.get_at(&pointer("/a/b/0")).unwrap().is_null());
        for missing in ["/b", "/a/c", "/a/b/2", "/a/b/01", "/a/b/+1", "/a/b/1/c/0"] {
            assert!(object.get_at(&pointer(missing)).is_none(), "{missing}");
        }
    }

    #[test]
    fn every_short_pointer_finds_what_a_whole_parse_does() {
        const LETTERS: [char; 5] = ['/', '~', '0', '1', 'é'];
        let json = r#"{"é":[{"~":1},[2,{"":3}]],"0":{"/":[4],"01":5},"":{"":[6,7]}}"#;
        let object: Object = serde_json::from_str(json).unwrap();
        let whole: serde_json::Value = serde_json::from_str(json).unwrap();
        let (mut texts, mut hits) = (vec![String::new()], 0);
        for _ in 0..7 {
            texts = texts
                .iter()
                .flat_map(|text| LETTERS.map(|next| format!("{text}{next}")))
                .collect();
            for (text, pointer) in texts
                .iter()
                .filter_map(|text| Some((text, text.parse::<Pointer>().ok()?)))
            {
                assert_eq!(pointer.to_string(), *text);
                let found = object.get_at(&pointer).map(|raw| raw.parse().unwrap());
                assert_eq!(found.as_ref(), whole.pointer(text), "{text}");
                hits += usize::from(found.is_some());
            }
        }
        assert_eq!(hits, 15);
    }

    #[test]
    fn a_pointer_writes_through_objects_only() {
        let set = |json| edit(json, |object| object.set_at(&pointer("/a/b"), &1));
        assert_eq!(set("{}").unwrap(), r#"{"a":{"b":1}}"#);
        assert_eq!(set(r#"{"a":null}"#).unwrap(), r#"{"a":{"b":1}}"#);
        assert_eq!(
            set(r#"{"a":{"z":1e400}}"#).unwrap(),
            r#"{"a":{"z":1e400,"b":1}}"#
        );
        assert_eq!(
            set(r#"{"a":5}"#),
            Err(Failure::permanent(
                r#"cannot set /a/b: "a" is not an object"#
            ))
        );
    }
}
