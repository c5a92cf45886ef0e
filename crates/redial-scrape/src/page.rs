use std::borrow::Cow;

use http::StatusCode;
use redial::{Bytes, Report, Response, Streaming};
use redial_zenrows::ApiError;
use serde_json::Value;

use crate::Error;
use crate::html::decode;
use crate::reading::Reading;

/// An answer whose body has not been read yet.
#[derive(Debug)]
pub struct Page {
    /// What is known before the body.
    pub head: Head,
    body: Source,
}

/// What is known of an answer before its body.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Head {
    /// The status.
    pub status: StatusCode,
    /// Whether the body is what was asked for, and not an error.
    pub success: bool,
    /// The body's media type.
    pub content_type: Option<String>,
    /// Every attempt of the call, and why it stopped.
    pub report: Report,
    /// The page's URL after redirects, if there were any.
    pub final_url: Option<String>,
    /// What ZenRows charged.
    pub credits: Option<u64>,
    /// ZenRows' id of the request.
    pub request_id: Option<String>,
    /// Whether ZenRows' Extract refused the page and this is autoparse's answer.
    pub fell_back: bool,
    /// Whether the body has Extract's wrapper around its data.
    pub wraps_data: bool,
    /// ZenRows' account of what went wrong.
    pub api_error: Option<ApiError>,
}

#[derive(Debug)]
enum Source {
    ZenRows(redial_zenrows::Response<Streaming>),
    Direct(Response<Streaming>),
    Unread(Response<Streaming>, Reading),
    NotHtml,
    Ended,
}

impl Head {
    /// The body as text, in the character set that it declares.
    pub fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        decode(body, self.content_type.as_deref(), self.is_html())
    }

    fn is_html(&self) -> bool {
        let kind = self.content_type.as_deref().unwrap_or_default().to_ascii_lowercase();
        kind.starts_with("text/html") || kind.starts_with("application/xhtml")
    }

    fn of(response: &Response<Streaming>) -> Self {
        Self {
            status: response.status(),
            success: response.is_ok(),
            content_type: response.header("content-type").map(str::to_owned),
            report: response.report().clone(),
            final_url: None,
            credits: None,
            request_id: None,
            fell_back: false,
            wraps_data: false,
            api_error: None,
        }
    }
}

impl Page {
    pub(crate) async fn from_zenrows(mut response: redial_zenrows::Response<Streaming>) -> Self {
        let head = Head {
            api_error: response.peek_api_error().await,
            success: response.is_success(),
            final_url: response.final_url().map(|url| with_blanked_query(url, &response)),
            credits: response.credits(),
            request_id: response.request_id().map(str::to_owned),
            fell_back: response.fell_back_to_autoparse(),
            wraps_data: response.wraps_data(),
            ..Head::of(&response)
        };
        Self { head, body: Source::ZenRows(response) }
    }

    pub(crate) async fn from_site(
        mut response: Response<Streaming>,
        reading: Option<Reading>,
    ) -> Self {
        let redirected =
            response.report().attempts().iter().rev().skip(1).any(|it| it.wait.is_none());
        let final_url = redirected.then(|| with_blanked_query(response.url().as_str(), &response));
        let mut head = Head { final_url, ..Head::of(&response) };

        let wants_data = reading.as_ref().is_some_and(Reading::gives_data);
        let is_html = match &head.content_type {
            None if reading.is_some() => {
                decode(response.peek(64).await, None, false).trim_start().starts_with('<')
            }
            _ => head.is_html(),
        };
        let body = match reading.filter(|_| head.success || !wants_data) {
            Some(reading) if is_html => {
                head.content_type = Some(reading.content_type().to_owned());
                Source::Unread(response, reading)
            }
            Some(Reading::Css(_) | Reading::Outputs(_)) => Source::NotHtml,
            _ => Source::Direct(response),
        };
        Self { head, body }
    }

    /// The next piece of the body, or `None` at its end. A page that is converted comes in one.
    ///
    /// # Errors
    ///
    /// If the body is cut short, stalls or cannot be converted, or the call is cancelled.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        Ok(match &mut self.body {
            Source::ZenRows(response) => response.chunk().await?,
            Source::Direct(response) => response.chunk().await?,
            Source::Ended => None,
            whole => Some(std::mem::replace(whole, Source::Ended).bytes().await?),
        })
    }

    /// Whether the body, before any conversion, is longer than `bytes`. None of it is consumed.
    pub async fn is_longer_than(&mut self, bytes: usize) -> bool {
        let response: &mut Response<Streaming> = match &mut self.body {
            Source::ZenRows(response) => response,
            Source::Direct(response) | Source::Unread(response, _) => response,
            Source::NotHtml | Source::Ended => return false,
        };
        let stated = response.header("content-length").and_then(|it| it.parse::<usize>().ok());
        let is_short = stated.is_some_and(|length| length <= bytes)
            && response.header("transfer-encoding").is_none();
        !is_short && response.peek(bytes.saturating_add(1)).await.len() > bytes
    }

    /// The whole body.
    ///
    /// # Errors
    ///
    /// As [`chunk`](Self::chunk), and if it is larger than the client's body limit.
    pub async fn bytes(self) -> Result<Bytes, Error> {
        self.body.bytes().await
    }

    /// The data that an extracting job asked for.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes), and if the body is not JSON.
    pub async fn data(self) -> Result<Value, Error> {
        let data = match self.body {
            Source::ZenRows(response) => response.buffered().await?.data(),
            other => serde_json::from_slice(&other.bytes().await?),
        };
        let kind = self.head.content_type.unwrap_or_else(|| "the answer".into());
        data.map_err(|error| {
            Error::Content(format!("{kind} holds no data, since it is not JSON: {error}"))
        })
    }
}

/// A `?key=` may be an ordinary word, which is no secret where it turns up in a path.
fn with_blanked_query(url: &str, response: &Response<Streaming>) -> String {
    let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    redial::without_credentials(address) + &response.blank(query)
}

impl Source {
    async fn bytes(self) -> Result<Bytes, Error> {
        match self {
            Self::ZenRows(response) => Ok(response.buffered().await?.body().clone()),
            Self::Direct(response) => Ok(response.buffered().await?.body().clone()),
            Self::Unread(response, reading) => reading.apply(response.buffered().await?).await,
            Self::NotHtml => Err(Error::Content(
                "the answer is not HTML, so nothing can be picked from it".into(),
            )),
            Self::Ended => Ok(Bytes::new()),
        }
    }
}
