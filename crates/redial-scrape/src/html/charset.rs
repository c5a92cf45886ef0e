use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use scraper::Html;

/// How far into a page its `<meta charset>` may be.
const HEAD_BYTES: usize = 4096;

/// Decodes by the byte order mark, the `Content-Type`, the page's own `<meta>`, or else as UTF-8.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    content_type: Option<&str>,
    is_html: bool,
) -> Cow<'a, str> {
    let in_page = || is_html.then(|| in_meta(&bytes[..bytes.len().min(HEAD_BYTES)])).flatten();
    content_type.and_then(in_content_type).or_else(in_page).unwrap_or(UTF_8).decode(bytes).0
}

fn in_content_type(content_type: &str) -> Option<&'static Encoding> {
    let mut parameters = content_type.split(';').filter_map(|it| it.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label(label.trim_matches([' ', '"', '\'']).as_bytes())
}

fn in_meta(head: &[u8]) -> Option<&'static Encoding> {
    let head = Html::parse_document(&String::from_utf8_lossy(head));
    let metas =
        head.tree.values().filter_map(|node| node.as_element()).filter(|it| it.name() == "meta");
    let mut declared = metas.filter_map(|meta| match meta.attr("charset") {
        Some(label) => Encoding::for_label(label.as_bytes()),
        None => meta.attr("http-equiv").and(meta.attr("content")).and_then(in_content_type),
    });
    // A page whose tags could be read as ASCII is not UTF-16, whatever it says.
    declared.next().map(Encoding::output_encoding)
}
