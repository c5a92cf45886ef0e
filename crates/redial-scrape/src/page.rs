use std::borrow::Cow;

use http::header::LINK;
use http::{HeaderMap, HeaderValue, StatusCode};
use redial::{Bytes, Report, Response, Streaming, Url};
use redial_zenrows::ApiError;
use serde_json::Value;

use crate::html::{decode, decode_checked};
use crate::reading::Reading;
use crate::{Error, Original, link};

/// Enough of a body to see whether it starts with a tag.
const SNIFFED_BYTES: usize = 256;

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
    /// The same in US dollars.
    pub cost_usd: Option<f64>,
    /// The site's own headers, as ZenRows relays them.
    pub target_headers: HeaderMap,
    /// ZenRows' id of the request.
    pub request_id: Option<String>,
    /// Whether ZenRows' Extract refused the page and this is autoparse's answer.
    pub fell_back: bool,
    /// Whether the body has Extract's wrapper around its data.
    pub wraps_data: bool,
    /// ZenRows' account of what went wrong.
    pub api_error: Option<ApiError>,
    /// What was wrong with the bytes of a page that was converted, once it has been read.
    pub warning: Option<String>,
    is_relayed: bool,
}

#[derive(Debug)]
enum Source {
    ZenRows(redial_zenrows::Response<Streaming>),
    Direct(Response<Streaming>),
    /// With the address that its links are relative to.
    Unread(Response<Streaming>, Reading, Url),
    NotHtml,
    Ended,
}

impl Head {
    /// Whether the caller's copy is up to date, so that there is no body.
    pub fn is_unchanged(&self) -> bool {
        self.success && self.status == StatusCode::NOT_MODIFIED
    }

    /// The body as text, in the character set that it declares.
    pub fn decode<'a>(&self, body: &'a [u8]) -> Cow<'a, str> {
        decode(body, self.content_type.as_deref(), self.is_html())
    }

    /// Says why [`decode`](Self::decode) has to replace some of these bytes, if it does.
    pub fn warning_for(&self, body: &[u8]) -> Option<String> {
        decode_checked(body, self.content_type.as_deref(), self.is_html()).1
    }

    /// Whether a body that starts like this is HTML. ZenRows may label anything `text/plain`.
    pub(crate) fn holds_html(&self, body: &[u8]) -> bool {
        match self.content_type.as_deref() {
            Some(label) if !(self.is_relayed && label.starts_with("text/plain")) => self.is_html(),
            _ => decode(&body[..body.len().min(SNIFFED_BYTES)], None, false)
                .trim_start()
                .starts_with('<'),
        }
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
            cost_usd: None,
            target_headers: HeaderMap::new(),
            request_id: None,
            fell_back: false,
            wraps_data: false,
            api_error: None,
            warning: None,
            is_relayed: false,
        }
    }
}

