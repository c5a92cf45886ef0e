//! A `redial` that listens, and plain HTTP/1.1 to talk to it with.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, ChildStderr, Command};
use std::time::Duration;

pub(crate) struct Served {
    pub(crate) child: Child,
    pub(crate) address: String,
    stderr: BufReader<ChildStderr>,
}

#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Served {
    pub(crate) fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        let mut served = Self { child, address: String::new(), stderr };
        served.address = served.next_address();
        served
    }

    pub(crate) fn next_line(&mut self) -> String {
        self.stderr.by_ref().lines().next().unwrap().unwrap()
    }

    /// The address in its next line on stderr.
    pub(crate) fn next_address(&mut self) -> String {
        let line = self.next_line();
        line.split("http://").nth(1).expect(&line).split(['/', '"']).next().unwrap().to_owned()
    }

    /// `line` is the method and the target.
    pub(crate) fn send(&self, line: &str, headers: &[&str], body: &str) -> TcpStream {
        send(&self.address, line, headers, body)
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub(crate) fn send(address: &str, line: &str, headers: &[&str], body: &str) -> TcpStream {
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
    let defaults = [
        format!("host: {address}"),
        format!("content-length: {}", body.len()),
        "connection: close".into(),
    ];
    let is_given = |default: &&String| {
        headers.iter().any(|it| it.split(':').next() == default.split(':').next())
    };
    let all = defaults
        .iter()
        .filter(|it| !is_given(it))
        .map(String::as_str)
        .chain(headers.iter().copied());
    let head: String = all.flat_map(|header| [header, "\r\n"]).collect();
    socket.write_all(format!("{line} HTTP/1.1\r\n{head}\r\n{body}").as_bytes()).unwrap();
    socket
}

pub(crate) fn answer(mut socket: TcpStream) -> Answer {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    let text = String::from_utf8_lossy(&bytes);
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    Answer { status: head[9..12].parse().unwrap(), head: head.into(), body: body.into() }
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub(crate) fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).expect(&self.body)
    }
}
