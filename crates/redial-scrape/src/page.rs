use http::StatusCode;
use redial::{Bytes, Report, Response, Streaming};
use redial_zenrows::ApiError;
use serde_json::Value;

use crate::Error;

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
    /// ZenRows' account of what went wrong.
    pub api_error: Option<ApiError>,
}

#[derive(Debug)]
enum Source {
    ZenRows(redial_zenrows::Response<Streaming>),
    Direct(Response<Streaming>),
}

impl Head {
    fn of(response: &Response<Streaming>) -> Self {
        Self {
            status: response.status(),
            success: response.status().is_success(),
            content_type: response.header("content-type").map(str::to_owned),
            report: response.report().clone(),
            final_url: None,
            credits: None,
            request_id: None,
            fell_back: false,
            api_error: None,
        }
    }
}

impl Page {
    pub(crate) async fn from_zenrows(mut response: redial_zenrows::Response<Streaming>) -> Self {
        let head = Head {
            api_error: response.peek_api_error().await,
            success: response.is_success(),
            final_url: response.final_url().map(str::to_owned),
            credits: response.credits(),
            request_id: response.request_id().map(str::to_owned),
            fell_back: response.fell_back_to_autoparse(),
            ..Head::of(&response)
        };
        Self { head, body: Source::ZenRows(response) }
    }

    pub(crate) fn from_site(response: Response<Streaming>) -> Self {
        let [earlier @ .., _] = response.report().attempts() else {
            unreachable!("it was answered")
        };
        let redirected = earlier.iter().any(|attempt| attempt.wait.is_none());
        let final_url = redirected.then(|| response.url().to_string());
        Self { head: Head { final_url, ..Head::of(&response) }, body: Source::Direct(response) }
    }

    /// The next piece of the body, or `None` at its end.
    ///
    /// # Errors
    ///
    /// If the body is cut short or stalls, or the call is cancelled.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        Ok(match &mut self.body {
            Source::ZenRows(response) => response.chunk().await?,
            Source::Direct(response) => response.chunk().await?,
        })
    }

    /// The whole body.
    ///
    /// # Errors
    ///
    /// As [`chunk`](Self::chunk), and if it is larger than the client's body limit.
    pub async fn bytes(self) -> Result<Bytes, Error> {
        let response = match self.body {
            Source::ZenRows(response) => response.into_inner(),
            Source::Direct(response) => response,
        };
        Ok(response.buffered().await?.body().clone())
    }

    /// The data that an extracting job asked for.
    ///
    /// # Errors
    ///
    /// As [`bytes`](Self::bytes), and if the body is not JSON.
    pub async fn data(self) -> Result<Value, Error> {
        let data = match self.body {
            Source::ZenRows(response) => response.buffered().await?.data(),
            Source::Direct(response) => serde_json::from_slice(response.buffered().await?.body()),
        };
        data.map_err(|error| Error::Content(format!("the answer is not JSON: {error}")))
    }
}
