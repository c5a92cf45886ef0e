//! The `Link` header of RFC 8288.

/// The target of the first link in `header` whose relations include `next`. A link with an `anchor`
/// parameter counts only if `is_this_page` accepts the anchor.
pub(crate) fn next_in(header: &str, is_this_page: impl Fn(&str) -> bool) -> Option<&str> {
    let mut rest = header;
    loop {
        let (target, after) = rest.split_once('<')?.1.split_once('>')?;
        let (parameters, others) = split_unquoted(after, ',');
        let mut relations = value_of("rel", parameters).unwrap_or_default().split_whitespace();
        if relations.any(|it| it.eq_ignore_ascii_case("next"))
            && value_of("anchor", parameters).is_none_or(&is_this_page)
        {
            return Some(target.trim());
        }
        rest = others;
    }
}

fn value_of<'a>(wanted: &str, mut parameters: &'a str) -> Option<&'a str> {
    while !parameters.is_empty() {
        let parameter;
        (parameter, parameters) = split_unquoted(parameters, ';');
        match parameter.split_once('=') {
            Some((name, value)) if name.trim().eq_ignore_ascii_case(wanted) => {
                return Some(value.trim().trim_matches(['"', '\'']));
            }
            _ => {}
        }
    }
    None
}

/// What is before and after the first `separator` outside quotes.
fn split_unquoted(text: &str, separator: char) -> (&str, &str) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let found = text.split_once(|char| {
        is_quoted ^= char == '"' && !is_escaped;
        is_escaped = is_quoted && char == '\\' && !is_escaped;
        char == separator && !is_quoted
    });
    found.unwrap_or((text, ""))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_link_is_found_however_it_is_written() {
        for header in [
            r#"</1>; rel="prev", </2?a=,;b>; rel="next""#,
            r#"</2?a=,;b>;REL=Next"#,
            r#"</1>; rel=next; anchor="/other", </2?a=,;b>; anchor=""; rel=next"#,
            r#"</1>; title="a \", <b>; rel=next"; rel=last, </2?a=,;b> ; rel = "last next""#,
        ] {
            assert_eq!(next_in(header, str::is_empty), Some("/2?a=,;b"), "{header}");
        }
        for header in ["", "</1>", r#"</1>; rel="next-archive""#, r#"</1; rel="next""#] {
            assert_eq!(next_in(header, str::is_empty), None, "{header}");
        }
    }
}
