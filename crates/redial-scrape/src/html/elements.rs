//! Classifies elements (block, hidden, data table) and extracts their visible text.

use ego_tree::iter::Edge;
use scraper::{ElementRef, Node};

pub(super) fn is_space(char: char) -> bool {
    char.is_ascii_whitespace() || char == '\u{a0}'
}

pub(super) fn is_block(name: &str) -> bool {
    matches!(
        name,
        "address"
            | "article"
            | "aside"
            | "blockquote"
            | "caption"
            | "center"
            | "dd"
            | "details"
            | "div"
            | "dl"
            | "dt"
            | "fieldset"
            | "figcaption"
            | "figure"
            | "footer"
            | "form"
            | "h1"
            | "h2"
            | "h3"
            | "h4"
            | "h5"
            | "h6"
            | "header"
            | "hr"
            | "legend"
            | "li"
            | "main"
            | "nav"
            | "p"
            | "pre"
            | "section"
            | "summary"
            | "table"
            | "td"
            | "th"
            | "tr"
    )
}

pub(super) fn is_unseen(element: ElementRef<'_>) -> bool {
    let unseen = [
        "head", "script", "style", "template", "svg", "iframe", "select", "datalist", "title",
        "noembed", "noframes",
    ];
    let tag = element.value().name();
    unseen.contains(&tag)
        || (tag == "dialog" && element.attr("open").is_none())
        || is_hidden(element)
        || match tag {
            "a" => {
                element.attr("href").is_some_and(|it| it.starts_with('#')) && is_permalink(element)
            }
            "button" => copies(element),
            // Fallback brackets for ruby text. We write our own around `<rt>`.
            "rp" => true,
            _ => false,
        }
}

/// Whether a `hidden` or `style` attribute hides the element. A script may later reveal it.
pub(super) fn is_hidden(element: ElementRef<'_>) -> bool {
    element.value().attrs().any(|(name, value)| match name {
        "hidden" => value != "until-found",
        // A page that hides its body shows it with a script.
        "style" => !matches!(element.value().name(), "body" | "html") && displays_none(value),
        _ => false,
    })
}

/// The last `display` counts, unless an earlier one is important.
fn displays_none(style: &str) -> bool {
    let declarations = style.split(';').filter_map(|it| it.split_once(':'));
    let displays = declarations.filter(|(name, _)| name.trim().eq_ignore_ascii_case("display"));
    let winner = displays.map(|(_, value)| value).max_by_key(|value| value.contains('!'));
    winner
        .and_then(|it| it.split('!').next())
        .is_some_and(|it| it.trim().eq_ignore_ascii_case("none"))
}

/// Whether a button is named as one that copies to the clipboard.
fn copies(button: ElementRef<'_>) -> bool {
    let names = ["id", "class", "title", "aria-label"].into_iter().filter_map(|it| button.attr(it));
    let mut words = names.flat_map(|name| name.split(|char: char| !char.is_ascii_alphabetic()));
    words
        .any(|word| ["copy", "copybtn", "clipboard"].iter().any(|it| it.eq_ignore_ascii_case(word)))
}

/// A link whose whole text is one sign, or one character of an icon font.
pub(super) fn is_permalink(link: ElementRef<'_>) -> bool {
    let mut chars = link.text().flat_map(|text| text.trim().chars());
    matches!((chars.next(), chars.next()), (Some('¶' | '#' | '§' | '\u{e000}'..='\u{f8ff}'), None))
}

/// False for a layout table, such as one with a nested table, or with headings or code before any
/// `<th>`.
pub(super) fn holds_data(table: ElementRef<'_>) -> bool {
    let (mut cells, mut has_header) = (0, false);
    for name in table.descendent_elements().skip(1).map(|it| it.value().name()) {
        match name {
            "table" => return false,
            "pre" | "h1" | "h2" | "h3" if !has_header => return false,
            "td" | "th" => (cells, has_header) = (cells + 1, has_header || name == "th"),
            _ => {}
        }
    }
    cells > 1 && table.attr("role") != Some("presentation")
}

/// The text inside an element as it is written, without that of scripts and styles.
pub(super) fn raw_text(element: ElementRef<'_>) -> String {
    visible_text(element, false)
}

/// The text inside an element, on one line.
pub(super) fn plain_text(element: ElementRef<'_>) -> String {
    collapsed(&visible_text(element, true))
}

fn visible_text(root: ElementRef<'_>, part_blocks: bool) -> String {
    let (mut text, mut hidden_by) = (String::new(), None);
    for edge in root.traverse() {
        let (Edge::Open(node) | Edge::Close(node)) = edge;
        let opens = matches!(edge, Edge::Open(_));
        match (hidden_by, node.value()) {
            (Some(id), _) => hidden_by = Some(id).filter(|id| *id != node.id()),
            (_, Node::Text(piece)) if opens => text.push_str(piece),
            (_, Node::Element(element)) if node.id() != root.id() => match element.name() {
                _ if opens && ElementRef::wrap(node).is_some_and(is_unseen) => {
                    hidden_by = Some(node.id())
                }
                "sup" if opens => text.push('^'),
                "rt" => text.push(if opens { '(' } else { ')' }),
                "br" if opens => text.push('\n'),
                name if is_block(name) && (part_blocks || !(opens || text.ends_with('\n'))) => {
                    text.push('\n')
                }
                _ => {}
            },
            _ => {}
        }
    }
    text
}

pub(super) fn collapsed(text: &str) -> String {
    text.split(is_space).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}

/// The language of a code block, from a highlighter's class on it, its `<code>` or a wrapper.
pub(super) fn language(pre: ElementRef<'_>) -> Option<&str> {
    let near = pre
        .child_elements()
        .take(1)
        .chain([pre])
        .chain(pre.ancestors().take(2).filter_map(ElementRef::wrap));
    let mut classes = near
        .filter_map(|it| it.attr("class"))
        .filter(|it| it.len() < 500)
        .flat_map(str::split_ascii_whitespace);
    let name = classes.find_map(|class| {
        ["language-", "lang-", "highlight-"].iter().find_map(|it| class.strip_prefix(it))
    })?;
    Some(name).filter(|name| !name.contains('`') && !["default", "none"].contains(name))
}
