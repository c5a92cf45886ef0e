//! Rewrites spooled N-Triples in the format that is wanted.

use std::io::{self, BufWriter, Read, Write};
use std::path::Path;

use super::{BUFFER, each_line};

/// What triples are written as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// N-Triples.
    #[default]
    NTriples,
    /// Turtle, with the query's prefixes, grouped by subject where triples follow each other.
    Turtle,
    /// N-Quads, with the graph names of a dump, or with a harvest's graph if one is set.
    NQuads,
}

impl Format {
    /// The format that `.nt`, `.ttl` or `.nq` stands for, with or without `.gz` after it.
    pub fn of_path(path: &Path) -> Option<Self> {
        let path = if is_gzip(path) { Path::new(path.file_stem()?) } else { path };
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "nt" => Some(Self::NTriples),
            "ttl" => Some(Self::Turtle),
            "nq" => Some(Self::NQuads),
            _ => None,
        }
    }
}

pub(super) fn is_gzip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

pub(crate) struct Formatter {
    format: Format,
    ending: String,
    /// Each prefix with its colon, and its IRI.
    prefixes: Vec<(String, String)>,
    has_declared: bool,
    /// The subject of the Turtle statement that is open.
    subject: Vec<u8>,
}

impl Formatter {
    pub(crate) fn new(
        format: Format,
        graph: Option<&str>,
        prefixes: Vec<(String, String)>,
    ) -> Self {
        let graph = graph.filter(|_| format == Format::NQuads).map(|graph| format!(" <{graph}>"));
        let ending = graph.unwrap_or_default() + " .\n";
        Self { format, ending, prefixes, has_declared: false, subject: Vec::new() }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.format != Format::Turtle && self.ending == " .\n"
    }

    pub(super) fn write_all(&mut self, lines: impl Read, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(BUFFER, out);
        each_line(lines, |line| self.write(line, &mut out))?;
        self.finish(&mut out).and_then(|()| out.flush())
    }

    pub(super) fn write(&mut self, line: &[u8], out: &mut impl Write) -> io::Result<()> {
        let triple = line.strip_suffix(b" .\n").unwrap_or(line);
        if self.format != Format::Turtle {
            return out.write_all(triple).and_then(|()| out.write_all(self.ending.as_bytes()));
        }
        if !std::mem::replace(&mut self.has_declared, true) {
            self.prefixes
                .iter()
                .try_for_each(|(name, iri)| writeln!(out, "@prefix {name} <{iri}> ."))?;
        }
        let mut terms = triple.splitn(3, |byte| *byte == b' ');
        let subject = terms.next().unwrap_or_default();
        if subject == self.subject {
            out.write_all(b" ;\n   ")?;
        } else {
            self.finish(out)?;
            self.subject.extend_from_slice(subject);
            self.write_term(subject, out)?;
        }
        terms.try_for_each(|term| out.write_all(b" ").and_then(|()| self.write_term(term, out)))
    }

    /// Shortens an IRI, or a literal's datatype, if a prefix leaves a name that needs no escapes.
    fn write_term(&self, term: &[u8], out: &mut impl Write) -> io::Result<()> {
        let is_plain = |name: &&[u8]| {
            !name.starts_with(b"-")
                && name.iter().all(|it| it.is_ascii_alphanumeric() || b"_-".contains(it))
        };
        let shortened = self.prefixes.iter().find_map(|(prefix, iri)| {
            let open = term.strip_suffix(b">")?;
            let start = memchr::memrchr(b'<', open)?;
            let name = open[start + 1..].strip_prefix(iri.as_bytes()).filter(is_plain)?;
            Some([&open[..start], prefix.as_bytes(), name])
        });
        shortened.unwrap_or([term, b"", b""]).iter().try_for_each(|piece| out.write_all(piece))
    }

    pub(super) fn finish(&mut self, out: &mut impl Write) -> io::Result<()> {
        let was_open = !self.subject.is_empty();
        self.subject.clear();
        if was_open { out.write_all(b" .\n") } else { Ok(()) }
    }
}
