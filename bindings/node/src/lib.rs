//! The addon behind `createFetch`. Its types are described in `lib/native.d.ts`.

use std::sync::Arc;
use std::time::Duration;

use napi::bindgen_prelude::{Either3, Function, Null, Uint8Array, Uint8ArraySlice};
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi::{Env, Error, Result};
use napi_derive::napi;
use redial_binding::{Bytes, Event, Headers, InvalidInput, Outgoing, Reply, Timeouts, latin1};

/// Node's own `fetch` waits this long for a silent server.
const SILENCE: Duration = Duration::from_secs(300);

#[napi]
pub struct Engine(redial_binding::Engine);

#[napi]
pub struct Call(redial_binding::Call);

#[napi]
pub struct Inbox(Arc<redial_binding::Inbox>);

#[napi(object, object_to_js = false)]
pub struct Request {
    pub method: String,
    pub url: String,
    /// Alternating names and values, separated by line breaks. Each character stands for one byte.
    pub headers: String,
    pub body: Option<Uint8Array>,
    pub has_more: bool,
    pub follows_redirects: bool,
    /// Whether the host's own `fetch` sends it.
    pub is_wrapped: bool,
}

#[napi]
impl Engine {
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String) -> Result<Self> {
        redial_binding::Engine::new(&options).map(Self).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn start(&self, request: Request, inbox: &Inbox, number: i64) -> Result<Call> {
        let request = Outgoing {
            headers: headers_in(&request.headers),
            method: request.method,
            url: request.url,
            target: None,
            body: request.body.map(|body| Bytes::copy_from_slice(&body)),
            has_more: request.has_more,
            follows_redirects: request.follows_redirects,
            decompresses: true,
            timeouts: if request.is_wrapped {
                Timeouts::OfClient
            } else {
                Timeouts::Default(SILENCE)
            },
        };
        self.0.start(request, Some((inbox.0.clone(), number))).map(Call).map_err(thrown)
    }
}

#[napi]
impl Call {
    #[napi(catch_unwind)]
    pub fn poll<'env>(
        &self,
        env: &'env Env,
    ) -> Result<Either3<String, Uint8ArraySlice<'env>, Null>> {
        Ok(match self.0.poll() {
            Some(Event::Message(json)) => Either3::A(json),
            Some(Event::Data(data)) => Either3::B(Uint8ArraySlice::copy_from(env, &data)?),
            None => Either3::C(Null),
        })
    }

    #[napi(catch_unwind)]
    pub fn write(&self, piece: &[u8]) {
        self.0.reply(Reply::Piece(Bytes::copy_from_slice(piece)));
    }

    #[napi(catch_unwind)]
    pub fn answered(&self, status: u16, headers: String) {
        self.0.reply(Reply::Answered(status, headers_in(&headers)));
    }

    #[napi(catch_unwind)]
    pub fn failed(&self, cause: String, message: String) {
        self.0.reply(Reply::Failed(cause, message));
    }

    #[napi(catch_unwind)]
    pub fn cut(&self, message: String) {
        self.0.reply(Reply::Cut(message));
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self) {
        self.0.cancel();
    }
}

#[napi]
impl Inbox {
    /// `wake` is held weakly, so that it does not keep an idle process alive.
    #[napi(constructor, catch_unwind)]
    pub fn new(wake: Function<'_, (), ()>) -> Result<Self> {
        let wake = wake.build_threadsafe_function().weak::<true>().build()?;
        Ok(Self(redial_binding::Inbox::new(move || _ = wake.call((), NonBlocking)).into()))
    }

    #[napi(catch_unwind)]
    pub fn post(&self, number: i64) {
        self.0.post(number);
    }

    #[napi(catch_unwind)]
    pub fn take(&self) -> Vec<i64> {
        self.0.take()
    }
}

#[napi(catch_unwind)]
pub fn flush_fleets() {
    redial_binding::flush_fleets();
}

#[napi(catch_unwind)]
pub fn stats() -> String {
    redial_binding::stats()
}

fn headers_in(text: &str) -> Headers {
    let (mut headers, bytes) = (Headers::default(), latin1(text));
    let mut lines = bytes.split(|byte| *byte == b'\n');
    while let Some((name, value)) = lines.next().zip(lines.next()) {
        headers.add(name, value);
    }
    headers
}

fn thrown(error: InvalidInput) -> Error {
    Error::from_reason(error.to_string())
}
