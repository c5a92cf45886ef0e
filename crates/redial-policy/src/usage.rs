//! The tokens that an answer says it took, under the names of OpenAI, Anthropic, Gemini or Bedrock.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

const INPUT: [&str; 4] = ["input_tokens", "prompt_tokens", "promptTokenCount", "inputTokens"];
const OUTPUT: [&str; 4] =
    ["output_tokens", "completion_tokens", "candidatesTokenCount", "outputTokens"];
const TOTAL: [&str; 3] = ["total_tokens", "totalTokenCount", "totalTokens"];

/// Anthropic leaves these out of `input_tokens`.
const CACHED: [&str; 2] = ["cache_creation_input_tokens", "cache_read_input_tokens"];

/// Gemini bills these as output, and leaves them out of `candidatesTokenCount`.
const THOUGHTS: [&str; 1] = ["thoughtsTokenCount"];

/// The tokens that an answer says it took.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The tokens of the request, cached ones included.
    pub input_tokens: u64,
    /// The tokens of the answer.
    pub output_tokens: u64,
    /// The total, which may be more than input plus output.
    pub total_tokens: u64,
    /// Its price in billionths of a US dollar, if it states that too, as OpenRouter's answers do.
    pub nano_usd: Option<u64>,
}

/// An answer, or one event of a streamed one.
#[derive(Deserialize)]
struct Stating {
    #[serde(alias = "usageMetadata")]
    usage: Option<Value>,
    /// Some events wrap the answer so far.
    #[serde(alias = "response")]
    message: Option<Value>,
}

impl Usage {
    /// What a whole body states, be it JSON or a stream of events.
    pub fn stated_in(body: &[u8]) -> Option<Self> {
        let lines = body.split(|byte| *byte == b'\n');
        let events = lines.filter_map(|line| Self::of(line.strip_prefix(b"data:")?));
        Self::of(body).or_else(|| events.reduce(Self::or_larger))
    }

    /// Merges two usages by the larger of each count, since a stream's events give running totals.
    pub(crate) fn or_larger(self, other: Self) -> Self {
        let input_tokens = self.input_tokens.max(other.input_tokens);
        let output_tokens = self.output_tokens.max(other.output_tokens);
        let sum = input_tokens.saturating_add(output_tokens);
        Self {
            input_tokens,
            output_tokens,
            total_tokens: self.total_tokens.max(other.total_tokens).max(sum),
            nano_usd: self.nano_usd.max(other.nano_usd),
        }
    }

    /// What one event states, or a body that is an object or a list of them.
    pub(crate) fn of(json: &[u8]) -> Option<Self> {
        let objects = match json.trim_ascii_start().first()? {
            b'[' => serde_json::from_slice::<Vec<&RawValue>>(json).ok()?,
            _ => return Self::of_object(json),
        };
        objects.iter().filter_map(|it| Self::of_object(it.get().as_bytes())).reduce(Self::or_larger)
    }

    fn of_object(json: &[u8]) -> Option<Self> {
        let Stating { usage, message } = serde_json::from_slice(json).ok()?;
        let usage = usage.as_ref().or_else(|| message.as_ref()?.get("usage"))?;
        let count = |name: &&str| usage.get(name)?.as_u64();
        let first = |names: &[&str]| names.iter().find_map(count).unwrap_or(0);
        let usd =
            usage.get("cost").and_then(|cost| cost.get("total_cost").unwrap_or(cost).as_f64());
        let stated = Self {
            input_tokens: CACHED.iter().filter_map(count).fold(first(&INPUT), u64::saturating_add),
            output_tokens: first(&OUTPUT).saturating_add(first(&THOUGHTS)),
            total_tokens: first(&TOTAL),
            nano_usd: usd.filter(|usd| *usd >= 0.0).map(|usd| (usd * 1e9).round() as u64),
        };
        Some(stated.or_larger(Self::default())).filter(|it| *it != Self::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_vendors_way_to_state_it_is_read() {
        for body in [
            r#"{"usage":{"prompt_tokens":7,"input_tokens":7,"completion_tokens":2,"total_tokens":null}}"#,
            r#"{"usage":{"input_tokens":3,"cache_read_input_tokens":4,"output_tokens":2}}"#,
            r#"{"usageMetadata":{"promptTokenCount":7,"candidatesTokenCount":1,"thoughtsTokenCount":1}}"#,
            r#"{"usage":{"inputTokens":7,"outputTokens":2,"totalTokens":9}}"#,
            r#"[{"usageMetadata":{"promptTokenCount":7}},{"usageMetadata":{"candidatesTokenCount":2}}]"#,
            concat!(
                "data: {\"message\":{\"usage\":{\"input_tokens\":7,\"output_tokens\":1}}}\r\n\r\n",
                "data: {\"usage\":{\"output_tokens\":2}}\n\ndata: [DONE]\n\n"
            ),
        ] {
            let expected =
                Usage { input_tokens: 7, output_tokens: 2, total_tokens: 9, nano_usd: None };
            assert_eq!(Usage::stated_in(body.as_bytes()), Some(expected), "{body}");
        }
        assert_eq!(Usage::stated_in(br#"{"usage":"high"}"#), None);
    }
}
