//! Writing triples, in a way that can be resumed.

mod checkpoint;
mod format;
mod sink;

use std::io::{self, BufRead, BufReader, Read};

pub(crate) use self::checkpoint::{Checkpoint, Done, Entry};
pub use self::format::Format;
pub(crate) use self::format::Formatter;
pub(crate) use self::sink::Sink;

/// Large enough that system calls cost little beside the copying.
pub(crate) const BUFFER: usize = 256 << 10;

pub(crate) fn each_line(
    file: impl Read,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let (mut file, mut line) = (BufReader::with_capacity(BUFFER, file), Vec::new());
    while file.read_until(b'\n', &mut line)? > 0 {
        take(&line)?;
        line.clear();
    }
    Ok(())
}
