//! A request as a host has it, and as the engine takes it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use redial::http::header::HOST;
use redial::http::{HeaderMap, Method};
use redial::{Body, Bytes, Client, InvalidInput, Policy, Redirects, Request, Url};

use crate::call::Host;
use crate::event::Message;
use crate::wrapped::HostClient;
use crate::{Headers, Reply};

/// A request, as a host has it.
#[derive(Debug)]
pub struct Outgoing {
    /// The method.
    pub method: String,
    /// The URL.
    pub url: String,
    /// Its path and query as the host has spelt them, if the host sets all headers too.
    pub target: Option<String>,
    /// The headers.
    pub headers: Headers,
    /// The body, or its start.
    pub body: Option<Bytes>,
    /// Whether the rest of the body is to be asked for. Such a request is sent only once.
    pub has_more: bool,
    /// Whether redirects are followed here, and not by the host.
    pub follows_redirects: bool,
    /// Whether a compressed response is asked for and decoded here, and not by the host.
    pub decompresses: bool,
    /// The host's limits on each attempt.
    pub timeouts: Timeouts,
}

/// The time limits of a host's HTTP library.
#[derive(Clone, Copy, Debug)]
pub enum Timeouts {
    /// Its caller has given these, which replace the policy's.
    Given {
        /// For connecting.
        connect: Duration,
        /// For each wait for the server.
        read: Duration,
        /// For each wait for it to take more of the body.
        write: Duration,
    },
    /// The library's default read timeout. It applies unless the policy has non-standard timeouts.
    Default(Duration),
    /// The host's own client sends, and keeps its own limits.
    OfClient,
}

/// A request's method, URL and headers, parsed.
pub(crate) struct Parsed {
    pub(crate) method: Method,
    pub(crate) url: Url,
    pub(crate) headers: HeaderMap,
}

impl Outgoing {
    pub(crate) fn is_wrapped(&self) -> bool {
        matches!(self.timeouts, Timeouts::OfClient)
    }

    /// Parses the request, and moves the headers out of it.
    pub(crate) fn parse(&mut self) -> Result<Parsed, InvalidInput> {
        let url = redial::parse_url(&self.url)?;
        let method = Method::from_bytes(self.method.as_bytes())
            .map_err(|_| InvalidInput::new(format!("{:?} is not a method", self.method)))?;
        let Headers { valid: mut headers, problem } = std::mem::take(&mut self.headers);
        if self.is_wrapped() {
            headers.remove(HOST);
        } else if let Some(problem) = problem {
            return Err(problem);
        }
        Ok(Parsed { method, url, headers })
    }

    pub(crate) fn request(&self, parsed: &Parsed, client: &Client, host: &Host) -> Request {
        let policy = client.policy_for(&parsed.url);
        let mut request =
            client.request(parsed.method.clone(), &parsed.url).compression(self.decompresses);
        if let Some(target) = &self.target {
            request = request.verbatim(target);
        }
        request = match self.timeouts {
            Timeouts::Given { connect, read, write } => {
                request.connect_timeout(connect).read_timeout(read).write_timeout(write)
            }
            Timeouts::Default(read) if policy.timeouts() == Policy::standard().timeouts() => {
                request.read_timeout(read)
            }
            Timeouts::Default(_) => request,
            Timeouts::OfClient => {
                let whole = policy.timeouts().whole;
                request.sent_by(Arc::new(HostClient::new(
                    host.clone(),
                    whole,
                    self.follows_redirects,
                )))
            }
        };
        if let Some(start) = self.body.clone() {
            request = request.body(if self.has_more {
                upload(start, host.clone())
            } else {
                start.into()
            });
        }
        let redirects = if self.follows_redirects { Redirects::Follow } else { Redirects::Never };
        request.headers(parsed.headers.clone()).redirects(redirects)
    }
}

fn upload(start: Bytes, host: Host) -> Body {
    let rest = stream::try_unfold(host, async |host| {
        match host.cancel_token().run_until_cancelled(host.ask(Message::More)).await {
            Some(Reply::Piece(piece)) => Ok((!piece.is_empty()).then_some((piece, host))),
            _ => Err(io::Error::other("the upload was abandoned")),
        }
    });
    Body::stream(stream::iter([Ok(start)]).chain(rest))
}
