//! The stored form of an answer's head.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use redial::Fate;
use serde::{Deserialize, Serialize};

/// What an entry keeps of an answer, beside its body.
#[derive(Debug)]
pub struct Head {
    /// Its status.
    pub status: StatusCode,
    /// Its headers.
    pub headers: HeaderMap,
    /// The fate of its attempt.
    pub fate: Fate,
    /// The worst of all attempts.
    pub worst_fate: Fate,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    status: u16,
    fate: String,
    worst_fate: String,
    /// Values are stored as Latin-1, since they need not be valid UTF-8.
    headers: Vec<(String, String)>,
}

impl Head {
    /// The content of its record.
    pub fn encode(&self) -> Vec<u8> {
        let line = |(name, value): (&HeaderName, &HeaderValue)| {
            (name.to_string(), value.as_bytes().iter().copied().map(char::from).collect())
        };
        let stored = Stored {
            status: self.status.as_u16(),
            fate: self.fate.as_str().into(),
            worst_fate: self.worst_fate.as_str().into(),
            headers: self.headers.iter().map(line).collect(),
        };
        serde_json::to_vec(&stored).unwrap_or_default()
    }

    /// The head in a record, unless that is damaged.
    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let stored: Stored = serde_json::from_slice(bytes).ok()?;
        let mut headers = HeaderMap::new();
        for (name, value) in stored.headers {
            let value: Vec<_> = value.chars().map(|char| char as u8).collect();
            headers.try_append(HeaderName::try_from(name).ok()?, value.try_into().ok()?).ok()?;
        }
        let fate = |name: String| Fate::ALL.into_iter().find(|fate| fate.as_str() == name);
        Some(Self {
            status: StatusCode::from_u16(stored.status).ok()?,
            headers,
            fate: fate(stored.fate)?,
            worst_fate: fate(stored.worst_fate)?,
        })
    }
}
