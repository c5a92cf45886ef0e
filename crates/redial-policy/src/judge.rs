//! Whether a 2xx holds a whole answer.
//!
//! An API that has sent its status can report a later failure only in the body, and a truncated
//! stream may still be valid HTTP. A policy's signs describe how to recognise both.

use crate::findings::{Findings, SHOWN_BYTES};
use crate::times::texts;
use crate::{Answer, Policy, Usage};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// An answer to a `POST` that starts with one of these is a stream, whatever its type says.
const STREAM_STARTS: [&[u8]; 3] = [b"data:", b"event:", b": "];

pub(crate) const WRAPPER: &str = "message";

/// What a body has turned out to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judgement {
    /// Why it is no whole answer, in words.
    pub flaw: Option<String>,
    /// Whether the flaw is that the body was cut in transit or cannot be decoded.
    pub is_broken: bool,
    /// Whether the content itself shows that it is complete, however the connection ended.
    pub is_complete: bool,
    /// Whether it may hold billable work. False only for a body that is nothing but an error.
    pub has_content: bool,
    /// Whether it ends where the request's maximum of tokens ran out.
    pub is_at_max_tokens: bool,
    /// The tokens that it counts against a limit, if the policy knows where that is stated.
    pub tokens: Option<u64>,
    /// The tokens that it says it is billed for.
    pub usage: Option<Usage>,
}

/// Reads a body as it arrives, and holds no more than one event of a stream.
#[derive(Debug)]
pub struct Judge {
    findings: Findings,
    /// A body that is not a stream, or the line of a stream that has not ended yet.
    pending: Vec<u8>,
    event: Option<Event>,
    limit: usize,
    is_over_limit: bool,
}

#[derive(Debug, Default)]
struct Event {
    name: Option<String>,
    data: Vec<u8>,
    /// The last line ended in CR, so an LF that follows is part of the same line break.
    is_after_return: bool,
}

impl Policy {
    /// A judge for the body of a 2xx, after decompression. It finds nothing in a body, or an event,
    /// of over `limit` bytes.
    pub fn judge_for(&self, answer: &Answer<'_>, limit: usize) -> Judge {
        let is_stream = texts(answer.headers, "content-type")
            .any(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"));
        let findings = Findings::new(self.signs.clone(), answer);
        let event = is_stream.then(Event::default);
        Judge { findings, pending: Vec::new(), event, limit, is_over_limit: false }
    }

    /// Whether a sign's `path` matches this one. Under `standard`, that is true of LLM endpoints.
    pub fn knows_route(&self, path: &str) -> bool {
        let mut routes = self.signs.of_body.iter().filter_map(|sign| sign.path.as_ref());
        routes.any(|route| route.matches([path].iter()))
    }

    /// Whether its answers state the tokens that they count against a declared rate.
    pub fn settles_tokens(&self) -> bool {
        !self.token_rates.is_empty() && !self.signs.used_tokens.is_empty()
    }
}

impl Judge {
    /// Takes the next piece. Returns whether it held more than the blank lines, comments and
    /// pings by which a server keeps a connection open.
    pub fn read(&mut self, piece: &[u8]) -> bool {
        let held = self.pending.len() + self.event.as_ref().map_or(0, |it| it.data.len());
        self.is_over_limit |= held > self.limit;
        if self.is_over_limit {
            self.pending = Vec::new();
            return true;
        }
        let Some(event) = &mut self.event else { return self.read_document(piece) };
        let mut has_moved = false;
        for part in piece.split_inclusive(|byte| b"\r\n".contains(byte)) {
            if std::mem::replace(&mut event.is_after_return, part.ends_with(b"\r")) && part == b"\n"
            {
                continue;
            }
            self.pending.extend_from_slice(part);
            // A ping can be recognised only once it is complete, but an event this long is not a
            // ping.
            has_moved |= self.pending.len() + event.data.len() > SHOWN_BYTES
                && !matches!(self.pending[0], b':' | b'\r' | b'\n');
            if part.ends_with(b"\r") || part.ends_with(b"\n") {
                has_moved |= event.read_line(self.pending.trim_ascii_end(), &mut self.findings);
                self.pending.clear();
            }
        }
        has_moved
    }

    fn read_document(&mut self, piece: &[u8]) -> bool {
        let is_at_start = self.pending.len() < SHOWN_BYTES;
        if is_at_start || matches!(self.pending.first(), Some(b'{' | b'[')) {
            self.pending.extend_from_slice(piece);
        }
        if is_at_start {
            let start = self.pending.trim_ascii_start();
            let start = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start();
            self.pending.drain(..self.pending.len() - start.len());
            if self.findings.is_post && STREAM_STARTS.iter().any(|it| self.pending.starts_with(it))
            {
                self.event = Some(Event::default());
                let start = std::mem::take(&mut self.pending);
                return self.read(&start);
            }
        }
        !piece.trim_ascii().is_empty()
    }

    /// What the events so far have shown.
    pub fn so_far(&self) -> &Judgement {
        &self.findings.judgement
    }

    /// What it makes of the body, which has ended.
    pub fn finish(self) -> Judgement {
        let Self { mut findings, pending, event, is_over_limit, .. } = self;
        if is_over_limit {
            return Judgement { has_content: true, is_complete: false, ..findings.judgement };
        }
        let is_stream = event.is_some();
        match event {
            Some(mut event) => {
                event.read_line(pending.trim_ascii_end(), &mut findings);
                event.read_line(b"", &mut findings);
            }
            None => _ = findings.look_at(None, &pending),
        }
        findings.finish(is_stream)
    }
}

impl Event {
    /// Returns whether the line ends an event that is more than padding.
    fn read_line(&mut self, line: &[u8], findings: &mut Findings) -> bool {
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        if let Some(name) = line.strip_prefix(b"event:") {
            self.name = Some(String::from_utf8_lossy(name.trim_ascii()).into());
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend(data.iter().chain(b"\n"));
        } else if line.starts_with(b"{") {
            // A server that fails before its first event may send a bare error.
            return findings.look_at(None, line);
        } else if line.is_empty() && (self.name.is_some() || !self.data.is_empty()) {
            let name = self.name.take();
            let has_moved =
                findings.look_at(Some(name.as_deref().unwrap_or("message")), &self.data);
            self.data.clear();
            return has_moved;
        }
        false
    }
}
