//! Numbered lines, whatever their ending, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;

#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) number: u64,
    pub(crate) text: String,
    pub(crate) flaw: Option<Flaw>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flaw {
    /// Its text is left out.
    TooLong,
    /// Its text has replacement characters.
    NotUtf8,
}

pub(crate) struct Lines<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    longest: usize,
    /// Whether the rest of a line that is too long has yet to be skipped.
    is_skipping: bool,
    number: u64,
    after_return: bool,
    unread: VecDeque<Line>,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(reader: R, longest: usize) -> Self {
        let reader = BufReader::new(DecodeReaderBytes::new(reader));
        Self {
            reader,
            longest,
            is_skipping: false,
            number: 0,
            after_return: false,
            unread: VecDeque::new(),
        }
    }

    /// Puts lines back, to be read again in the same order.
    pub(crate) fn unread(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.unread.push_front(line));
    }

    /// A line that is too long is an error.
    pub(crate) fn next(&mut self) -> io::Result<Option<Line>> {
        match self.next_flawed()? {
            Some(Line { number, flaw: Some(Flaw::TooLong), .. }) => Err(io::Error::other(format!(
                "line {number} is longer than {} MiB",
                self.longest >> 20
            ))),
            line => Ok(line),
        }
    }

    pub(crate) fn next_flawed(&mut self) -> io::Result<Option<Line>> {
        if let Some(line) = self.unread.pop_front() {
            return Ok(Some(line));
        }
        let mut bytes = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if std::mem::take(&mut self.after_return) && buffer.starts_with(b"\n") {
                self.reader.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', buffer);
            let (length, exhausted) = (end.unwrap_or(buffer.len()), buffer.is_empty());
            bytes.extend_from_slice(&buffer[..length]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));

            let has_ended = exhausted || end.is_some();
            if self.is_skipping {
                (self.is_skipping, bytes) = (!has_ended, Vec::new());
            } else if bytes.len() > self.longest {
                self.is_skipping = !has_ended;
                return Ok(Some(self.line(String::new(), Some(Flaw::TooLong))));
            } else if exhausted && bytes.is_empty() {
                return Ok(None);
            } else if has_ended {
                return Ok(Some(match String::from_utf8(bytes) {
                    Ok(text) => self.line(text, None),
                    Err(error) => self.line(
                        String::from_utf8_lossy(error.as_bytes()).into(),
                        Some(Flaw::NotUtf8),
                    ),
                }));
            }
        }
    }

    fn line(&mut self, text: String, flaw: Option<Flaw>) -> Line {
        self.number += 1;
        Line { number: self.number, text, flaw }
    }
}
