//! What a careful server refuses, by RFC 9112 and RFC 9113.

use url::Url;

use crate::Hit;

/// They describe one HTTP/1 connection, and make an HTTP/2 request malformed.
const HTTP1_ONLY: [&str; 5] =
    ["connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade"];

/// How the end of an HTTP/1 body is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    Length(usize),
    Chunks,
}

/// Checks the head of an HTTP/1 request.
pub(crate) fn http1(hit: &Hit) -> Result<Framing, String> {
    let [host] = hit.all("host")[..] else {
        return Err(format!("Host must come once, and is {:?}", hit.all("host")));
    };
    let named = origin(host)?;
    if let Some(whole) = hit.target.strip_prefix("http://")
        && origin(whole.split('/').next().unwrap_or_default())? != named
    {
        return Err(format!("Host is {host}, and the target names another"));
    }
    match (&hit.all("transfer-encoding")[..], length(hit)?) {
        ([], length) => Ok(Framing::Length(length.unwrap_or(0))),
        (_, Some(_)) => Err("Content-Length stands beside Transfer-Encoding".into()),
        ([coding], None) if coding.eq_ignore_ascii_case("chunked") => Ok(Framing::Chunks),
        (codings, None) => Err(format!("Transfer-Encoding is {codings:?}")),
    }
}

/// Checks a whole HTTP/2 request.
pub(crate) fn http2(hit: &Hit) -> Result<(), String> {
    if let Some(name) = HTTP1_ONLY.iter().find(|name| hit.header(name).is_some()) {
        return Err(format!("{name} is a header of HTTP/1"));
    }
    if hit.all("te").iter().any(|value| *value != "trailers") {
        return Err("TE may only be trailers".into());
    }
    // The RFC allows a Host that agrees with :authority, but nginx does not.
    match [hit.all(":authority"), hit.all("host")].concat()[..] {
        [host] => origin(host)?,
        ref hosts => return Err(format!("the host must come once, and is {hosts:?}")),
    };
    match length(hit)? {
        Some(stated) if stated != hit.body.len() => {
            Err(format!("Content-Length is {stated}, and the body has {} bytes", hit.body.len()))
        }
        _ => Ok(()),
    }
}

fn length(hit: &Hit) -> Result<Option<usize>, String> {
    let is_number = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    match hit.all("content-length")[..] {
        [] => Ok(None),
        [text] if let (true, Ok(length)) = (is_number(text), text.parse()) => Ok(Some(length)),
        ref lengths => Err(format!("Content-Length must be one number, and is {lengths:?}")),
    }
}

fn origin(host: &str) -> Result<Url, String> {
    let is_plain = !host.contains(['/', '@', '?', '#', ',', ' ']);
    let url = Url::parse(&format!("http://{host}")).ok().filter(|_| is_plain);
    url.ok_or_else(|| format!("{host:?} is not a host"))
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::TcpStream;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::{Reply, Server};

    /// Why the test fails that sends this to a server, if it does.
    fn failure(headers_and_body: &str) -> Option<String> {
        let server = Server::start([Reply::ok("").then_close()]);
        let mut socket = TcpStream::connect(server.address()).unwrap();
        let request = format!("POST / HTTP/1.1|{headers_and_body}").replace('|', "\r\n");
        socket.write_all(request.as_bytes()).unwrap();
        let _ = socket.read_to_end(&mut Vec::new());
        let panic = catch_unwind(AssertUnwindSafe(|| drop(server))).err()?;
        Some(*panic.downcast().unwrap())
    }

    #[test]
    fn a_doubtful_http1_request_fails_the_test() {
        for (request, fault) in [
            ("host: a|content-length: 1|content-length: 1||x", "one number"),
            ("host: a|content-length: +1||x", "one number"),
            ("host: a|content-length: 1||xy", "bytes follow"),
            ("host: a|content-length: 1|transfer-encoding: chunked||1|x|0||", "beside"),
            ("host: a|transfer-encoding: chunked|transfer-encoding: chunked||0||", "chunked"),
            ("host: a|transfer-encoding: chunked||1|xy|0||", "longer than its size"),
            ("content-length: 0||", "Host must come once"),
            ("host: a|host: a||", "Host must come once"),
            ("host: a b||", "not a host"),
            ("host: a|no header||", "cannot be parsed"),
        ] {
            assert!(failure(request).is_some_and(|it| it.contains(fault)), "{request}");
        }
        assert_eq!(failure("host: a:1|transfer-encoding: chunked||1|x|0|trailer: 1||"), None);
    }

    #[test]
    fn a_doubtful_http2_request_is_found() {
        let check = |name: &str, value: &str| {
            let headers = vec![(":authority".into(), "a".into()), (name.into(), value.into())];
            http2(&Hit { headers, body: b"x".into(), ..Hit::blank() })
        };
        for (name, value) in [
            ("connection", "keep-alive"),
            ("transfer-encoding", "chunked"),
            ("te", "gzip"),
            ("host", "a"),
            ("content-length", "2"),
        ] {
            assert!(check(name, value).is_err(), "{name}");
        }
        assert_eq!(check("content-length", "1"), Ok(()));
    }
}
