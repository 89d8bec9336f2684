//! One pass over a Markdown file, for the paths that it names and for where its code is.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use super::frontmatter::{self, Fences};
use super::limits;
use super::mention::{self, Kind, Mention, Run};
use super::text::{self, Span};

const SHELLS: &[&str] = &["sh", "bash", "shell", "zsh", "console", "shell-session", "terminal", "powershell"];
/// The parser needs about 100 bytes for each mark, so it gets no more than this many at a time.
const MARKS_IN_A_PIECE: usize = 200_000;

/// All spans are in the decoded text.
#[derive(Default)]
pub struct Page {
    /// In order of position. A guess at a path with spaces comes before the words inside it.
    pub mentions: Vec<Mention>,
    /// Code blocks and code spans, in order.
    pub code: Vec<Span>,
    pub unclosed_fence: Option<Span>,
    /// HTML comments outside code.
    pub comments: Vec<Span>,
    /// The first line with bytes that did not decode.
    pub first_bad_line: Option<usize>,
}

impl Page {
    /// Stops early once the page is past `limits::MENTIONS`.
    pub fn parse(text: &str) -> Self {
        let fences = Fences::find(text).ok();
        let body = fences.as_ref().map_or(0, |fences| fences.body);
        let mut scan = Scan::of(&text[..body + before_plain_ending(&text[body..])], body);
        // The plain ending matters after all when it is inside a block of code or HTML.
        if scan.text.len() < text.len() && scan.ends_in_block() {
            scan = Scan::of(text, body);
        }
        if let Some(fences) = fences.filter(|fences| text[fences.yaml.clone()].contains("PLUGIN_ROOT")) {
            for field in
                frontmatter::split_fields(text, fences.yaml).iter().filter(|field| field.key == "allowed-tools")
            {
                let value = field.value_span.clone();
                scan.page.mentions.extend(mention::in_allowed_tools(value.start, &text[value]));
            }
        }
        let mut page = scan.page;
        page.mentions.sort_by_key(|mention| (mention.span.start, std::cmp::Reverse(mention.span.end)));
        page.mentions.shrink_to_fit();
        page
    }

    /// How many things are remembered of it.
    pub fn size(&self) -> u64 {
        (self.mentions.len() + self.code.len() + self.comments.len()) as u64
    }

    pub fn is_in_code(&self, offset: usize) -> bool {
        let after = self.code.partition_point(|span| span.end <= offset);
        self.code.get(after).is_some_and(|span| span.contains(&offset))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Block {
    Shell,
    /// Commands, or a list of files.
    Unlabelled,
    Other,
}

#[derive(Default)]
struct Scan<'a> {
    text: &'a str,
    page: Page,
    piece_end: usize,
    block: Option<Block>,
    /// Where the last block of code or HTML ended.
    block_end: Option<usize>,
    /// Neighbouring pieces of plain text, joined.
    prose: Span,
    /// Where the last thing inside a link's text ended.
    label_end: usize,
    links: Vec<Option<String>>,
}

impl<'a> Scan<'a> {
    fn of(text: &'a str, mut done: usize) -> Self {
        let mut scan = Self { text, ..Self::default() };
        while done < text.len() && scan.page.size() <= limits::MENTIONS.most {
            done = scan.piece(done..done + piece_length(&text[done..]));
        }
        scan
    }

    fn ends_in_block(&self) -> bool {
        self.page.unclosed_fence.is_some() || self.block_end == Some(self.text.len())
    }

    /// Scans part of the text, and returns where the next part starts.
    fn piece(&mut self, piece: Span) -> usize {
        let (text, at) = (self.text, piece.start);
        if last_markup(&text[piece.clone()]).is_none() {
            return piece.end;
        }
        let options = Options::ENABLE_FOOTNOTES | Options::ENABLE_TABLES;
        let mut events = Parser::new_ext(&text[piece.clone()], options).into_offset_iter();
        self.piece_end = piece.end;
        for (event, span) in events.by_ref() {
            self.see(event, at + span.start..at + span.end);
        }
        self.flush_prose();
        for (_, definition) in events.reference_definitions().iter() {
            let span = at + definition.span.start..at + definition.span.end;
            if let Some(colon) = text[span.clone()].find("]:") {
                self.destination(span.start + colon + 2, span.end, &definition.dest);
            }
        }
        match self.page.unclosed_fence.clone().filter(|_| piece.end < text.len()) {
            Some(fence) => self.finish_block(&text[fence], piece.end),
            None => piece.end,
        }
    }