impl Page {
    pub(crate) async fn from_zenrows(
        mut response: redial_zenrows::Response<Streaming>,
        reading: Option<(Reading, Url)>,
    ) -> Self {
        let mut head = Head {
            is_relayed: true,
            api_error: response.peek_api_error().await,
            success: response.is_success(),
            final_url: response.final_url().map(|url| with_blanked_query(url, &response)),
            credits: response.credits(),
            cost_usd: response.cost_usd(),
            target_headers: response.target_headers(),
            request_id: response.request_id().map(str::to_owned),
            fell_back: response.fell_back_to_autoparse(),
            wraps_data: response.wraps_data(),
            ..Head::of(&response)
        };
        let body = match reading.filter(|_| head.success) {
            Some((reading, url)) if head.holds_html(response.peek(SNIFFED_BYTES).await) => {
                head.content_type = Some(reading.content_type().to_owned());
                let url = response.final_url().and_then(|it| Url::parse(it).ok()).unwrap_or(url);
                Source::Unread(response.into_inner(), reading, url)
            }
            _ => Source::ZenRows(response),
        };
        Self { head, body }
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
            None if reading.is_some() => head.holds_html(response.peek(SNIFFED_BYTES).await),
            _ => head.is_html(),
        };
        let body = match reading.filter(|_| (head.success || !wants_data) && !head.is_unchanged()) {
            Some(reading) if is_html => {
                head.content_type = Some(reading.content_type().to_owned());
                let url = response.url().clone();
                Source::Unread(response, reading, url)
            }
            Some(Reading::Css(_) | Reading::Outputs(_)) => Source::NotHtml,
            _ => Source::Direct(response),
        };
        Self { head, body }
    }

    /// The response's headers, with the request's credentials blanked, until the body has been read.
    pub fn headers(&self) -> impl Iterator<Item = (&str, String)> {
        self.body.response().into_iter().flat_map(|response| {
            let text =
                |value: &HeaderValue| response.blank(&String::from_utf8_lossy(value.as_bytes()));
            response.headers().iter().map(move |(name, value)| (name.as_str(), text(value)))
        })
    }

    /// The page that its `Link` header names as the next, until the body has been read.
    pub fn next_url(&self) -> Option<Url> {
        let response = self.body.response()?;
        let mut links = response.headers().get_all(LINK).into_iter();
        let is_this_page =
            |anchor: &str| response.url().join(anchor).is_ok_and(|it| it == *response.url());
        let next = links
            .find_map(|it| link::next_in(str::from_utf8(it.as_bytes()).ok()?, is_this_page))?;
        response.url().join(next).ok()
    }

    /// The response, if its body is passed on as it comes from the site.
    pub fn as_download(&self) -> Option<&Response<Streaming>> {
        if let Source::Direct(response) = &self.body { Some(response) } else { None }
    }

    /// The body before any conversion, if it has no more than `bytes`. None of it is consumed.
    pub async fn peek_if_within(&mut self, bytes: usize) -> Option<&[u8]> {
        let (Source::Direct(response) | Source::Unread(response, ..)) = &mut self.body else {
            return None;
        };
        Some(response.peek(bytes.saturating_add(1)).await).filter(|body| body.len() <= bytes)
    }

    /// The next chunk of the body, or `None` at its end. A converted page comes as one chunk. At
    /// the end, the head's report also lists the attempts that resumed an interrupted download.
    ///
    /// # Errors
    ///
    /// If the body is cut short, stalls or cannot be converted, or the call is cancelled.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        Ok(match &mut self.body {
            Source::ZenRows(response) => response.chunk().await?,
            Source::Direct(response) => {
                let chunk = response.chunk().await?;
                if chunk.is_none() {
                    self.head.report.clone_from(response.report());
                }
                chunk
            }
            Source::Ended => None,
            // Boxed, since it would make this future several times as large.
            _ => Some(Box::pin(self.read_bytes()).await?),
        })
    }

    /// Whether the body, before any conversion, is longer than `bytes`. None of it is consumed.
    pub async fn is_longer_than(&mut self, bytes: usize) -> bool {
        let response: &mut Response<Streaming> = match &mut self.body {
            Source::ZenRows(response) => response,
            Source::Direct(response) | Source::Unread(response, ..) => response,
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
    pub async fn bytes(mut self) -> Result<Bytes, Error> {
        self.read_bytes().await
    }

    /// Like [`bytes`](Self::bytes), for a caller that wants the head's report afterwards.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn read_bytes(&mut self) -> Result<Bytes, Error> {
        let (response, reading) = match std::mem::replace(&mut self.body, Source::Ended) {
            Source::ZenRows(response) => return Ok(response.buffered().await?.body().clone()),
            Source::Direct(response) => (response.buffered().await?, None),
            Source::Unread(response, reading, url) => {
                (response.buffered().await?, Some((reading, url)))
            }
            Source::NotHtml => {
                return Err(Error::Content(
                    "the answer is not HTML, so nothing can be picked from it".into(),
                ));
            }
            Source::Ended => return Ok(Bytes::new()),
        };
        self.head.report.clone_from(response.report());
        let body = response.body().clone();
        let Some((reading, url)) = reading else { return Ok(body) };
        let content_type = response.header("content-type").map(str::to_owned);
        let text = reading.apply(Original { body, content_type, url, is_html: true }).await?;
        self.head.warning = text.warning;
        Ok(text.text.into())
    }

    /// The data that an extracting job asked for.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes), and if the body is not JSON.
    pub async fn data(mut self) -> Result<Value, Error> {
        self.read_data().await
    }

    /// Like [`data`](Self::data), for a caller that wants the head's report afterwards.
    ///
    /// # Errors
    ///
    /// The same.
    pub async fn read_data(&mut self) -> Result<Value, Error> {
        let data = match std::mem::replace(&mut self.body, Source::Ended) {
            Source::ZenRows(response) => response.buffered().await?.data(),
            other => {
                self.body = other;
                serde_json::from_slice(&self.read_bytes().await?)
            }
        };
        let kind = self.head.content_type.as_deref().unwrap_or("the answer");
        data.map_err(|error| {
            Error::Content(format!("{kind} holds no data, since it is not JSON: {error}"))
        })
    }
}

/// Redacts the password and the query only. The value of `?key=` may be an ordinary word, which
/// must stay intact in the path.
fn with_blanked_query(url: &str, response: &Response<Streaming>) -> String {
    let (address, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    redial::without_password(address) + &response.blank(query)
}

impl Source {
    fn response(&self) -> Option<&Response<Streaming>> {
        match self {
            Self::ZenRows(response) => Some(response),
            Self::Direct(response) | Self::Unread(response, ..) => Some(response),
            Self::NotHtml | Self::Ended => None,
        }
    }
}
