//! The body of a response, as a blocking parser reads it.

use std::io::{self, Read};

use redial::Bytes;
use tokio::sync::mpsc;

/// How much text around a parse error is searched for an error message from the server.
pub(super) const CONTEXT: usize = 64 << 10;

/// The body, as it arrives from the task that downloads it.
pub(super) struct Download {
    chunks: mpsc::Receiver<Bytes>,
    chunk: Bytes,
}

impl Download {
    pub(super) fn new(chunks: mpsc::Receiver<Bytes>) -> Self {
        Self { chunks, chunk: Bytes::new() }
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = self.chunks.blocking_recv() else { return Ok(0) };
            self.chunk = chunk;
        }
        (&self.chunk.split_to(buffer.len().min(self.chunk.len()))[..]).read(buffer)
    }
}

/// Remembers the first and the last bytes that were read through it.
pub(super) struct Tail<R> {
    reader: R,
    pub(super) head: Vec<u8>,
    pub(super) bytes: Vec<u8>,
    pub(super) lines_before: usize,
}

impl<R> Tail<R> {
    pub(super) fn new(reader: R) -> Self {
        Self { reader, head: Vec::new(), bytes: Vec::new(), lines_before: 0 }
    }
}

impl<R: Read> Read for Tail<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        if self.bytes.len() > 32 * CONTEXT {
            // The parser may be some batches past an invalid term, whose line is then looked up here.
            let old = self.bytes.len() - 12 * CONTEXT;
            self.lines_before += memchr::memchr_iter(b'\n', &self.bytes[..old]).count();
            self.bytes.drain(..old);
        }
        if self.head.len() < CONTEXT {
            self.head.extend_from_slice(&buffer[..length]);
        }
        self.bytes.extend_from_slice(&buffer[..length]);
        Ok(length)
    }
}
