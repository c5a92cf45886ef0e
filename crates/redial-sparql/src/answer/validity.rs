//! Checks the IRIs and language tags that a lenient parser lets through.

use oxrdf::vocab::xsd;
use oxrdf::{NamedNodeRef, QuadRef, TermRef};

pub(super) struct Invalid {
    /// As N-Triples would write it.
    pub(super) written: String,
    pub(super) why: String,
}

pub(super) fn check(quad: QuadRef<'_>) -> Result<(), Invalid> {
    [quad.subject.into(), quad.predicate.into(), quad.object].into_iter().try_for_each(|term| {
        match term {
            TermRef::NamedNode(node) => check_iri(node.as_str()),
            TermRef::Literal(literal) if let Some(tag) = literal.language() => {
                let invalid = || Invalid {
                    written: format!("@{tag}"),
                    why: "it is not a language tag".into(),
                };
                is_language_tag(tag).then_some(()).ok_or_else(invalid)
            }
            TermRef::Literal(literal) if literal.datatype() != xsd::STRING => {
                check_iri(literal.datatype().as_str())
            }
            _ => Ok(()),
        }
    })
}

/// By the grammar of N-Triples and SPARQL. BCP 47 would refuse tags that Wikidata uses.
pub(super) fn is_language_tag(tag: &str) -> bool {
    tag.split('-').enumerate().all(|(index, subtag)| {
        let fits = |byte: u8| byte.is_ascii_alphabetic() || (index > 0 && byte.is_ascii_digit());
        !subtag.is_empty() && subtag.bytes().all(fits)
    })
}

fn check_iri(iri: &str) -> Result<(), Invalid> {
    if is_plain(iri) {
        return Ok(());
    }
    NamedNodeRef::new(iri)
        .map(drop)
        .map_err(|error| Invalid { written: format!("<{iri}>"), why: error.to_string() })
}

/// A fast path for the commonest IRIs: http(s) with only safe characters, which need no parsing.
fn is_plain(iri: &str) -> bool {
    let Some(rest) = iri.strip_prefix("http://").or_else(|| iri.strip_prefix("https://")) else {
        return false;
    };
    // A fold has no early exit, so the compiler can vectorise it.
    let plain = rest.bytes().fold(true, |plain, byte| {
        plain & (byte.is_ascii_alphanumeric() | matches!(byte, b'-'..=b'/' | b'_' | b'#'))
    });
    plain && memchr::memchr_iter(b'#', rest.as_bytes()).nth(1).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_plain_is_valid() {
        let chars = || (0..128).filter_map(char::from_u32).chain(['\u{fffd}']);
        for iri in chars().flat_map(|a| {
            chars().flat_map(move |b| [format!("http://{a}{b}"), format!("https://h/{a}x{b}")])
        }) {
            assert!(!is_plain(&iri) || NamedNodeRef::new(&iri).is_ok(), "{iri}");
        }
        assert!(is_plain("http://www.w3.org/1999/02/22-rdf-syntax-ns#type"));
    }
}
