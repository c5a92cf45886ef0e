//! The file of one call: a random salt, and then records that are only ever appended.
//!
//! A record is its kind, its length in four bytes, and its content, sealed with AES-256-GCM under a
//! key derived from the caller's request. Answers are private, and may echo a credential.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};

use crate::hashing::{Hash, hash};

const SALT_BYTES: usize = 16;
const HEAD_BYTES: usize = 5;
const TAG_BYTES: usize = 16;

/// Longer contents are split, so that a reader holds little at a time.
pub const LARGEST_CONTENT: usize = 256 << 10;

/// What a record adds to its content.
pub const OVERHEAD: usize = HEAD_BYTES + TAG_BYTES;

/// A record's type. The numbers are part of the file format, and must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The request's fingerprint, which comes first.
    Request = 1,
    /// An attempt is about to leave.
    Sending = 2,
    /// No attempt so far has been served.
    Unserved = 3,
    /// The answer's status, fates and headers.
    Head = 4,
    /// A piece of its body.
    Data = 5,
    /// The answer is whole.
    End = 6,
    /// The answer was cut, or had no room.
    Lost = 7,
}

const KINDS: [Kind; 7] =
    [Kind::Request, Kind::Sending, Kind::Unserved, Kind::Head, Kind::Data, Kind::End, Kind::Lost];

/// Appends records.
#[derive(Debug)]
pub struct Writer {
    file: File,
    key: LessSafeKey,
    /// The bytes that it has written.
    pub length: u64,
}

/// Reads records in their order.
#[derive(Debug)]
pub struct Reader {
    file: BufReader<File>,
    key: LessSafeKey,
    offset: u64,
}

impl Writer {
    /// Starts an entry in an empty file.
    pub fn new(mut file: File, secret: &Hash) -> io::Result<Self> {
        let mut salt = [0; SALT_BYTES];
        aws_lc_rs::rand::fill(&mut salt).map_err(io::Error::other)?;
        file.write_all(&salt)?;
        Ok(Self { file, key: key(secret, &salt)?, length: SALT_BYTES as u64 })
    }

    /// After an error, the file has a torn end and nothing more may be appended.
    pub fn append(&mut self, kind: Kind, content: &[u8]) -> io::Result<()> {
        let mut sealed = content.to_vec();
        self.key
            .seal_in_place_append_tag(nonce(self.length), Aad::from([kind as u8]), &mut sealed)
            .map_err(io::Error::other)?;
        let record = [&[kind as u8][..], &(sealed.len() as u32).to_be_bytes(), &sealed].concat();
        self.length += record.len() as u64;
        self.file.write_all(&record)
    }
}

impl Reader {
    /// `None` if the file is too short to hold its salt.
    pub fn new(file: File, secret: &Hash) -> io::Result<Option<Self>> {
        let (mut file, mut salt) = (BufReader::new(file), [0; SALT_BYTES]);
        let is_whole = fill(&mut file, &mut salt)?;
        is_whole
            .then(|| Ok(Self { file, key: key(secret, &salt)?, offset: SALT_BYTES as u64 }))
            .transpose()
    }

    /// The next record, if all of it is there yet.
    pub fn next_record(&mut self) -> io::Result<Option<(Kind, Vec<u8>)>> {
        let Some((kind, length)) = self.head()? else {
            return self.rewind_to(self.offset).map(|()| None);
        };
        let mut sealed = vec![0; length];
        if !fill(&mut self.file, &mut sealed)? {
            return self.rewind_to(self.offset).map(|()| None);
        }
        let opened =
            self.key.open_in_place(nonce(self.offset), Aad::from([kind as u8]), &mut sealed);
        let content_length = opened.map_err(|_| damaged())?.len();
        sealed.truncate(content_length);
        self.offset += (HEAD_BYTES + length) as u64;
        Ok(Some((kind, sealed)))
    }

    /// The kind of the last whole record, of those that have not been read.
    pub fn last_kind(&mut self) -> io::Result<Option<Kind>> {
        let (mut end, mut last, size) = (self.offset, None, self.file.get_ref().metadata()?.len());
        while let Some((kind, length)) = self.head()? {
            end += (HEAD_BYTES + length) as u64;
            last = if end <= size { Some(kind) } else { last };
            self.file.seek_relative(length as i64)?;
        }
        self.rewind_to(self.offset).map(|()| last)
    }

    fn head(&mut self) -> io::Result<Option<(Kind, usize)>> {
        let mut head = [0; HEAD_BYTES];
        if !fill(&mut self.file, &mut head)? {
            return Ok(None);
        }
        let [kind, length @ ..] = head;
        let length = Some(u32::from_be_bytes(length) as usize)
            .filter(|it| *it <= LARGEST_CONTENT + TAG_BYTES);
        KINDS.into_iter().find(|it| *it as u8 == kind).zip(length).map(Some).ok_or_else(damaged)
    }

    fn rewind_to(&mut self, offset: u64) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(offset)).map(drop)
    }
}

/// Each file has a key of its own, so a record's offset serves as its nonce.
fn key(secret: &Hash, salt: &[u8]) -> io::Result<LessSafeKey> {
    UnboundKey::new(&AES_256_GCM, &hash([secret, salt]))
        .map(LessSafeKey::new)
        .map_err(io::Error::other)
}

fn nonce(offset: u64) -> Nonce {
    let mut nonce = [0; 12];
    nonce[4..].copy_from_slice(&offset.to_be_bytes());
    Nonce::assume_unique_for_key(nonce)
}

/// Fills `buffer`. Returns false if the file ends first.
fn fill(file: &mut impl Read, buffer: &mut [u8]) -> io::Result<bool> {
    match file.read_exact(buffer) {
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(false),
        read => read.map(|()| true),
    }
}

/// The error for an entry that cannot be read.
pub fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "its file is damaged")
}
