//! Extracts a page's metadata, and lists its links, headings, images and tables.

use std::collections::HashSet;

use scraper::ElementRef;
use serde_json::{Map, Value, json};

use super::elements::plain_text;
use super::{Allowance, Document, grid};
use crate::Error;

/// A kind of thing that `outputs` can list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Links,
    Headings,
    Images,
    Tables,
    Metadata,
}

impl Output {
    pub(crate) const ALL: [(&str, Self); 5] = [
        ("links", Self::Links),
        ("headings", Self::Headings),
        ("images", Self::Images),
        ("tables", Self::Tables),
        ("metadata", Self::Metadata),
    ];
}

impl Document {
    /// Its title, description, Open Graph properties and JSON-LD.
    pub(crate) fn metadata(&self) -> Value {
        let (mut description, mut open_graph) = (None, Map::new());
        for meta in self.named(&["meta"]) {
            let name = meta
                .attr("property")
                .or(meta.attr("name"))
                .unwrap_or_default()
                .to_ascii_lowercase();
            let Some(content) = meta.attr("content").map(str::trim) else { continue };
            if let Some(property) = name.strip_prefix("og:") {
                open_graph.entry(property).or_insert(content.into());
            } else if name == "description" {
                description.get_or_insert(content);
            }
        }
        let is_json_ld = |script: &ElementRef<'_>| {
            script
                .attr("type")
                .is_some_and(|it| it.trim().eq_ignore_ascii_case("application/ld+json"))
        };
        let json_ld = self.named(&["script"]).filter(is_json_ld).filter_map(|script| {
            // It may be wrapped in CDATA or in a comment, for the sake of older parsers.
            let text = script.text().collect::<String>().replace(char::is_control, " ");
            let after_cdata =
                text.split_once("<![CDATA[").filter(|(before, _)| !before.contains('{'));
            let text = after_cdata.map_or(&*text, |(_, rest)| rest);
            serde_json::Deserializer::from_str(&text[text.find(['{', '['])?..])
                .into_iter()
                .next()?
                .ok()
        });
        json!({
            "title": self.title(),
            "description": description,
            "open_graph": open_graph,
            "json_ld": json_ld.collect::<Vec<Value>>(),
        })
    }

    /// The first non-empty HTML `<title>`. SVGs have titles too, and frameworks leave empty ones.
    pub(super) fn title(&self) -> Option<String> {
        let titles = self.named(&["title"]).filter(|it| it.value().name.ns == html5ever::ns!(html));
        titles.map(plain_text).reduce(|first, next| if first.is_empty() { next } else { first })
    }

    pub(crate) fn outputs(&self, wanted: &[Output]) -> Result<Value, Error> {
        let (mut data, allowance) = (Map::new(), &mut Allowance::for_page(self.page_bytes));
        for (name, output) in Output::ALL.into_iter().filter(|(_, output)| wanted.contains(output))
        {
            let value = match output {
                Output::Links => urls(
                    self.named(&["a", "area"]).filter_map(|it| self.absolute(it.attr("href")?)),
                    allowance,
                )?,
                Output::Images => {
                    urls(self.named(&["img"]).filter_map(|it| self.source_of(it)), allowance)?
                }
                Output::Headings => self.headings(allowance)?,
                Output::Tables => self
                    .named(&["table"])
                    .map(|it| table(it, allowance))
                    .collect::<Result<_, _>>()?,
                Output::Metadata => self.metadata(),
            };
            data.insert(name.to_owned(), value);
        }
        Ok(data.into())
    }

    fn headings(&self, allowance: &mut Allowance) -> Result<Value, Error> {
        let headings = self.named(&["h1", "h2", "h3", "h4", "h5", "h6"]).map(|heading| {
            let level = heading.value().name().as_bytes()[1] - b'0';
            Ok(json!({ "level": level, "text": allowance.keep(plain_text(heading))? }))
        });
        headings.collect()
    }
}

/// The URLs as a JSON array, without duplicates.
fn urls(
    found: impl Iterator<Item = redial::Url>,
    allowance: &mut Allowance,
) -> Result<Value, Error> {
    let (mut seen, mut urls) = (HashSet::new(), Vec::new());
    for url in found {
        let url = allowance.keep(url.into())?;
        urls.extend(seen.insert(url.clone()).then_some(url));
    }
    Ok(urls.into())
}

/// Its rows, each an array of the cells' texts.
fn table(table: ElementRef<'_>, allowance: &mut Allowance) -> Result<Value, Error> {
    let rows = grid::of(table, allowance)?.into_iter().map(|row| {
        row.into_iter()
            .map(|cell| allowance.keep(cell.map(plain_text).unwrap_or_default()))
            .collect::<Result<Value, _>>()
    });
    rows.collect()
}
