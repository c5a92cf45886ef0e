//! Which API a request's path names, when the proxy has several.

use percent_encoding::percent_decode;

/// How many times a path is percent-decoded in the search for `..`. Each hop may decode it once.
const DECODINGS: usize = 3;

/// The first segment of a path with its query, and the rest.
pub(crate) fn split(target: &str) -> (&str, &str) {
    let target = target.strip_prefix('/').unwrap_or(target);
    target.split_at(target.find(['/', '?']).unwrap_or(target.len()))
}

/// Whether any server might read a segment of `path` as `..`, which would allow path traversal.
pub(crate) fn may_climb(path: &str) -> bool {
    let mut path = path.as_bytes().to_vec();
    for _ in 0..DECODINGS {
        path = percent_decode(&path).collect();
    }
    // Some servers drop blanks and control characters, or all that follows a semicolon.
    path.retain(u8::is_ascii_graphic);
    path.split(|byte| b"/\\".contains(byte))
        .any(|segment| segment.split(|byte| b";?#".contains(byte)).next() == Some(b".."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_parent_is_found_and_other_dots_are_not() {
        for path in [
            "/..",
            "/a/../b",
            "/%2e%2E/",
            "/.%2e%2fb",
            "/a%2f..",
            "/..%5cb",
            "/..;x/b",
            "/%252e%252e/",
            "/.%09./",
            "/..%00/",
        ] {
            assert!(may_climb(path), "{path}");
        }
        for path in ["/a%2fb", "//a", "/./a", "/v1...v2", "/a..b/..c", "/%", "/%ff"] {
            assert!(!may_climb(path), "{path}");
        }
    }
}