    /// Scans the rest of a code block that the end of a piece cut, and returns where it ends.
    fn finish_block(&mut self, fence: &str, from: usize) -> usize {
        let mut end = self.text.len();
        self.block = Some(Block::Other);
        for (offset, line) in text::lines(&self.text[from..]) {
            let span = from + offset..from + offset + line.len();
            if line.trim_start().starts_with(fence) || self.page.size() > limits::MENTIONS.most {
                (end, self.page.unclosed_fence) = (span.end, None);
                break;
            }
            self.lines(span, Kind::Block);
        }
        self.block = None;
        self.page.code.push(from..end);
        end
    }

    fn see(&mut self, event: Event<'_>, span: Span) {
        if !self.prose.is_empty() && (!matches!(event, Event::Text(_)) || span.start != self.prose.end) {
            self.flush_prose();
        }
        if matches!(event, Event::Start(Tag::CodeBlock(_) | Tag::HtmlBlock)) {
            self.block_end = Some(span.end);
        }
        let end = if matches!(event, Event::Start(_)) { span.start } else { span.end };
        match event {
            Event::Start(Tag::CodeBlock(kind)) => self.open_block(&kind, span),
            Event::End(TagEnd::CodeBlock) => self.block = None,
            Event::Start(Tag::Link { link_type, dest_url, .. } | Tag::Image { link_type, dest_url, .. }) => {
                self.links.push((link_type == LinkType::Inline).then(|| dest_url.into_string()));
            }
            Event::End(TagEnd::Link | TagEnd::Image) => {
                let from = self.label_end.clamp(span.start, span.end);
                if let (Some(Some(url)), Some(bracket)) = (self.links.pop(), self.text[from..span.end].find("](")) {
                    self.destination(from + bracket + 2, span.end - 1, &url);
                }
            }
            Event::Text(_) if self.block.is_some() => self.lines(span, Kind::Block),
            Event::Text(_) => self.prose = if self.prose.is_empty() { span } else { self.prose.start..span.end },
            Event::Code(_) => {
                let ticks = self.text[span.clone()].bytes().take_while(|&byte| byte == b'`').count();
                self.lines(span.start + ticks..(span.end - ticks).max(span.start + ticks), Kind::Span);
                self.page.code.push(span);
            }
            Event::Start(Tag::HtmlBlock) | Event::InlineHtml(_) => self.html(span),
            _ => {}
        }
        self.label_end = end;
    }

    fn flush_prose(&mut self) {
        let span = std::mem::take(&mut self.prose);
        let prose = &self.text[span.clone()];
        if memchr::memchr2(b']', b'/', prose.as_bytes()).is_none() {
            return;
        }
        if prose.contains(']') {
            self.page.mentions.extend(mention::spoilt_links(span.start, prose));
        }
        self.lines(span, Kind::Prose);
    }

    fn lines(&mut self, span: Span, kind: Kind) {
        let known = self.page.mentions.len();
        let text = &self.text[span.clone()];
        let (bytes, mut done) = (text.as_bytes(), 0);
        while let Some(mark) = mention::next_mark(&bytes[done..], kind).map(|distance| done + distance) {
            let start = memchr::memrchr2(b'\n', b'\r', &bytes[..mark]).map_or(0, |end| end + 1);
            done = memchr::memchr2(b'\n', b'\r', &bytes[mark..]).map_or(bytes.len(), |length| mark + length);
            mention::in_line(span.start + start, &text[start..done], kind, &mut self.page.mentions);
        }
        let is_label = !self.links.is_empty();
        for mention in &mut self.page.mentions[known..] {
            mention.is_guess |= is_label;
            let is_bare = mention.run == Run::Directly && !mention.has_base && !mention.path.starts_with("./");
            if is_label || self.block == Some(Block::Other) || (is_bare && self.block == Some(Block::Unlabelled)) {
                mention.run = Run::No;
            }
        }
    }

    /// Records the link destination that starts, after any spaces, at `from`.
    fn destination(&mut self, from: usize, to: usize, url: &str) {
        let rest = self.text.get(from..to).unwrap_or_default().trim_start();
        let (start, raw) = match rest.strip_prefix('<') {
            Some(inner) => (to - inner.len(), inner.split('>').next()),
            None => (to - rest.len(), rest.split_ascii_whitespace().next()),
        };
        self.page.mentions.extend(mention::in_link(start, raw.unwrap_or_default(), url));
    }

