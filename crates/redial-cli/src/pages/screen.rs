//! Keeps binary data and escape sequences off a terminal.

use std::io::{self, Write};

use tempfile::NamedTempFile;

use crate::console::note;
use crate::terminal::Escaping;

/// Prints text. A body that looks binary goes to a temporary file, since it has been paid for.
#[derive(Debug)]
pub(super) enum Screen<W> {
    Blank(W),
    Text { terminal: Escaping<W>, last: u8 },
    Diverted(NamedTempFile),
}

impl<W: Write> Screen<W> {
    pub(super) fn finish(self) -> io::Result<()> {
        match self {
            Self::Text { mut terminal, last } if last != b'\n' => writeln!(terminal),
            Self::Diverted(file) => {
                let (_, path) = file.keep()?;
                note!("the body is binary, so it is in {}; --out names a file", path.display());
                Ok(())
            }
            _ => Ok(()),
        }
    }
}

impl<W: Write + Clone> Write for Screen<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Self::Blank(_) if looks_binary(bytes) => {
                *self = Self::Diverted(NamedTempFile::with_prefix("redial-")?);
                self.write(bytes)
            }
            Self::Blank(terminal) => {
                *self = Self::Text { terminal: Escaping::new(terminal.clone()), last: b'\n' };
                self.write(bytes)
            }
            Self::Text { terminal, last } => {
                let shown = |&byte| if is_control(byte) { b'?' } else { byte };
                terminal.write_all(&bytes.iter().map(shown).collect::<Vec<_>>())?;
                *last = bytes.last().copied().unwrap_or(*last);
                terminal.flush().map(|()| bytes.len())
            }
            Self::Diverted(file) => file.write(bytes),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn looks_binary(start: &[u8]) -> bool {
    start.starts_with(b"%PDF-") || start.iter().any(|&byte| is_control(byte) && byte != ESCAPE)
}

const ESCAPE: u8 = 0x1b;

fn is_control(byte: u8) -> bool {
    byte.is_ascii_control() && !byte.is_ascii_whitespace()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(chunks: &[&[u8]]) -> (Vec<u8>, Option<Vec<u8>>) {
        let terminal = NamedTempFile::new().unwrap();
        let mut screen = Screen::Blank(terminal.as_file());
        chunks.iter().for_each(|chunk| screen.write_all(chunk).unwrap());
        let diverted = match screen {
            Screen::Diverted(file) => Some(std::fs::read(file).unwrap()),
            _ => None,
        };
        (std::fs::read(&terminal).unwrap(), diverted)
    }

    #[test]
    fn binary_data_goes_whole_to_a_file() {
        for start in [&b"\x89PNG\r\n\x1a\n"[..], b"%PDF-1.7\n"] {
            assert_eq!(shown(&[start, b"rest"]), (vec![], Some([start, b"rest"].concat())));
        }
    }

    #[test]
    fn text_is_shown_without_control_characters() {
        assert_eq!(
            shown(&["é\t\x1b[2J\u{9b}".as_bytes(), b"\0\n"]),
            ("é\t?[2J\\u009b?\n".into(), None)
        );
    }
}
