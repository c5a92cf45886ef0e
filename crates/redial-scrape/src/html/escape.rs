//! Keeps a page's text from being read as Markdown.

pub(super) fn longest_ticks(code: &str) -> usize {
    code.as_bytes().split(|byte| *byte != b'`').map(<[u8]>::len).max().unwrap_or(0)
}

/// Escapes only what Markdown would take for markup, so that the text stays easy to read.
pub(super) fn escape(word: &str, starts_line: bool, in_cell: bool, out: &mut String) {
    let bytes = word.as_bytes();
    let is_rule = |mark| bytes.iter().all(|byte| *byte == mark);
    if starts_line && (word.starts_with('>') || word == "+" || b"#-=".map(is_rule).contains(&true))
    {
        out.push('\\');
    }
    let numbered =
        starts_line && word.strip_suffix(['.', ')']).is_some_and(|it| it.parse::<u32>().is_ok());
    let is_letter = |index: Option<usize>| {
        index.and_then(|it| bytes.get(it)).is_some_and(u8::is_ascii_alphanumeric)
    };
    let mut copied = 0;
    for (index, byte) in bytes.iter().enumerate() {
        let is_markup = match byte {
            b'\\' | b'`' | b'[' | b']' => true,
            b'*' => starts_line || bytes.len() > 1,
            b'_' => !(is_letter(index.checked_sub(1)) && is_letter(Some(index + 1))),
            b'<' => bytes
                .get(index + 1)
                .is_some_and(|next| next.is_ascii_alphabetic() || b"/!?".contains(next)),
            b'&' => word[index..].bytes().take(12).any(|byte| byte == b';'),
            b'~' => bytes.get(index + 1) == Some(&b'~'),
            b'#' => bytes.len() == 1 && !starts_line,
            b'|' => in_cell,
            b'.' | b')' => numbered,
            _ => false,
        };
        if is_markup {
            out.extend([&word[copied..index], "\\"]);
            copied = index;
        }
    }
    out.push_str(&word[copied..]);
}
