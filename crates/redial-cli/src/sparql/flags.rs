//! The flags that the SPARQL commands share.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::{Args, ValueEnum};
use encoding_rs_io::DecodeReaderBytes;
use redial::{Client, InvalidInput, Policy};
use redial_sparql::{Endpoint, EndpointBuilder, Format, Harvest};

use crate::console::note;
use crate::exit::Usage;
use crate::out_file::Destination;
use crate::retry_flags::{RetryFlags, set};
use crate::terminal::Escaping;
use crate::values;

/// Twice the longest query, so that an overlong one is rejected as too long and not truncated.
const LONGEST_FILE: u64 = 2 << 20;

#[derive(Debug, Args)]
#[command(next_help_heading = "The endpoint")]
pub(super) struct EndpointFlags {
    /// An e-mail address or a URL for the User-Agent; Wikidata requires one
    #[arg(long, value_name = "TEXT")]
    contact: Option<String>,

    /// Ask by GET, and not by POST
    #[arg(long)]
    get: bool,

    /// A header, or @FILE with one on each line; may be repeated
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// Basic credentials
    #[arg(short, long, value_name = "USER:PASSWORD", conflicts_with = "bearer")]
    user: Option<String>,

    /// A bearer token
    #[arg(long, value_name = "TOKEN")]
    bearer: Option<String>,

    #[command(flatten)]
    retry: RetryFlags,
}

impl EndpointFlags {
    /// Responses are spooled beside the file, where there must be room for them anyway.
    pub(super) fn endpoint(
        &self,
        url: &str,
        out: &Output,
    ) -> Result<(EndpointBuilder, Client), Usage> {
        let client = self.retry.engine()?.policy(self.retry.apply(Policy::sparql())?);
        let client = client.on_retry(|retry| note!("{retry}")).build()?;
        let mut endpoint = Endpoint::builder(url).client(client.clone());
        if let Some(credentials) = &self.user {
            let (user, password) = credentials
                .split_once(':')
                .ok_or_else(|| Usage::new("write --user USER:PASSWORD"))?;
            endpoint = endpoint.basic_auth(user, password);
        }
        endpoint =
            set(endpoint, EndpointBuilder::bearer_auth, self.bearer.as_deref().map(str::trim));
        endpoint = set(endpoint, EndpointBuilder::contact, self.contact.as_deref());
        endpoint = set(endpoint, EndpointBuilder::spool_folder, out.path().and_then(Path::parent));
        Ok((endpoint.headers(values::headers(&self.header)?).by_get(self.get), client))
    }
}

#[derive(Debug, Args)]
pub(super) struct RdfFileFlags {
    /// Write to this file, which appears only when it is complete; .gz compresses it
    #[arg(short, long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Go on from the checkpoint beside --out
    #[arg(long, requires = "out")]
    pub(super) resume: bool,

    /// Wait for the disk after each response, so that --resume is safe after a loss of power too
    #[arg(long, requires = "out")]
    pub(super) sync: bool,

    /// What to write [default: by the extension of --out, else nt, or nq for a dump]
    #[arg(long, ignore_case = true)]
    format: Option<FormatFlag>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum FormatFlag {
    #[value(aliases = ["ntriples", "n-triples"])]
    Nt,
    #[value(alias = "turtle")]
    Ttl,
    #[value(aliases = ["nquads", "n-quads"])]
    Nq,
}

impl RdfFileFlags {
    pub(super) fn output(&self) -> Result<Output, Usage> {
        let out = Output::of(self.out.as_deref())?;
        if let Some(path) = out.path().filter(|path| self.resume && !Harvest::is_unfinished(path)) {
            note!("there is no unfinished work on {}, so this starts anew", path.display());
        }
        Ok(out)
    }

    pub(super) fn format_or(&self, default: Format) -> Result<Format, Usage> {
        match (self.format, self.out.as_deref().filter(|path| path.extension().is_some())) {
            (Some(FormatFlag::Nt), _) => Ok(Format::NTriples),
            (Some(FormatFlag::Ttl), _) => Ok(Format::Turtle),
            (Some(FormatFlag::Nq), _) => Ok(Format::NQuads),
            (None, Some(path)) => {
                Format::of_path(path).ok_or_else(|| unknown_extension(path, ".nt, .ttl and .nq"))
            }
            (None, None) => Ok(default),
        }
    }
}

pub(super) fn unknown_extension(path: &Path, known: &str) -> Usage {
    Usage::new(format!("{} ends in none of {known}; rename it, or add --format", path.display()))
}

/// What `--out` names, or stdout.
pub(super) struct Output(Option<Destination>);

impl Output {
    pub(super) fn of(path: Option<&Path>) -> Result<Self, Usage> {
        let open = |path: &Path| {
            Destination::of(path).map_err(Usage::io(format!("write --out {}", path.display())))
        };
        path.filter(|path| *path != Path::new("-")).map(open).transpose().map(Self)
    }

    /// `None` for a stream.
    pub(super) fn path(&self) -> Option<&Path> {
        if let Some(Destination::File(path)) = &self.0 { Some(path) } else { None }
    }

    pub(super) fn stream(&self) -> io::Result<Box<dyn Write + Send>> {
        Ok(match &self.0 {
            Some(Destination::Stream(file)) => Box::new(file.try_clone()?),
            _ if io::stdout().is_terminal() => Box::new(Escaping::new(io::stdout())),
            _ => Box::new(io::stdout()),
        })
    }
}

/// An IRI as people paste it, with or without angle brackets.
pub(super) fn bare(iri: &str) -> &str {
    iri.trim_matches(['<', '>'])
}

pub(super) fn read_query<Q: FromStr<Err = InvalidInput>>(
    flag: &str,
    path: &Path,
) -> Result<Q, Usage> {
    let mut text = String::new();
    let mut read = |source: &mut dyn Read| {
        DecodeReaderBytes::new(source).take(LONGEST_FILE).read_to_string(&mut text)
    };
    let result = if path == Path::new("-") {
        read(&mut io::stdin())
    } else {
        File::open(path).and_then(|mut file| read(&mut file))
    };
    result.map_err(Usage::io(format!("read {flag} {}", path.display())))?;
    text.parse().map_err(|error| Usage::new(format!("{flag} {}: {error}", path.display())))
}
