//! Stored entries depend on these hashes, so they must not change between releases.

use memchr::memmem;
use sha2::{Digest, Sha256};

/// A SHA-256.
pub type Hash = [u8; 32];

/// Hashes a sequence of parts. Each is length-prefixed, so where they are split matters.
pub fn hash<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Hash {
    let add = |hash: Sha256, part: &[u8]| {
        hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
    };
    parts.into_iter().fold(Sha256::new(), add).finalize().into()
}

/// Hashes name-value pairs, regardless of their order.
pub fn hash_sorted<'a>(fields: impl Iterator<Item = (&'a str, &'a [u8])>) -> Hash {
    let mut fields: Vec<_> = fields.collect();
    fields.sort_unstable();
    hash(fields.into_iter().flat_map(|(name, value)| [name.as_bytes(), value]))
}

/// Hashes a body without its multipart boundaries, since clients pick a new one for each try.
pub fn hash_body(body: &[u8], content_type: Option<&[u8]>) -> Hash {
    let kind = content_type.and_then(|kind| str::from_utf8(kind).ok());
    let boundary = kind.and_then(|kind| kind.split_once("boundary=")?.1.split(';').next());
    let Some(boundary) = boundary.map(|it| format!("--{}", it.trim_matches(['"', ' ']))) else {
        return hash([body]);
    };
    let mut from = 0;
    hash(
        memmem::find_iter(body, &boundary)
            .chain([body.len()])
            .map(|to| &body[std::mem::replace(&mut from, to + boundary.len())..to]),
    )
}
