//! Finds the TeX of a formula, in each of the ways that pages mark one up.

use std::ops::Range;

use scraper::{ElementRef, Node};

use super::elements::collapsed;

/// Bounds the recursion. Deeper MathML is reduced to its text.
const DEEPEST: usize = 64;

/// How TeX is set off in a page's text, for MathJax or KaTeX to find.
const DELIMITERS: [(&str, &str); 5] =
    [("$$", "$$"), ("\\(", "\\)"), ("\\[", "\\]"), ("\\begin{", "\\end{"), ("$", "$")];

pub(super) struct Formula {
    pub(super) tex: String,
    /// Whether it stands on a line of its own.
    pub(super) is_displayed: bool,
}

impl Formula {
    pub(super) fn of(element: ElementRef<'_>) -> Option<Self> {
        let parent = || element.parent().and_then(ElementRef::wrap);
        let (tex, is_displayed) = match element.value().name() {
            "script" => (element.text().collect(), script_type(element)?.contains("display")),
            "math" => (of_math(element), element.attr("display") == Some("block")),
            // KaTeX has each formula twice: as MathML, and as glyphs to look at.
            "span" if has_class(element, |it| it == "katex") => {
                let math = element.child_elements().next()?.child_elements().next();
                let math = math.filter(|it| it.value().name() == "math")?;
                (
                    of_math(math),
                    parent().is_some_and(|it| has_class(it, |it| it == "katex-display")),
                )
            }
            "img" if is_picture_of_formula(element) => (element.attr("alt")?.to_owned(), false),
            _ => return None,
        };
        let tex = collapsed(&tex);
        (!tex.is_empty()).then_some(Self { tex, is_displayed })
    }
}

/// Whether the element is MathJax's rendering of a TeX script that follows it.
pub(super) fn is_drawing(element: ElementRef<'_>) -> bool {
    has_class(element, |it| it.starts_with("MathJax"))
        && element
            .next_siblings()
            .take(4)
            .filter_map(ElementRef::wrap)
            .any(|it| script_type(it).is_some())
}

fn script_type(script: ElementRef<'_>) -> Option<&str> {
    script.attr("type").filter(|it| it.starts_with("math/tex"))
}

fn has_class(element: ElementRef<'_>, is_wanted: impl Fn(&str) -> bool) -> bool {
    element.attr("class").is_some_and(|it| it.split_ascii_whitespace().any(is_wanted))
}

fn is_picture_of_formula(image: ElementRef<'_>) -> bool {
    let says_so =
        |class: &str| class.split('-').any(|word| matches!(word, "math" | "latex" | "tex"));
    has_class(image, says_so)
        || image
            .ancestors()
            .take(2)
            .filter_map(ElementRef::wrap)
            .any(|it| has_class(it, |class| class == "math"))
}

fn of_math(math: ElementRef<'_>) -> String {
    let is_tex = |it: &ElementRef<'_>| {
        it.attr("encoding").is_some_and(|it| it.to_ascii_lowercase().ends_with("tex"))
    };
    let annotation = math.descendent_elements().find(is_tex).map(|it| it.text().collect());
    annotation.or(math.attr("alttext").map(str::to_owned)).unwrap_or_else(|| translate(math, 0))
}

/// MathML's layouts as TeX. Its symbols stay as they are.
fn translate(element: ElementRef<'_>, depth: usize) -> String {
    if depth > DEEPEST {
        return element.text().collect();
    }
    let parts = element.children().filter_map(|child| match child.value() {
        Node::Text(text) => Some(text.trim())
            .filter(|it| !it.is_empty())
            .map(|it| it.replace('{', "\\{").replace('}', "\\}")),
        _ => Some(translate(ElementRef::wrap(child)?, depth + 1)),
    });
    let parts: Vec<_> = parts.collect();
    let grouped =
        |base: &String| if base.chars().count() > 1 { format!("{{{base}}}") } else { base.clone() };
    match (element.value().name(), &parts[..]) {
        ("annotation" | "annotation-xml" | "mphantom", _) => String::new(),
        ("mfrac", [above, below]) => format!("\\frac{{{above}}}{{{below}}}"),
        ("mroot", [base, index]) => format!("\\sqrt[{index}]{{{base}}}"),
        ("msup" | "mover", [base, above]) => format!("{}^{{{above}}}", grouped(base)),
        ("msub" | "munder", [base, below]) => format!("{}_{{{below}}}", grouped(base)),
        ("msubsup" | "munderover", [base, below, above]) => {
            format!("{}_{{{below}}}^{{{above}}}", grouped(base))
        }
        ("msqrt", _) => format!("\\sqrt{{{}}}", parts.join(" ")),
        ("mtext", _) => format!("\\text{{{}}}", parts.join(" ")),
        ("mfenced", _) => format!("({})", parts.join(", ")),
        ("mtable", _) => format!("\\begin{{matrix}} {} \\end{{matrix}}", parts.join(" \\\\ ")),
        ("mtr", _) => parts.join(" & "),
        _ => parts.join(" "),
    }
}

/// Where TeX is written into this text, with its delimiters.
pub(super) fn in_text(text: &str) -> Vec<Range<usize>> {
    let (mut found, mut from) = (Vec::new(), 0);
    // A delimiter that is not closed is not looked for again, which keeps the search linear.
    let mut may_close = [true; DELIMITERS.len()];
    for start in memchr::memchr2_iter(b'$', b'\\', text.as_bytes()) {
        let kind = DELIMITERS.iter().position(|(open, _)| text[start..].starts_with(open));
        let Some(kind) = kind.filter(|kind| start >= from && may_close[*kind]) else { continue };
        let ((open, close), inside) = (DELIMITERS[kind], start + DELIMITERS[kind].0.len());
        let end =
            text[inside..].find(close).map(|length| inside + length).and_then(|stop| match open {
                "\\begin{" => Some((stop, stop + text[stop..].find('}')? + 1)),
                _ => Some((stop, stop + close.len())),
            });
        match end {
            None => may_close[kind] = false,
            Some((stop, _)) if open == "$" && !is_tex_and_not_prices(&text[inside..stop]) => {}
            Some((_, end)) => {
                found.push(start..end);
                from = end;
            }
        }
    }
    found
}

fn is_tex_and_not_prices(between: &str) -> bool {
    between.trim() == between && between.contains(['\\', '_', '^'])
}

/// Keeps Markdown from reading TeX as a tag, a link, code or the end of a cell. TeX ignores the
/// spaces that this adds.
pub(super) fn defused(tex: &str, in_cell: bool) -> String {
    let tex = collapsed(&tex.replace('<', "< ").replace("](", "] (").replace('`', "'"));
    if in_cell { tex.replace("\\|", "\\Vert ").replace('|', "\\vert ") } else { tex }
}
