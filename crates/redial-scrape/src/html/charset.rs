use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};
use memchr::memmem;
use scraper::Html;

/// How many bytes to search for `<meta charset>`: first its proper place, then further in.
const HEAD_BYTES: [usize; 2] = [2 << 10, 64 << 10];

/// Decodes by the byte order mark, the `Content-Type`, the text's own declaration, or else as UTF-8.
pub(crate) fn decode<'a>(
    bytes: &'a [u8],
    content_type: Option<&str>,
    is_html: bool,
) -> Cow<'a, str> {
    decode_checked(bytes, content_type, is_html).0
}

/// Like `decode`, with a warning if some bytes are invalid in the chosen character set.
pub(crate) fn decode_checked<'a>(
    bytes: &'a [u8],
    content_type: Option<&str>,
    is_html: bool,
) -> (Cow<'a, str>, Option<String>) {
    let start = |length: usize| &bytes[..bytes.len().min(length)];
    let in_page =
        || HEAD_BYTES.iter().filter(|_| is_html).find_map(|length| in_meta(start(*length)));
    let in_text = || in_xml_declaration(&String::from_utf8_lossy(start(200))).or_else(in_page);
    // Text whose declaration could be read as ASCII is not UTF-16, whatever it says.
    let declared =
        content_type.and_then(in_content_type).or_else(|| in_text().map(Encoding::output_encoding));
    let (text, used, has_faults) = declared.unwrap_or(UTF_8).decode(bytes);
    let warning = has_faults.then(|| {
        let why = if declared.is_some() {
            "which it declares"
        } else {
            "and it declares no other character set"
        };
        format!(
            "the page has bytes that are not valid {}, {why}; they are shown as U+FFFD",
            used.name()
        )
    });
    (text, warning)
}

fn in_xml_declaration(start: &str) -> Option<&'static Encoding> {
    let (_, rest) = start.strip_prefix("<?xml")?.split_once("?>")?.0.split_once("encoding")?;
    Encoding::for_label(rest.split(['"', '\'']).nth(1)?.as_bytes())
}

fn in_content_type(content_type: &str) -> Option<&'static Encoding> {
    let mut parameters = content_type.split(';').filter_map(|it| it.split_once('='));
    let (_, label) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"))?;
    Encoding::for_label(label.trim_matches([' ', '"', '\'']).as_bytes())
}

fn in_meta(head: &[u8]) -> Option<&'static Encoding> {
    let last_mention = memmem::find_iter(&head.to_ascii_lowercase(), "charset").last()?;
    let head = String::from_utf8_lossy(&head[..head.len().min(last_mention + 200)]);
    let head = Html::parse_document(&head);
    let metas =
        head.tree.values().filter_map(|node| node.as_element()).filter(|it| it.name() == "meta");
    let mut declared = metas.filter_map(|meta| match meta.attr("charset") {
        Some(label) => Encoding::for_label(label.as_bytes()),
        None => meta.attr("http-equiv").and(meta.attr("content")).and_then(in_content_type),
    });
    declared.next()
}
