//! Rewrites spooled N-Triples in the format that is wanted.

use std::io::{self, Write};
use std::path::Path;

/// What a harvest is written as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// N-Triples.
    #[default]
    NTriples,
    /// Turtle, with whole IRIs, grouped by subject where triples follow each other.
    Turtle,
    /// N-Quads, in the harvest's graph if it has one.
    NQuads,
}

impl Format {
    /// The format that `.nt`, `.ttl` or `.nq` stands for.
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "nt" => Some(Self::NTriples),
            "ttl" => Some(Self::Turtle),
            "nq" => Some(Self::NQuads),
            _ => None,
        }
    }
}

pub(super) struct Formatter {
    format: Format,
    ending: String,
    /// The subject of the Turtle statement that is open.
    subject: Vec<u8>,
}

impl Formatter {
    pub(super) fn new(format: Format, graph: Option<&str>) -> Self {
        let graph = graph.filter(|_| format == Format::NQuads).map(|graph| format!(" <{graph}>"));
        Self { format, ending: graph.unwrap_or_default() + " .\n", subject: Vec::new() }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.format != Format::Turtle && self.ending == " .\n"
    }

    pub(super) fn write(&mut self, line: &[u8], out: &mut impl Write) -> io::Result<()> {
        let triple = line.strip_suffix(b" .\n").unwrap_or(line);
        if self.format != Format::Turtle {
            return out.write_all(triple).and_then(|()| out.write_all(self.ending.as_bytes()));
        }
        let (subject, rest) =
            triple.split_at(triple.iter().position(|byte| *byte == b' ').unwrap_or(0));
        if subject == self.subject {
            out.write_all(b" ;\n   ")?;
        } else {
            self.finish(out)?;
            self.subject.extend_from_slice(subject);
            out.write_all(subject)?;
        }
        out.write_all(rest)
    }

    pub(super) fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        let was_open = !self.subject.is_empty();
        self.subject.clear();
        if was_open { out.write_all(b" .\n") } else { Ok(()) }
    }
}