    fn open_block(&mut self, kind: &CodeBlockKind<'_>, span: Span) {
        self.block = Some(Block::Unlabelled);
        if let CodeBlockKind::Fenced(info) = kind {
            self.block = Some(match info.split([' ', ',']).next().unwrap_or_default() {
                "" => Block::Unlabelled,
                language if SHELLS.contains(&language) => Block::Shell,
                _ => Block::Other,
            });
            let source = self.text[span.clone()].trim();
            let fence = &source[..source.len() - source.trim_start_matches(['`', '~']).len()];
            let last = source.rsplit_once('\n').map(|(_, last)| last.trim_start_matches([' ', '\t', '>']));
            let is_closed = last.is_some_and(|last| last.starts_with(fence) && last.chars().all(|c| fence.contains(c)));
            // A fence in a list or a quote ends with it; only one that swallows the rest of the file does harm.
            if !is_closed && self.text[span.end..self.piece_end].trim_start().is_empty() {
                self.page.unclosed_fence = Some(span.start..span.start + fence.len());
            }
        }
        self.page.code.push(span);
    }

    fn html(&mut self, span: Span) {
        let mut at = span.start;
        while let Some(open) = self.text[at..span.end].find("<!--").map(|open| at + open) {
            self.tags(at..open);
            at = self.text[open..span.end].find("-->").map_or(span.end, |close| open + close + 3);
            self.page.comments.push(open..at);
        }
        self.tags(at..span.end);
    }

    /// Attributes in raw HTML, and paths in its text: skills often wrap their steps in XML-like tags.
    fn tags(&mut self, span: Span) {
        let html = &self.text[span.clone()];
        self.lines(span.clone(), Kind::Prose);
        for (at, value) in attributes(html, &["href", "src"]) {
            self.page.mentions.extend(mention::in_link(span.start + at, value, value));
        }
    }
}

/// The text in parts that the Markdown parser can take in bounded memory, each with its offset. Most pages are one part.
pub fn pieces(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let (start, rest) = (done, Some(&text[done..]).filter(|rest| !rest.is_empty())?);
        done += piece_length(rest);
        Some((start, &text[start..done]))
    })
}

/// A piece ends at a blank line, or failing that at a line's end or a space, when its second half has one.
fn piece_length(text: &str) -> usize {
    if text.len() <= MARKS_IN_A_PIECE {
        return text.len();
    }
    let mut marks = text.bytes().enumerate().filter(|(_, byte)| byte.is_ascii_punctuation() || byte.is_ascii_control());
    let Some((most, _)) = marks.nth(MARKS_IN_A_PIECE) else { return text.len() };
    let mut breaks =
        ["\n\n", "\n\r\n", "\n", " "].into_iter().filter_map(|gap| Some(text[..most].rfind(gap)? + gap.len()));
    breaks.find(|&end| end > most / 2).unwrap_or(most)
}

/// The quoted values of these attributes in raw HTML, each with its offset.
pub fn attributes<'a>(html: &'a str, names: &'a [&str]) -> impl Iterator<Item = (usize, &'a str)> {
    html.match_indices('=').filter_map(move |(equals, _)| {
        let quote = html[equals + 1..].chars().next().filter(|c| matches!(c, '"' | '\''))?;
        let is = |name: &&str| html[..equals].strip_suffix(name).is_some_and(|rest| rest.ends_with([' ', '\n', '\t']));
        names.iter().any(is).then(|| (equals + 2, html[equals + 2..].split(quote).next().unwrap_or_default()))
    })
}

/// The last character that a path, a link, code or a comment needs.
fn last_markup(text: &str) -> Option<usize> {
    static INDENT: LazyLock<Finder> = LazyLock::new(|| Finder::new("    "));
    let bytes = text.as_bytes();
    let last = memchr::memrchr3(b'/', b'`', b'[', bytes).max(memchr::memrchr3(b'<', b'~', b'\t', bytes));
    let from = last.unwrap_or(0);
    INDENT.find_iter(&bytes[from..]).last().map(|at| from + at).or(last)
}

/// The length of the text without the paragraphs at its end that have no such character, and so need no parsing.
fn before_plain_ending(text: &str) -> usize {
    static BLANK_LINE: LazyLock<Finder> = LazyLock::new(|| Finder::new("\n\n"));
    match last_markup(text) {
        _ if text.len() > MARKS_IN_A_PIECE => text.len(),
        Some(last) => BLANK_LINE.find(&text.as_bytes()[last..]).map_or(text.len(), |at| last + at + 2),
        None => 0,
    }
}
