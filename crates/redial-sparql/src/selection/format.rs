//! Rows as text.

use std::io;
use std::path::Path;

use crate::answer::{Row, Term, TermKind};

/// What a table is written as.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TableFormat {
    /// Bare values, for spreadsheets. One that would run as a formula gets a `'` before it.
    #[default]
    Csv,
    /// Exact terms, written as in N-Triples.
    Tsv,
    /// An object for each row, with exact terms as in SPARQL's JSON results.
    JsonLines,
}

impl TableFormat {
    /// The format that `.csv`, `.tsv`, `.jsonl` or `.ndjson` stands for.
    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "csv" => Some(Self::Csv),
            "tsv" => Some(Self::Tsv),
            "jsonl" | "ndjson" => Some(Self::JsonLines),
            _ => None,
        }
    }

    pub(super) fn header(self, variables: &[String]) -> Vec<u8> {
        let names = variables.iter();
        match self {
            Self::Csv => names.map(|name| csv_cell(name)).collect::<Vec<_>>().join(",") + "\r\n",
            Self::Tsv => {
                names.map(|name| format!("?{}", name.escape_debug())).collect::<Vec<_>>().join("\t")
                    + "\n"
            }
            Self::JsonLines => String::new(),
        }
        .into_bytes()
    }

    pub(super) fn rows(self, variables: &[String], rows: &[Row]) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        for row in rows {
            let terms = variables.iter().map(|name| row.get(name));
            match self {
                Self::Csv => write_csv(terms, &mut out),
                Self::Tsv => write_tsv(terms, &mut out),
                Self::JsonLines => {
                    let bound = variables.iter().filter_map(|name| Some((name, row.get(name)?)));
                    serde::Serializer::collect_map(
                        &mut serde_json::Serializer::new(&mut out),
                        bound,
                    )?;
                }
            }
            out.push(b'\n');
        }
        Ok(out)
    }
}

fn write_tsv<'a>(terms: impl Iterator<Item = Option<&'a Term>>, out: &mut Vec<u8>) {
    for (column, term) in terms.enumerate() {
        out.extend((column > 0).then_some(b'\t'));
        term.into_iter().for_each(|term| term.write(out));
    }
}

fn write_csv<'a>(terms: impl Iterator<Item = Option<&'a Term>>, out: &mut Vec<u8>) {
    let start = out.len();
    for (column, term) in terms.enumerate() {
        out.extend((column > 0).then_some(b','));
        match term {
            Some(term) if term.kind == TermKind::Blank => term.write(out),
            Some(term) => out.extend_from_slice(csv_cell(&term.value).as_bytes()),
            None => {}
        }
    }
    // Readers skip an empty line, and the row would be lost.
    if out.len() == start {
        out.extend_from_slice(b"\"\"");
    }
    out.push(b'\r');
}

fn csv_cell(value: &str) -> String {
    let is_number = value.parse().is_ok_and(f64::is_finite);
    let would_run =
        value.starts_with(['\t', '\r']) || value.trim_start().starts_with(['=', '+', '-', '@']);
    let guard = if would_run && !is_number { "'" } else { "" };
    // Spreadsheets in many locales split at semicolons, and would start a cell there.
    match value.contains([',', ';', '"', '\t', '\r', '\n']) {
        true => format!("\"{guard}{}\"", value.replace('"', "\"\"")),
        false => format!("{guard}{value}"),
    }
}
