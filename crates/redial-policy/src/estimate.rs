//! The tokens that a request may take, as far as that can be told before it is sent.

use http::HeaderMap;
use url::Url;

use crate::{Part, Policy, tokens};

/// The fields in which a request sets its maximum output. A policy's own list names only what its
/// rate limits count, which may be less than is billed.
const MOST_OUTPUT: [&str; 5] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "generationConfig.maxOutputTokens",
    "inferenceConfig.maxTokens",
];

/// The fields that ask for several answers, each of which may reach that maximum.
const ANSWERS: [&str; 2] = ["n", "generationConfig.candidateCount"];

/// The tokens that a request may take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Estimate {
    /// The likely input tokens, if the text is English.
    pub input_tokens: u64,
    /// An upper bound on the input tokens in any language, since no token is shorter than a byte.
    pub most_input_tokens: u64,
    /// The most output tokens, if the request sets a maximum.
    pub most_output_tokens: Option<u64>,
}

impl Policy {
    /// What a request may be billed for.
    pub fn estimate_bill(&self, url: &Url, headers: &HeaderMap, body: &[u8]) -> Estimate {
        let count =
            |part: &Part| part.of(url, headers, body)?.parse::<f64>().ok().filter(|it| *it >= 0.0);
        let first = |names: &[&str]| names.iter().find_map(|it| count(&Part::Json((*it).into())));
        let most = first(&MOST_OUTPUT).or_else(|| self.signs.output_tokens.iter().find_map(count));
        let has_no_output = body.is_empty() || url.path().ends_with("/embeddings");
        let most = most.map(|most| (most * first(&ANSWERS).unwrap_or(1.0).max(1.0)) as u64);
        let input_tokens = tokens::in_text_of(headers, body);
        Estimate {
            input_tokens,
            most_input_tokens: input_tokens.saturating_mul(tokens::BYTES_PER_TOKEN),
            most_output_tokens: most.or(has_no_output.then_some(0)),
        }
    }
}
