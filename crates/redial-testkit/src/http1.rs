//! HTTP/1.1 by hand, because a real server refuses to misbehave.

use std::io::{self, ErrorKind, Write};

use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::io::{AsyncWriteExt, BufReader};

use crate::reply::Action;
use crate::server::Script;
use crate::strict::{self, Framing};
use crate::{Hit, Reply};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ending {
    Close,
    Reset,
}

pub(crate) async fn serve(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    script: &Script,
) -> io::Result<Ending> {
    let mut socket = BufReader::new(socket);
    loop {
        let hit = read_request(&mut socket, script).await?;
        // No client here sends a request before it has the last one's answer.
        if !socket.buffer().is_empty() {
            return Err(script.fault("bytes follow the end of the body"));
        }
        let head_only = hit.method == "HEAD";
        let reply = script.reply_to(hit);
        if !reply.delay.is_zero() {
            tokio::select! {
                () = tokio::time::sleep(reply.delay) => {}
                _ = socket.fill_buf() => return Ok(Ending::Close),
            }
        }

        let bytes = match reply.action {
            Action::Close => return Ok(Ending::Close),
            Action::Reset => return Ok(Ending::Reset),
            Action::Raw => reply.body.to_vec(),
            _ if head_only => response(&reply, 0),
            Action::CutAfter(sent) | Action::StallAfter(sent) => response(&reply, sent),
            Action::Answer | Action::AnswerAndClose => response(&reply, reply.body.len()),
            Action::RefuseStream | Action::GoAway { .. } => panic!("this reply needs HTTP/2"),
        };
        socket.write_all(&bytes).await?;
        socket.flush().await?;
        if !matches!(reply.action, Action::Answer | Action::StallAfter(_)) {
            return Ok(Ending::Close);
        }
    }
}

fn response(reply: &Reply, body_bytes: usize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(256 + body_bytes);
    write!(bytes, "HTTP/1.1 {} \r\ncontent-length: {}\r\n", reply.status, reply.body.len())
        .unwrap();
    for (name, value) in &reply.headers {
        bytes.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
    }
    bytes.extend(b"\r\n");
    bytes.extend(&reply.body[..body_bytes]);
    bytes
}

async fn read_request(
    socket: &mut (impl AsyncBufRead + Unpin),
    script: &Script,
) -> io::Result<Hit> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read_line(socket).await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request
        .parse(&head)
        .map_err(|error| script.fault(format!("the head cannot be parsed: {error}")))?;

    let line = |header: &httparse::Header| {
        (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    };
    let mut hit = Hit {
        method: request.method.unwrap_or_default().to_owned(),
        target: request.path.unwrap_or_default().to_owned(),
        headers: request.headers.iter().map(line).collect(),
        ..Hit::blank()
    };
    match strict::http1(&hit).map_err(|fault| script.fault(fault))? {
        Framing::Chunks => hit.body = read_chunks(socket, script).await?,
        Framing::Length(length) => {
            hit.body = vec![0; length];
            socket.read_exact(&mut hit.body).await?;
        }
    }
    Ok(hit)
}

async fn read_chunks(
    socket: &mut (impl AsyncBufRead + Unpin),
    script: &Script,
) -> io::Result<Vec<u8>> {
    let mut body = Vec::new();
    loop {
        let Ok(httparse::Status::Complete((_, size))) =
            httparse::parse_chunk_size(&read_line(socket).await?)
        else {
            return Err(script.fault("a chunk has no size"));
        };
        socket.take(size).read_to_end(&mut body).await?;
        if size == 0 {
            while read_line(socket).await? != b"\r\n" {}
            return Ok(body);
        }
        if read_line(socket).await? != b"\r\n" {
            return Err(script.fault("a chunk is longer than its size"));
        }
    }
}

async fn read_line(socket: &mut (impl AsyncBufRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    socket.read_until(b'\n', &mut line).await?;
    if line.ends_with(b"\n") { Ok(line) } else { Err(ErrorKind::UnexpectedEof.into()) }
}
