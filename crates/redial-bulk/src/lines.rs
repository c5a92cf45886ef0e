//! Numbered lines, whatever their ending, in bounded memory.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytes;

/// The longest line. Servers refuse URLs of a hundredth of this.
pub(crate) const LONGEST_LINE: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub(crate) number: u64,
    pub(crate) text: String,
}

pub(crate) struct Lines<R> {
    reader: BufReader<DecodeReaderBytes<R, Vec<u8>>>,
    number: u64,
    after_return: bool,
    unread: VecDeque<Line>,
}

impl<R: Read> Lines<R> {
    pub(crate) fn new(reader: R) -> Self {
        let reader = BufReader::new(DecodeReaderBytes::new(reader));
        Self { reader, number: 0, after_return: false, unread: VecDeque::new() }
    }

    /// Puts lines back, to be read again in the same order.
    pub(crate) fn unread(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.unread.push_front(line));
    }

    pub(crate) fn next(&mut self) -> io::Result<Option<Line>> {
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
            let end = buffer.iter().position(|byte| matches!(byte, b'\r' | b'\n'));
            let (length, exhausted) = (end.unwrap_or(buffer.len()), buffer.is_empty());
            bytes.extend_from_slice(&buffer[..length]);
            self.after_return = buffer.get(length) == Some(&b'\r');
            self.reader.consume(length + usize::from(end.is_some()));

            if bytes.len() > LONGEST_LINE {
                return Err(io::Error::other(format!(
                    "line {} is longer than 1 MiB",
                    self.number + 1
                )));
            }
            if exhausted && bytes.is_empty() {
                return Ok(None);
            }
            if exhausted || end.is_some() {
                self.number += 1;
                let text = String::from_utf8_lossy(&bytes).into_owned();
                return Ok(Some(Line { number: self.number, text }));
            }
        }
    }
}
