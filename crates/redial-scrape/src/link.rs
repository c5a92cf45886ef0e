//! The `Link` header of RFC 8288.

/// The target of the first link in `header` whose relations include `next`.
pub(crate) fn next_in(header: &str) -> Option<&str> {
    let mut rest = header;
    loop {
        let (target, after) = rest.split_once('<')?.1.split_once('>')?;
        let (parameters, others) = split_unquoted(after, ',');
        if relations(parameters).split_whitespace().any(|it| it.eq_ignore_ascii_case("next")) {
            return Some(target.trim());
        }
        rest = others;
    }
}

fn relations(mut parameters: &str) -> &str {
    while !parameters.is_empty() {
        let parameter;
        (parameter, parameters) = split_unquoted(parameters, ';');
        match parameter.split_once('=') {
            Some((name, value)) if name.trim().eq_ignore_ascii_case("rel") => {
                return value.trim().trim_matches(['"', '\'']);
            }
            _ => {}
        }
    }
    ""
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
            r#"</1>; title="a \", <b>; rel=next"; rel=last, </2?a=,;b> ; rel = "last next""#,
        ] {
            assert_eq!(next_in(header), Some("/2?a=,;b"), "{header}");
        }
        for header in ["", "</1>", r#"</1>; rel="next-archive""#, r#"</1; rel="next""#] {
            assert_eq!(next_in(header), None, "{header}");
        }
    }
}
