//! YAML, read within limits. No other file uses serde_yaml, and nothing re-emits an author's YAML.

use std::cell::Cell;
use std::fmt;

use gray_matter::Pod;
use serde::de::{self, DeserializeSeed, VariantAccess};

use super::limits::{FRONTMATTER_BYTES, FRONTMATTER_DEPTH, FRONTMATTER_NODES};

/// Aliases can repeat a long string, so text counts against the nodes too.
const BYTES_PER_NODE: usize = 256;
const LIMIT: &str = "past the limit of";

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    /// The digits are not kept: `1.10` would come back as `1.1`.
    Number,
    Text(String),
    List(Vec<Value>),
    /// In the order written, duplicates included.
    Map(Vec<(Value, Value)>),
}

#[derive(Clone, Debug)]
pub struct Error {
    pub message: String,
    /// In bytes from the start of the text.
    pub offset: usize,
    pub is_limit: bool,
}

pub fn parse(text: &str) -> Result<Value, Error> {
    let past = |limit: &str| Error { message: format!("{LIMIT} {limit}"), offset: 0, is_limit: true };
    if text.len() > FRONTMATTER_BYTES {
        return Err(past("16 KiB"));
    }
    // The parser's time is quadratic in nesting, and it runs to the end before the visitor sees anything.
    if bracket_depth(text) > 8 * FRONTMATTER_DEPTH {
        return Err(past("32 for depth"));
    }
    let seed = Node { depth: 0, nodes: &Cell::new(0) };
    seed.deserialize(serde_yaml::Deserializer::from_str(text)).map_err(|error| {
        let full = error.to_string();
        let is_limit = full.contains(LIMIT) || full.contains("limit exceeded");
        let message = full[full.find(LIMIT).unwrap_or(0)..].split(" at line ").next().unwrap_or_default();
        let offset = error.location().map_or(0, |location| location.index().min(text.len()));
        let offset = (0..=offset).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
        Error { message: message.to_owned(), offset, is_limit }
    })
}

/// The data alone, so that two texts are equal whatever their style and the order of their keys.
pub fn data(text: &str) -> Option<serde_json::Value> {
    parse(text).ok().and_then(|_| serde_yaml::from_str(text).ok())
}

/// A double-quoted scalar that YAML reads back as exactly `text`.
pub fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            '\n' => quoted.push_str("\\n"),
            _ if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}') => {
                quoted.push_str(&format!("\\u{:04x}", c as u32));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}

/// `text` as it is when YAML reads that as the same string, and quoted otherwise.
pub fn scalar(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || c == '-') && text.starts_with(char::is_alphabetic);
    if is_plain && parse(text).is_ok_and(|value| value.as_text() == Some(text)) { text.to_owned() } else { quote(text) }
}

impl Value {
    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Null => "empty",
            Self::Bool(_) => "a boolean",
            Self::Number => "a number",
            Self::Text(_) => "a string",
            Self::List(_) => "a list",
            Self::Map(_) => "a mapping",
        }
    }
}

/// Lets gray_matter read frontmatter within the same limits. It keeps the top-level strings and booleans.
pub struct Engine;

impl gray_matter::engine::Engine for Engine {
    fn parse(content: &str) -> gray_matter::Result<Pod> {
        let value = parse(content).map_err(|error| gray_matter::Error::deserialize_error(&error.message))?;
        let Value::Map(pairs) = value else { return Ok(Pod::Null) };
        let kept = pairs.into_iter().filter_map(|pair| match pair {
            (Value::Text(key), Value::Text(text)) => Some((key, Pod::String(text))),
            (Value::Text(key), Value::Bool(flag)) => Some((key, Pod::Boolean(flag))),
            _ => None,
        });
        Ok(Pod::Hash(kept.collect()))
    }
}

fn bracket_depth(text: &str) -> usize {
    let depths = text.bytes().scan(0usize, |depth, byte| {
        match byte {
            b'[' | b'{' => *depth += 1,
            b']' | b'}' => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

#[derive(Clone, Copy)]
struct Node<'a> {
    depth: usize,
    nodes: &'a Cell<usize>,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.nodes.set(self.nodes.get() + 1);
        if self.nodes.get() > FRONTMATTER_NODES {
            return Err(de::Error::custom(format_args!("{LIMIT} 10,000 nodes after aliases")));
        }
        if self.depth > FRONTMATTER_DEPTH {
            return Err(de::Error::custom(format_args!("{LIMIT} 32 for depth")));
        }
        deserializer.deserialize_any(Node { depth: self.depth + 1, ..self })
    }
}

macro_rules! visit_numbers {
    ($($method:ident: $kind:ty),*) => {$(
        fn $method<E>(self, _: $kind) -> Result<Value, E> {
            Ok(Value::Number)
        }
    )*};
}

impl<'de> de::Visitor<'de> for Node<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("YAML")
    }

    visit_numbers!(visit_i64: i64, visit_u64: u64, visit_i128: i128, visit_u128: u128, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(Value::Bool(flag))
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        self.nodes.set(self.nodes.get() + text.len() / BYTES_PER_NODE);
        Ok(Value::Text(text.to_owned()))
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| access.next_element_seed(self).transpose()).collect::<Result<_, _>>().map(Value::List)
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| access.next_entry_seed(self, self).transpose()).collect::<Result<_, _>>().map(Value::Map)
    }

    fn visit_enum<A: de::EnumAccess<'de>>(self, access: A) -> Result<Value, A::Error> {
        let (tag, variant): (String, _) = access.variant()?;
        variant.newtype_variant_seed(self)?;
        Err(de::Error::custom(format_args!("`!{tag}` is read as a YAML tag")))
    }
}
