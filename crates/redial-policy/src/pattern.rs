//! What a rule expects of a header, a field or a text.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    /// Whether there is a value at all, other than null or false.
    Present(bool),
    /// One of these, in any letter case, where `*` stands for any text. Kept in lower case.
    AnyOf(Vec<String>),
}

impl Pattern {
    pub(crate) fn any_of(globs: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self::AnyOf(globs.into_iter().map(|glob| glob.as_ref().to_ascii_lowercase()).collect())
    }

    pub(crate) fn matches(&self, mut texts: impl Iterator<Item = impl AsRef<str>>) -> bool {
        match self {
            Self::Present(wanted) => texts.next().is_some() == *wanted,
            Self::AnyOf(globs) => texts.any(|text| {
                let text = text.as_ref().to_ascii_lowercase();
                globs.iter().any(|glob| fits(glob, &text))
            }),
        }
    }

    pub(crate) fn matches_json(&self, values: Vec<&Value>) -> bool {
        let counts = |value: &&Value| {
            matches!(self, Self::AnyOf(_)) || !matches!(value, Value::Null | Value::Bool(false))
        };
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.matches(values.into_iter().filter(counts).map(text))
    }
}

/// Matches a glob in linear time: each literal part takes its first match, with no backtracking.
pub(crate) fn fits(glob: &str, text: &str) -> bool {
    let Some((start, rest)) = glob.split_once('*') else { return glob == text };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inside = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let after = |text: &str, part| text.find(part).map(|at| at + str::len(part));
    let mut parts = middle.split('*');
    inside
        .and_then(|text| parts.try_fold(text, |text, part| Some(&text[after(text, part)?..])))
        .is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_any_text_and_all_else_must_be_there() {
        for (glob, text) in [("a", "a"), ("*", ""), ("a*", "a"), ("*b*d*", "abcde"), ("a*a", "aa")]
        {
            assert!(fits(glob, text), "{glob} {text}");
        }
        for (glob, text) in
            [("a", "ab"), ("a*a", "a"), ("*d*b*", "abcde"), ("*.a.com", "evil-a.com")]
        {
            assert!(!fits(glob, text), "{glob} {text}");
        }
    }
}
