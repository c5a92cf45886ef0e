//! The stored form of an answer's head.

use http::{HeaderName, HeaderValue, Response, StatusCode};
use redial::Fate;
use serde::{Deserialize, Serialize};

use crate::answer::{Answer, Payload, Summary};

#[derive(Serialize, Deserialize)]
struct Head {
    status: u16,
    fate: String,
    worst_fate: String,
    /// A value has one character for each of its bytes.
    headers: Vec<(String, String)>,
}

pub(super) fn encode(Answer { response, summary }: &Answer) -> Vec<u8> {
    let line = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), value.as_bytes().iter().copied().map(char::from).collect())
    };
    let head = Head {
        status: response.status().as_u16(),
        fate: summary.fate.as_str().into(),
        worst_fate: summary.worst_fate.as_str().into(),
        headers: response.headers().iter().map(line).collect(),
    };
    serde_json::to_vec(&head).unwrap_or_default()
}

pub(super) fn decode(bytes: &[u8], body: Payload) -> Option<Answer> {
    let head: Head = serde_json::from_slice(bytes).ok()?;
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(head.status).ok()?;
    for (name, value) in head.headers {
        let value =
            HeaderValue::try_from(value.chars().map(|char| char as u8).collect::<Vec<_>>()).ok()?;
        response.headers_mut().try_append(HeaderName::try_from(name).ok()?, value).ok()?;
    }
    let fate = |name: String| Fate::ALL.into_iter().find(|fate| fate.as_str() == name);
    let summary =
        Summary { worst_fate: fate(head.worst_fate)?, ..Summary::without_call(fate(head.fate)?) };
    Some(Answer { response, summary })
}
