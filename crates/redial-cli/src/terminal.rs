//! Keeps the C1 control characters, U+0080 to U+009F, off a terminal. Some obey them as they do ESC.

use std::io::{self, Write};

/// The first of the two UTF-8 bytes of every C1 character.
const LEAD: u8 = 0xc2;

/// Escapes each C1 character, as in `\u009b`, which means the same in JSON and RDF strings.
#[derive(Debug)]
pub(crate) struct Escaping<W> {
    terminal: W,
    /// The last write ended with [`LEAD`], which is held back until the next byte is known.
    after_lead: bool,
}

impl<W> Escaping<W> {
    pub(crate) fn new(terminal: W) -> Self {
        Self { terminal, after_lead: false }
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut shown = Vec::with_capacity(bytes.len());
        for &byte in bytes {
            match (std::mem::replace(&mut self.after_lead, byte == LEAD), byte) {
                (true, 0x80..=0x9f) => write!(shown, "\\u{byte:04x}")?,
                (true, LEAD) => shown.push(b'?'),
                (true, _) => shown.extend([LEAD, byte]),
                (false, LEAD) => {}
                (false, _) => shown.push(byte),
            }
        }
        self.terminal.write_all(&shown).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.terminal.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_character_is_escaped_even_if_it_is_split() {
        for size in 1..5 {
            let mut shown = Escaping::new(Vec::new());
            "£ \u{9b}2J ě".as_bytes().chunks(size).for_each(|it| shown.write_all(it).unwrap());
            assert_eq!(shown.terminal, "£ \\u009b2J ě".as_bytes());
        }
    }
}
