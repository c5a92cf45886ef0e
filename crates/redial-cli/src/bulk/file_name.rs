//! The name of a saved page.

use redial::{Url, without_credentials};

/// A longer suffix is more likely part of a name, such as a user's or a package's, than an
/// extension.
const LONGEST_EXTENSION: usize = "safetensors".len();

/// The ends of the path's last segment that may be extensions, such as `tar.gz`.
pub(crate) fn extension_in_url(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    let (_, extensions) = url.path().rsplit('/').next()?.split_once('.')?;
    let is_extension = |it: &&str| {
        it.len() <= LONGEST_EXTENSION
            && it.chars().all(|it| it.is_ascii_alphanumeric())
            && it.contains(char::is_alphabetic)
    };
    let mut last_two: Vec<_> = extensions.rsplit('.').take(2).take_while(is_extension).collect();
    last_two.reverse();
    (!last_two.is_empty()).then(|| last_two.join("."))
}

pub(crate) fn extension_of_type(content_type: &str) -> Option<&'static str> {
    let content_type = content_type.to_ascii_lowercase();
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
    known.iter().find(|(word, _)| content_type.contains(word)).map(|it| it.1)
}

/// The host and the path. The query and any credentials are left out of a file's name.
pub(crate) fn words_of(url: &str) -> String {
    let words = |url: Url| format!("{}{}", url.host_str().unwrap_or(""), url.path());
    Url::parse(&without_credentials(url)).map(words).unwrap_or_default()
}
