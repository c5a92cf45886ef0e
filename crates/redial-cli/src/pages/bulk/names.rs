//! Names for pages that stay inside their folder and differ for different URLs.

use sha2::{Digest, Sha256};

/// What stands for a URL in file names and in the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PageId(pub(super) u64);

impl PageId {
    pub(super) fn of(url: &str) -> Self {
        Self(Sha256::digest(url).iter().take(8).fold(0, |id, byte| id << 8 | u64::from(*byte)))
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        u64::from_str_radix(text, 16).ok().filter(|_| text.len() == 16).map(Self)
    }

    /// The id in a name that [`file_name`] made.
    pub(super) fn in_file_name(name: &str) -> Option<Self> {
        Self::parse(name.rsplit_once('.')?.0.rsplit('-').next()?)
    }
}

impl std::fmt::Display for PageId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The words of the host and path, then the id. The query and any credentials are left out.
pub(super) fn file_name(url: &str, id: PageId, extension: &str) -> String {
    let address = redial::Url::parse(url)
        .map(|url| format!("{}{}", url.host_str().unwrap_or(""), url.path()));
    let address = address.unwrap_or_default().to_ascii_lowercase();
    let words =
        address.split(|char: char| !char.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let mut slug = words.collect::<Vec<_>>().join("-");
    slug.truncate(60);
    format!("{slug}-{id}.{extension}").trim_start_matches('-').to_owned()
}

pub(super) fn extension(content_type: Option<&str>) -> &'static str {
    let content_type = content_type.unwrap_or_default().to_ascii_lowercase();
    let known = [
        ("html", "html"),
        ("json", "json"),
        ("markdown", "md"),
        ("pdf", "pdf"),
        ("png", "png"),
        ("jpeg", "jpg"),
        ("gif", "gif"),
        ("webp", "webp"),
        ("svg", "svg"),
        ("/xml", "xml"),
        ("+xml", "xml"),
        ("csv", "csv"),
        ("text/", "txt"),
    ];
    known.iter().find(|(word, _)| content_type.contains(word)).map_or("bin", |it| it.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_plain_short_and_distinct_even_where_case_is_ignored() {
        let long = format!("http://a/{}", "x".repeat(5000));
        let urls = [
            "http://a/../../etc/passwd",
            "http://a/%2e%2e%2f\\..",
            "http://a/A",
            "http://a/a",
            "http://a/a?b",
            "http://[::]/",
            &long,
        ];
        let names = urls.map(|url| file_name(url, PageId::of(url), "html"));
        for (url, name) in urls.iter().zip(&names) {
            assert!(name.len() < 100 && name.starts_with(char::is_alphanumeric), "{name}");
            assert!(
                name.trim_end_matches(".html")
                    .chars()
                    .all(|it| matches!(it, 'a'..='z' | '0'..='9' | '-'))
            );
            assert_eq!(names.iter().filter(|other| *other == name).count(), 1);
            assert_eq!(PageId::in_file_name(name), Some(PageId::of(url)));
        }
    }
}
