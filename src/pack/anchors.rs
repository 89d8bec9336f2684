//! What a link's `#fragment` may name in a page.

use std::collections::{BTreeSet, HashMap};

use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use unicode_normalization::char::is_combining_mark;

use super::frontmatter::Fences;
use super::markdown::{attributes, pieces};

/// GitHub's heading slugs, `{#id}` and HTML ids, in lower case.
pub struct Anchors(BTreeSet<String>);

impl Anchors {
    pub fn of(text: &str) -> Self {
        let body = &text[Fences::find(text).map_or(0, |fences| fences.body)..];
        let (mut anchors, mut seen, mut heading) = (BTreeSet::new(), HashMap::new(), None);
        for event in pieces(body).flat_map(|(_, piece)| Parser::new(piece)) {
            match event {
                Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
                Event::Text(words) | Event::Code(words) => heading.iter_mut().for_each(|title| title.push_str(&words)),
                Event::End(TagEnd::Heading(_)) => {
                    anchors.extend(of_heading(&heading.take().unwrap_or_default(), &mut seen))
                }
                Event::Html(html) | Event::InlineHtml(html) => {
                    anchors.extend(attributes(&html, &["id", "name"]).map(|(_, id)| id.to_lowercase()));
                }
                _ => {}
            }
        }
        Self(anchors)
    }

    pub fn contains(&self, fragment: &str) -> bool {
        self.0.contains(&fragment.to_lowercase())
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// `seen` counts earlier headings with each slug, since a repeat gets a number.
fn of_heading(title: &str, seen: &mut HashMap<String, usize>) -> Vec<String> {
    let title = title.trim().to_lowercase();
    let is_kept = |&c: &char| c.is_alphanumeric() || matches!(c, ' ' | '-' | '_') || is_combining_mark(c);
    let slug = title.chars().filter(is_kept).collect::<String>().replace(' ', "-");
    let repeats = seen.entry(slug.clone()).and_modify(|count| *count += 1).or_insert(0);
    let slug = if *repeats == 0 { slug } else { format!("{slug}-{repeats}") };
    let id = title.strip_suffix('}').and_then(|rest| rest.rsplit_once("{#")).map(|(_, id)| id.to_owned());
    // GitHub keeps an emoji's variation selector in the slug, and writers leave it out.
    [slug.replace('\u{fe0f}', ""), slug].into_iter().chain(id).collect()
}
