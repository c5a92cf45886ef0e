//! Puts a call's events into the JSON-RPC frame that rmcp made for its revision of the protocol.
//!
//! Both transports run a call through `Tool::run`. Over stdio, rmcp's handler awaits it. Here the
//! handler returns an empty result at once, and the real one is put in its place, because:
//!
//! - rmcp knows each revision's rules for request headers and reply frames, so it must see the
//!   call; a second copy of those rules would drift;
//! - without sessions it builds a service for each request, and a call that waited inside would
//!   hold that service's 50 KB of channels, nearly doubling the call's memory;
//! - it would serialise the reply itself, so the limits on calls and memory could not count those
//!   bytes while they wait for the client.

use serde_json::{Value, json};

use crate::tools::Event;

pub(super) struct Framing {
    /// A reply with an empty result.
    reply: Value,
    progress_token: Value,
}

pub(super) enum Message {
    Progress(Vec<u8>),
    Reply(Vec<u8>),
}

impl Framing {
    /// `None` if rmcp has refused the request.
    pub(super) fn of(reply: &[u8], request: &Value) -> Option<Self> {
        let reply =
            serde_json::from_slice::<Value>(reply).ok().filter(|it| it["result"].is_object())?;
        Some(Self { reply, progress_token: request["params"]["_meta"]["progressToken"].clone() })
    }

    pub(super) fn message(&self, event: Event) -> Option<Message> {
        let bytes = |message: &Value| {
            // Room for the page and its escapes, so that it is not copied as it grows.
            let page = message["result"]["content"][0]["text"].as_str().map_or(0, str::len);
            Some(redial_serve::json(message, page + page / 8 + 512))
        };
        match event {
            Event::Progress(..) if self.progress_token.is_null() => None,
            Event::Progress(number, line) => {
                let params = json!({ "progressToken": self.progress_token, "progress": number, "message": line });
                bytes(&json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": params })).map(Message::Progress)
            }
            Event::Done(Err(error)) => {
                bytes(&json!({ "jsonrpc": "2.0", "id": self.reply["id"], "error": error }))
                    .map(Message::Reply)
            }
            Event::Done(Ok(result)) => {
                let mut reply = self.reply.clone();
                let own = &mut reply["result"];
                (own["content"], own["isError"]) = (json!(result.content), result.is_error.into());
                for (name, value) in result.meta.iter().flat_map(|meta| meta.iter()) {
                    own["_meta"][name] = value.clone();
                }
                bytes(&reply).map(Message::Reply)
            }
        }
    }
}

impl Message {
    pub(super) fn as_event(&self) -> Vec<u8> {
        let (Self::Progress(json) | Self::Reply(json)) = self;
        [b"data: ", &json[..], b"\n\n"].concat()
    }
}
