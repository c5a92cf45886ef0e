//! The MCP server over real pipes and sockets: a transport in memory would hide a lost cancel.

mod hosted;
mod jobs;
mod read;
mod stdio;
mod tools;

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command};

use redial_testkit::Server;
use serde_json::{Value, json};

use crate::{Run, with_key};

fn request(id: u64, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn initialize() -> Value {
    let client = json!({ "name": "test", "version": "1" });
    request(
        0,
        "initialize",
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
    )
}

fn scrape(id: u64) -> Value {
    request(
        id,
        "tools/call",
        json!({ "name": "scrape", "arguments": { "url": "http://site.test/" } }),
    )
}

fn cancel(id: u64) -> Value {
    json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } })
}

fn server(api: &Server, retries: &str) -> Command {
    let mut command = with_key(api, &["mcp", "--retry-max-wait", "1ms"]);
    command.env("ZENROWS_FETCH_RETRIES", retries);
    command
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

/// What the server answers to `tools/list` and `prompts/list`.
pub(crate) fn listings() -> Value {
    let mut session = Session::start(server(&Server::start([]), "0"));
    let listings = ["tools/list", "prompts/list"]
        .map(|list| session.ask(request(1, list, json!({})))["result"].take());
    session.end();
    json!(listings)
}

struct Session {
    child: Child,
    stdout: BufReader<ChildStdout>,
}

impl Session {
    fn start(command: Command) -> Self {
        Self::start_with(command, initialize())
    }

    fn start_with(mut command: Command, opening: Value) -> Self {
        let mut child = command.spawn().unwrap();
        let mut session = Self { stdout: BufReader::new(child.stdout.take().unwrap()), child };
        session.ask(opening);
        session.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        session
    }

    fn send(&mut self, message: impl std::fmt::Display) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn receive(&mut self) -> Value {
        serde_json::from_str(&(&mut self.stdout).lines().next().unwrap().unwrap()).unwrap()
    }

    fn ask(&mut self, message: impl std::fmt::Display) -> Value {
        self.send(message);
        self.receive()
    }

    fn call(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments.as_object_mut().unwrap().entry("url").or_insert("http://site.test/".into());
        self.call_with_only(tool, arguments)
    }

    fn call_with_only(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask(request(9, "tools/call", json!({ "name": tool, "arguments": arguments })))["result"].take()
    }

    /// Closes stdin and waits for the exit.
    fn end(self) -> Run {
        Run::of(self.child)
    }
}
