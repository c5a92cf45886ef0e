//! The extension of a saved page.

use redial::Url;

/// Longer ones are more likely the end of a name, such as a user's or a package's.
const LONGEST_EXTENSION: usize = "safetensors".len();

/// The ends of the path's last segment that may be extensions, such as `tar.gz`.
pub(super) fn in_url(url: &str) -> Option<String> {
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

pub(super) fn of_type(content_type: &str) -> Option<&'static str> {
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
