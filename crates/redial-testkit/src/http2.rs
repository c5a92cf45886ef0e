//! Just enough HTTP/2 framing (RFC 9113) to answer, refuse a stream or go away.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::reply::Action;
use crate::server::Script;
use crate::{Hit, Reply, strict};

const PREFACE_BYTES: usize = 24;

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const RST_STREAM: u8 = 3;
const SETTINGS: u8 = 4;
const GOAWAY: u8 = 7;

const ACK: u8 = 1;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

const NO_ERROR: u32 = 0;
const REFUSED_STREAM: u32 = 7;

pub(crate) async fn serve(
    mut socket: impl AsyncRead + AsyncWrite + Unpin,
    script: &Script,
) -> io::Result<()> {
    socket.read_exact(&mut [0; PREFACE_BYTES]).await?;
    socket.write_all(&frame(SETTINGS, 0, 0, &[])).await?;

    let (mut hit, mut decoder) = (Hit::blank(), loona_hpack::Decoder::new());
    loop {
        socket.flush().await?;
        let [length @ .., kind] = socket.read_u32().await?.to_be_bytes();
        let (flags, stream) = (socket.read_u8().await?, socket.read_u32().await?);
        let mut payload = vec![0; length.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte))];
        socket.read_exact(&mut payload).await?;

        match kind {
            SETTINGS if flags & ACK == 0 => socket.write_all(&frame(SETTINGS, ACK, 0, &[])).await?,
            HEADERS => hit = head(decoder.decode(&payload).map_err(|it| script.fault(it))?),
            DATA => hit.body.extend(payload),
            _ => {}
        }
        if !matches!(kind, HEADERS | DATA) || flags & END_STREAM == 0 {
            continue;
        }

        strict::http2(&hit).map_err(|fault| script.fault(fault))?;
        let reply = script.reply_to(std::mem::replace(&mut hit, Hit::blank()));
        tokio::time::sleep(reply.delay).await;
        let bytes = match reply.action {
            Action::Answer => response(stream, &reply),
            Action::RefuseStream => frame(RST_STREAM, 0, stream, &REFUSED_STREAM.to_be_bytes()),
            Action::GoAway { below_stream } => {
                let last = if below_stream { stream.saturating_sub(2) } else { stream };
                let payload = [last.to_be_bytes(), NO_ERROR.to_be_bytes()].concat();
                socket.write_all(&frame(GOAWAY, 0, 0, &payload)).await?;
                socket.shutdown().await?;
                // Closing with bytes unread would send an RST, which can overtake the GOAWAY.
                return socket.read_to_end(&mut Vec::new()).await.map(drop);
            }
            other => panic!("{other:?} needs HTTP/1.1"),
        };
        socket.write_all(&bytes).await?;
    }
}

fn head(fields: Vec<(Vec<u8>, Vec<u8>)>) -> Hit {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let headers = fields.iter().map(|(name, value)| (text(name), text(value))).collect();
    let hit = Hit { headers, ..Hit::blank() };
    let [method, target] = [":method", ":path"].map(|it| hit.header(it).unwrap_or_default().into());
    Hit { method, target, ..hit }
}

/// Headers go as HPACK literals, which need no table. Each string must be under 127 bytes.
fn response(stream: u32, reply: &Reply) -> Vec<u8> {
    let status = (":status".to_owned(), reply.status.to_string().into_bytes());
    let mut block = Vec::new();
    for (name, value) in [&status].into_iter().chain(&reply.headers) {
        let length = |text: &[u8]| [u8::try_from(text.len()).unwrap()];
        block.extend(
            [&[0], &length(name.as_bytes()), name.as_bytes(), &length(value), value].concat(),
        );
    }
    [frame(HEADERS, END_HEADERS, stream, &block), frame(DATA, END_STREAM, stream, &reply.body)]
        .concat()
}

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = u32::try_from(payload.len()).unwrap().to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}
