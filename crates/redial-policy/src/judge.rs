//! Whether a 2xx holds a whole answer.
//!
//! An API that has sent its status can report a later failure only in the body, and a stream that
//! breaks off may still end as HTTP wants it to. A policy's signs say what that looks like.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use crate::answer::values_at;
use crate::hint::texts;
use crate::policy::Signs;
use crate::sign::{Document, Meaning};
use crate::{Answer, Policy};

/// How much of a body or an event a sign's `body` sees, and a flaw quotes.
const SHOWN_BYTES: usize = 400;

/// No sign looks deeper, and the limit keeps a deep document from taking the stack.
const DEEPEST: usize = 8;

pub(crate) const WRAPPER: &str = "message";

/// What a body has turned out to hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Judgement {
    /// Why it is no whole answer, in words.
    pub flaw: Option<String>,
    /// Whether that is because it was cut on the way or cannot be decoded.
    pub is_broken: bool,
    /// Whether it shows by itself that nothing is missing, however its connection ended.
    pub is_complete: bool,
    /// Whether any of an answer came, before a flaw or without one.
    pub has_content: bool,
    /// Whether it ends where the request's maximum of tokens ran out.
    pub is_at_max_tokens: bool,
    /// The tokens that it counts against a limit, if the policy knows where that is stated.
    pub tokens: Option<u64>,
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
    /// A line feed that follows a carriage return ends no second line.
    is_after_return: bool,
}

#[derive(Debug)]
struct Findings {
    signs: Arc<Signs>,
    /// The places in `signs` of those that apply to this answer.
    applying: Vec<usize>,
    is_post: bool,
    has_begun: bool,
    /// Events state running totals, so the largest of each count holds.
    counts: Vec<Option<u64>>,
    judgement: Judgement,
}

impl Policy {
    /// A judge for the body of a 2xx, after decompression. It finds nothing in a body, or an event,
    /// of over `limit` bytes.
    pub fn judge_for(&self, answer: &Answer<'_>, limit: usize) -> Judge {
        let signs = self.signs.clone();
        let applying = (0..signs.of_body.len()).filter(|it| signs.of_body[*it].applies_to(answer));
        let is_stream = texts(answer.headers, "content-type")
            .any(|kind| kind.to_ascii_lowercase().starts_with("text/event-stream"));
        let findings = Findings {
            applying: applying.collect(),
            counts: vec![None; signs.used_tokens.len()],
            signs,
            is_post: !answer.safe_method,
            has_begun: false,
            judgement: Judgement::default(),
        };
        let event = is_stream.then(Event::default);
        Judge { findings, pending: Vec::new(), event, limit, is_over_limit: false }
    }

    /// Whether its answers state the tokens that they count against a declared rate.
    pub fn settles_tokens(&self) -> bool {
        !self.token_rates.is_empty() && !self.signs.used_tokens.is_empty()
    }
}

impl Judge {
    /// Takes the next piece. Returns whether it held more than the blank lines and comments by which
    /// a server keeps a connection open.
    pub fn read(&mut self, piece: &[u8]) -> bool {
        let held = self.pending.len() + self.event.as_ref().map_or(0, |it| it.data.len());
        self.is_over_limit |= held > self.limit;
        if self.is_over_limit {
            self.pending = Vec::new();
            return true;
        }
        let Some(event) = &mut self.event else {
            let piece = if self.pending.is_empty() { piece.trim_ascii_start() } else { piece };
            let may_be_json = matches!(self.pending.first(), None | Some(b'{' | b'['));
            if may_be_json || self.pending.len() < SHOWN_BYTES {
                self.pending.extend_from_slice(piece);
            }
            return !piece.trim_ascii().is_empty();
        };
        let mut has_content = false;
        for part in piece.split_inclusive(|byte| b"\r\n".contains(byte)) {
            if std::mem::replace(&mut event.is_after_return, part.ends_with(b"\r")) && part == b"\n"
            {
                continue;
            }
            self.pending.extend_from_slice(part);
            has_content |= !matches!(self.pending[0], b':' | b'\r' | b'\n');
            if part.ends_with(b"\r") || part.ends_with(b"\n") {
                event.read_line(self.pending.trim_ascii_end(), &mut self.findings);
                self.pending.clear();
            }
        }
        has_content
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
            None => findings.look_at(None, &pending),
        }
        let mut judgement = findings.judgement;
        // A subscription may well end with no event. A request for work must have had one.
        let is_owed =
            findings.has_begun || (is_stream && findings.is_post && !judgement.has_content);
        if is_owed && !judgement.is_complete && !findings.applying.is_empty() {
            judgement.flaw.get_or_insert("it ends before the answer is complete".into());
        }
        judgement.is_complete &= judgement.flaw.is_none();
        judgement.tokens = findings.counts.into_iter().flatten().reduce(u64::saturating_add);
        judgement
    }
}

