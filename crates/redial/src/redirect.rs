//! Where a redirect leads, and what may go there.

use http::{HeaderMap, Method, StatusCode, header};
use url::Url;

use crate::exchange::Message;
use crate::failure::Failure;
use crate::input::{is_http, without_secrets};
use crate::{Cause, Fate};

pub(crate) const MAX_REDIRECTS: usize = 10;

/// The only headers that follow a redirect to another origin. Any other may be a credential.
const HARMLESS_HEADERS: [header::HeaderName; 8] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CONTENT_ENCODING,
    header::CONTENT_TYPE,
    header::IF_RANGE,
    header::RANGE,
    header::USER_AGENT,
];

/// What a call does with a redirect.
///
/// A retry goes to the address that failed, never back to one that has answered. Only headers that
/// describe the content go to another origin, so credentials stay with their host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Redirects {
    /// Follows up to ten, as a browser does: a 303, or a 301 or 302 to a `POST`, leads to a `GET`.
    #[default]
    Follow,
    /// Follows up to ten with the same method and body: for a `POST` that only reads.
    KeepMethod,
    /// Returns the redirect as the response.
    Never,
}

impl Redirects {
    /// How much work the server did for the request `from`, which `status` redirects to `to`.
    pub(crate) fn work_done(self, status: StatusCode, from: &Message, to: &Message) -> Fate {
        let page = |url: &Url| {
            (url.path().trim_end_matches('/').to_owned(), url.query().map(str::to_owned))
        };
        match status {
            _ if from.method != to.method => Fate::Served,
            _ if self == Self::KeepMethod => Fate::NotSent,
            StatusCode::SEE_OTHER => Fate::Served,
            // A 302 may mean "moved" or "see the result". Only a result has another path or query.
            StatusCode::FOUND if page(&from.url) != page(&to.url) => Fate::MaybeServed,
            _ => Fate::NotSent,
        }
    }

    /// The request that `message` becomes, or `None` if this response is the call's answer.
    pub(crate) fn next(
        self,
        message: &Message,
        status: StatusCode,
        headers: &HeaderMap,
    ) -> Result<Option<Box<Message>>, Failure> {
        let follows = self != Self::Never && matches!(status.as_u16(), 301..=303 | 307 | 308);
        let Some(location) = headers.get(header::LOCATION).filter(|_| follows) else {
            return Ok(None);
        };
        let location = String::from_utf8_lossy(location.as_bytes());
        let Some(mut url) = message.url.join(&location).ok().filter(is_http) else {
            let why = format!("{:?} is not an http or https URL", without_secrets(&location));
            return Err(Failure::new(Cause::BadRedirect, why));
        };
        // Only the caller chooses credentials. Neither call can fail on an http URL.
        let _ = (url.set_username(""), url.set_password(None));

        let becomes_get = self == Self::Follow
            && match status.as_u16() {
                301 | 302 => message.method == Method::POST,
                303 => message.method != Method::HEAD,
                _ => false,
            };
        let same_origin = url.origin() == message.url.origin();
        let kept = message.headers.iter().filter(|(name, _)| {
            (same_origin || HARMLESS_HEADERS.contains(name))
                && !(becomes_get && name.as_str().starts_with("content-"))
        });
        Ok(Some(Box::new(Message {
            method: if becomes_get { Method::GET } else { message.method.clone() },
            url,
            headers: kept.map(|(name, value)| (name.clone(), value.clone())).collect(),
            body: message.body.clone().filter(|_| !becomes_get),
            verbatim: None,
        })))
    }
}
