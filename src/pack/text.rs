//! Text as people save it, and edits to it.

use std::borrow::Cow;
use std::ops::Range;

pub type Span = Range<usize>;

const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    Utf8Bom,
    Utf16Le,
    Utf16Be,
    /// Some bytes do not decode, and each run of them is read as U+FFFD. `encode` cannot bring them back.
    Legacy,
}

pub struct Decoded<'a> {
    /// Without a byte order mark. Line ends are as they were.
    pub text: Cow<'a, str>,
    pub encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Edit {
    pub span: Span,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line} is not UTF-8; save the file as UTF-8")]
pub struct NotUtf8 {
    pub line: usize,
}

/// An author's page: UTF-8, or what its byte order mark says.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, found, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let encoding = match found {
        _ if is_malformed => Encoding::Legacy,
        _ if found == encoding_rs::UTF_16LE => Encoding::Utf16Le,
        _ if found == encoding_rs::UTF_16BE => Encoding::Utf16Be,
        _ if bytes.starts_with(BOM) => Encoding::Utf8Bom,
        _ => Encoding::Utf8,
    };
    Decoded { text, encoding }
}

/// TOML or JSON: strict UTF-8, less a byte order mark.
pub fn utf8(bytes: &[u8]) -> Result<&str, NotUtf8> {
    let bytes = without_bom(bytes);
    std::str::from_utf8(bytes)
        .map_err(|error| NotUtf8 { line: memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count() + 1 })
}

pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(BOM).unwrap_or(bytes)
}

impl Decoded<'_> {
    /// The first line with bytes that did not decode.
    pub fn first_bad_line(&self) -> Option<usize> {
        let at = (self.encoding == Encoding::Legacy).then(|| self.text.find(char::REPLACEMENT_CHARACTER))??;
        Some(self.text[..at].matches('\n').count() + 1)
    }
}

impl Encoding {
    /// The inverse of `decode`, for text that decoded.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let units = || [0xFEFF].into_iter().chain(text.encode_utf16());
        match self {
            Self::Utf8 | Self::Legacy => text.into(),
            Self::Utf8Bom => format!("\u{feff}{text}").into(),
            Self::Utf16Le => units().flat_map(u16::to_le_bytes).collect(),
            Self::Utf16Be => units().flat_map(u16::to_be_bytes).collect(),
        }
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF-8",
            Self::Utf8Bom => "UTF-8 with a byte order mark (BOM)",
            Self::Utf16Le => "UTF-16 (little-endian)",
            Self::Utf16Be => "UTF-16 (big-endian)",
            Self::Legacy => "an encoding that is not UTF-8, such as Windows-1252 or Latin-1",
        }
    }
}

impl Edit {
    pub fn new(span: Span, text: impl Into<String>) -> Self {
        Self { span, text: text.into() }
    }
}

/// Applies edits in order of position. One that overlaps an earlier edit is left out.
pub fn apply(text: &str, edits: Vec<Edit>) -> String {
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for edit in in_order(&edits) {
        result.extend([&text[done..edit.span.start], &edit.text]);
        done = edit.span.end;
    }
    result + &text[done..]
}

/// Applies edits, whose spans are in `decode(bytes)`, to the file. It keeps its encoding and any bytes that do not decode.
pub fn apply_to_bytes(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mark = encoding_rs::Encoding::for_bom(bytes);
    if let Some((found, _)) = mark.filter(|(found, _)| *found != encoding_rs::UTF_8) {
        let encoding = if found == encoding_rs::UTF_16LE { Encoding::Utf16Le } else { Encoding::Utf16Be };
        return encoding.encode(&apply(&decode(bytes).text, edits.to_vec()));
    }
    // `starts` is where the chunk at hand starts in the text and in the bytes. A bad run is one U+FFFD in the text.
    let mut starts = (0, mark.map_or(0, |(_, length)| length));
    let mut chunks = bytes[starts.1..].utf8_chunks().peekable();
    let mut in_bytes = |offset: usize| {
        while let Some(chunk) = chunks.next_if(|chunk| offset > starts.0 + chunk.valid().len()) {
            starts.0 += chunk.valid().len() + char::REPLACEMENT_CHARACTER.len_utf8();
            starts.1 += chunk.valid().len() + chunk.invalid().len();
        }
        starts.1 + offset - starts.0
    };
    let (mut result, mut done) = (Vec::with_capacity(bytes.len()), 0);
    for edit in in_order(edits) {
        result.extend_from_slice(&bytes[done..in_bytes(edit.span.start)]);
        result.extend_from_slice(edit.text.as_bytes());
        done = in_bytes(edit.span.end);
    }
    result.extend_from_slice(&bytes[done..]);
    result
}

fn in_order(edits: &[Edit]) -> impl Iterator<Item = &Edit> {
    let (mut sorted, mut done): (Vec<_>, _) = (edits.iter().collect(), 0);
    sorted.sort_by_key(|edit| edit.span.start);
    sorted.into_iter().filter(move |edit| {
        let is_free = edit.span.start >= done;
        done = if is_free { edit.span.end } else { done };
        is_free
    })
}

/// Each line with its offset, without its line end. A lone carriage return ends a line too.
pub fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (at, text.get(at..).filter(|rest| !rest.is_empty())?);
        let length = memchr::memchr2(b'\n', b'\r', rest.as_bytes()).unwrap_or(rest.len());
        at = after_line_end(text, start + length);
        Some((start, &rest[..length]))
    })
}

/// Where the next line starts, given where this one's text ends.
pub fn after_line_end(text: &str, end: usize) -> usize {
    text.len().min(end + if text[end..].starts_with("\r\n") { 2 } else { 1 })
}

pub fn line_end(text: &str) -> &'static str {
    if text.find('\n').is_some_and(|at| text[..at].ends_with('\r')) { "\r\n" } else { "\n" }
}

/// A TOML error on one line, without the parser's picture of the source.
pub fn toml_error(text: &str, error: &toml::de::Error) -> String {
    let before = error.span().and_then(|span| text.get(..span.start));
    let line = before.map(|before| format!("line {}: ", before.matches('\n').count() + 1));
    format!("{}{}", line.unwrap_or_default(), error.message().trim_end())
}

/// A rough count: four bytes of text make one token.
pub fn estimate_tokens(bytes: usize) -> usize {
    bytes.div_ceil(4)
}