impl Event {
    fn read_line(&mut self, line: &[u8], findings: &mut Findings) {
        if let Some(name) = line.strip_prefix(b"event:") {
            self.name = Some(String::from_utf8_lossy(name.trim_ascii()).into());
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend(data.iter().chain(b"\n"));
        } else if line.starts_with(b"{") {
            // A server that fails before its first event may send a bare error.
            findings.look_at(None, line);
        } else if line.is_empty() && (self.name.is_some() || !self.data.is_empty()) {
            findings.look_at(Some(self.name.take().as_deref().unwrap_or("message")), &self.data);
            self.data.clear();
        }
    }
}

impl Findings {
    fn look_at(&mut self, event: Option<&str>, bytes: &[u8]) {
        let (bytes, judgement) = (bytes.trim_ascii(), &mut self.judgement);
        let json =
            serde_json::from_slice(bytes).ok().map(|it| outline(it, &self.signs.field_names, 0));
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]);
        let document = Document { event, text: &text, json: json.as_ref() };
        let signs = self.applying.iter().map(|at| &self.signs.of_body[*at]);
        let meanings: Vec<_> = signs.filter(|it| it.is_in(&document)).map(|it| it.means).collect();

        if meanings.contains(&Meaning::Failed) {
            let flaw =
                if text.is_empty() { "it is blank".into() } else { format!("it holds {text}") };
            judgement.flaw.get_or_insert(flaw);
        } else {
            judgement.has_content |= judgement.flaw.is_none() && !bytes.is_empty();
        }
        self.has_begun |= meanings.contains(&Meaning::Begun);
        judgement.is_at_max_tokens |= meanings.contains(&Meaning::MaxTokens);
        // An object or an array that closes has shown its own end.
        let is_closed =
            event.is_none() && json.as_ref().is_some_and(|it| it.is_object() || it.is_array());
        judgement.is_complete |= meanings.contains(&Meaning::Complete)
            || judgement.is_at_max_tokens
            || (is_closed && !self.has_begun);
        for (count, path) in self.counts.iter_mut().zip(&self.signs.used_tokens) {
            // The first event of a stream may wrap the answer so far.
            let answers = json.iter().flat_map(|json| [Some(json), json.get(WRAPPER)]).flatten();
            let stated = answers.flat_map(|json| values_at(json, path)).filter_map(Value::as_u64);
            *count = stated.max().max(*count);
        }
    }
}

/// The JSON with only the fields that have these `names`, since an answer may be megabytes.
fn outline(json: &RawValue, names: &BTreeSet<String>, depth: usize) -> Value {
    let (text, inner) = (json.get(), |json| outline(json, names, depth + 1));
    match text.as_bytes().first() {
        _ if depth > DEEPEST => true.into(),
        Some(b'{') => {
            let fields: BTreeMap<String, &RawValue> =
                serde_json::from_str(text).unwrap_or_default();
            let named = fields.into_iter().filter(|(name, _)| names.contains(name));
            named.map(|(name, json)| (name, inner(json))).collect()
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(text).unwrap_or_default();
            let mut outlines = Vec::new();
            for item in items.into_iter().map(inner) {
                if outlines.last() != Some(&item) {
                    outlines.push(item);
                }
            }
            outlines.into()
        }
        _ => serde_json::from_str(text).unwrap_or_default(),
    }
}
