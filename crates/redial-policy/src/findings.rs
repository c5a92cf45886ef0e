//! Combines what a body, or the events of a stream, show into one judgement.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;
use serde_json::Value;

use crate::answer::values_at;
use crate::judge::WRAPPER;
use crate::outline::{self, INDEX};
use crate::policy::Signs;
use crate::sign::{Document, Meaning};
use crate::{Answer, Judgement, Usage};

/// How much of a body or an event is matched against a sign's `body`, and quoted in a flaw.
pub(crate) const SHOWN_BYTES: usize = 400;

/// The most answers that are told apart in one stream. OpenAI's `n` ends at 128.
const MOST_CHOICES: usize = 256;

/// Only the few events that contain this are parsed a second time, for their usage.
const USAGE: &[u8] = b"\"usage";

#[derive(Debug)]
pub(crate) struct Findings {
    signs: Arc<Signs>,
    /// The indexes in `signs.of_body` of the signs that apply to this response.
    applying: Vec<usize>,
    pub(crate) is_post: bool,
    /// Whether anything but padding and bare errors has come.
    has_work: bool,
    has_error: bool,
    has_begun: bool,
    /// Whether the body has shown its end, and not just that of one choice.
    has_ended: bool,
    /// Whether each of the answers that a stream interleaves has ended.
    choices: BTreeMap<u64, bool>,
    /// The largest value seen of each `used_tokens` field, since events state running totals.
    counts: Vec<Option<u64>>,
    pub(crate) judgement: Judgement,
}

impl Findings {
    pub(crate) fn new(signs: Arc<Signs>, answer: &Answer<'_>) -> Self {
        // An empty 204 is a flaw only on a route that is known to return an answer.
        let may_be_blank = answer.status == StatusCode::NO_CONTENT;
        let applying = (signs.of_body.iter().enumerate())
            .filter(|(_, sign)| sign.applies_to(answer) && (sign.path.is_some() || !may_be_blank));
        Self {
            applying: applying.map(|(at, _)| at).collect(),
            counts: vec![None; signs.used_tokens.len()],
            signs,
            is_post: !answer.safe_method,
            has_work: false,
            has_error: false,
            has_begun: false,
            has_ended: false,
            choices: BTreeMap::new(),
            judgement: Judgement::default(),
        }
    }

    /// Takes a whole body or one `event`, and returns whether it is more than padding.
    pub(crate) fn look_at(&mut self, event: Option<&str>, bytes: &[u8]) -> bool {
        let bytes = bytes.trim_ascii();
        let json = outline::of(bytes, &self.signs.field_names);
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(SHOWN_BYTES)]);
        let document = Document { event, text: &text, json: json.as_ref() };
        let meanings = self.meanings(&document);
        if meanings.contains(&Meaning::Padding) {
            return false;
        }
        self.has_begun |= meanings.contains(&Meaning::Begun);
        self.judgement.is_at_max_tokens |= meanings.contains(&Meaning::MaxTokens);

        // A terminator such as [DONE] is not content, and completes an answer only if there was
        // some.
        let is_mark = event.is_some() && json.is_none() && self.has_begun && ends(&meanings);
        if meanings.contains(&Meaning::Failed) {
            self.judgement.flaw.get_or_insert_with(|| quoting(&text));
            self.has_error |= event.is_some() || !bytes.is_empty();
            self.has_work |= json.is_some() && !outline::is_bare_error(bytes);
        } else {
            self.has_work |= !is_mark && !bytes.is_empty();
        }
        if !self.follow_choices(&document, &meanings) {
            // A complete JSON object or array cannot have been truncated.
            let is_closed =
                event.is_none() && json.as_ref().is_some_and(|it| it.is_object() || it.is_array());
            self.has_ended |=
                (ends(&meanings) && (self.has_work || !is_mark)) || (is_closed && !self.has_begun);
        }
        self.judgement.has_content = self.has_work || !self.has_error;
        self.judgement.is_complete = self.has_ended
            || (!self.choices.is_empty() && self.choices.values().all(|has_ended| *has_ended));
        if event.is_none() && self.has_begun && json.is_none() && !self.judgement.is_complete {
            self.judgement.flaw.get_or_insert_with(|| quoting(&text));
        }

        for (count, path) in self.counts.iter_mut().zip(&self.signs.used_tokens) {
            // The first event of a stream may wrap the answer so far.
            let answers = json.iter().flat_map(|json| [Some(json), json.get(WRAPPER)]).flatten();
            let stated = answers.flat_map(|json| values_at(json, path)).filter_map(Value::as_u64);
            *count = stated.max().max(*count);
        }
        if bytes.windows(USAGE.len()).any(|it| it == USAGE) {
            let usages = self.judgement.usage.into_iter().chain(Usage::of(bytes));
            self.judgement.usage = usages.reduce(Usage::or_larger);
        }
        true
    }

    fn meanings(&self, document: &Document<'_>) -> Vec<Meaning> {
        let signs = self.applying.iter().map(|at| &self.signs.of_body[*at]);
        signs.filter(|sign| sign.is_in(document)).map(|sign| sign.means).collect()
    }

    /// Records which choices this event finishes. Returns whether the event has a list of choices.
    fn follow_choices(&mut self, event: &Document<'_>, meanings: &[Meaning]) -> bool {
        let fields = event.json.and_then(Value::as_object).filter(|_| event.event.is_some());
        let list = fields.into_iter().flatten().find_map(|(name, value)| {
            Some((name, value.as_array().filter(|it| it.first().is_some_and(Value::is_object))?))
        });
        let Some((name, items)) = list.filter(|_| meanings.contains(&Meaning::Begun)) else {
            return false;
        };
        for item in items.iter().take(MOST_CHOICES) {
            let has_ended = ends(meanings)
                && (items.len() == 1 || {
                    let alone = Value::from_iter([(name.clone(), item.clone())]);
                    ends(&self.meanings(&Document { json: Some(&alone), ..*event }))
                });
            let index = item.get(INDEX).and_then(Value::as_u64).unwrap_or(0);
            *self.choices.entry(index.min(MOST_CHOICES as u64)).or_default() |= has_ended;
        }
        true
    }

    pub(crate) fn finish(self, is_stream: bool) -> Judgement {
        let mut judgement = self.judgement;
        // A subscription may end with no event, but the stream that answers a POST must have one.
        let is_owed = self.has_begun || (is_stream && self.is_post && !self.has_work);
        if is_owed && !judgement.is_complete && !self.applying.is_empty() {
            let flaw = match is_stream {
                true => "it ends before the answer is complete",
                false => "it lacks what a complete answer has",
            };
            judgement.flaw.get_or_insert(flaw.into());
        }
        judgement.has_content = self.has_work || !self.has_error;
        judgement.is_complete &= judgement.flaw.is_none();
        judgement.tokens = self.counts.into_iter().flatten().reduce(u64::saturating_add);
        judgement
    }
}

fn quoting(text: &str) -> String {
    if text.is_empty() { "it is blank".into() } else { format!("it holds {text}") }
}

fn ends(meanings: &[Meaning]) -> bool {
    meanings.contains(&Meaning::Complete) || meanings.contains(&Meaning::MaxTokens)
}
