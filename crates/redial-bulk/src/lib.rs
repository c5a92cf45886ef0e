//! Makes a call for each row of a file, and never pays for one twice.
//!
//! A [`Job`] turns a row into a call and its record. A [`Run`] keeps enough calls under way for the
//! gate, reads past a busy site, and with a [`Folder`] writes down each request before it leaves.
//! After a kill at any moment, the same run sends only what is known not to have been served.
//!
//! ```
//! use std::ops::ControlFlow;
//!
//! use redial::Client;
//! use redial_bulk::{Call, Folder, Input, Job, Outcome, Run, Uncalled, Urls};
//! use serde_json::{Value, json};
//!
//! struct Statuses(Client);
//!
//! impl Job for Statuses {
//!     type Item = String;
//!     type Record = Value;
//!
//!     fn client(&self) -> &Client {
//!         &self.0
//!     }
//!
//!     fn key<'a>(&self, url: &'a String) -> &'a str {
//!         url
//!     }
//!
//!     async fn call(&self, url: &String, call: &Call) -> (Value, Outcome) {
//!         match self.0.get(url).hooks(call.hooks()).send().await {
//!             Ok(page) => (json!({ "url": url, "status": page.status().as_u16() }), Outcome::of(&page)),
//!             Err(error) => (json!({ "url": url, "error": error.to_string() }), Outcome::Unanswered),
//!         }
//!     }
//!
//!     fn record_without_call(&self, line: u64, why: Uncalled<'_, String>) -> Value {
//!         json!({ "line": line, "error": format!("{why:?}") })
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (server, place) = (redial_testkit::Server::start([redial_testkit::Reply::ok("")]), tempfile::tempdir()?);
//! # let (list, path) = (format!("{}\n{}", server.url("/a"), server.url("/b")), place.path());
//! # let client = Client::builder().system_proxy(false).build()?;
//! for _run in 0..2 {
//!     let list = std::io::Cursor::new(list.clone());
//!     let input = Input::read(|| Urls::new(list)).await?;
//!     let folder = Folder::open(path, "statuses", true)?;
//!     Run::new(Statuses(client.clone())).folder(folder).finish(input, |_| ControlFlow::Continue(())).await;
//! }
//! assert_eq!(server.hit_count(), 2);
//! assert_eq!(std::fs::read_to_string(path.join("records.jsonl"))?.lines().count(), 2);
//! # Ok(()) }
//! ```

mod account;
mod call;
mod call_record;
mod folder;
mod headers;
mod history;
mod id;
mod input;
mod job;
mod lanes;
mod lines;
mod past;
mod roll;
mod run;
mod running;
pub mod send;
mod site;
mod store;
mod urls;

pub use account::account_of;
pub use call::{Call, Halt};
pub use call_record::CallRecord;
pub use folder::{Error, Folder};
pub use headers::Headers;
pub use history::Ending;
pub use input::{BadRow, Input, Row};
pub use job::{Job, Outcome, Uncalled};
pub use redial_journal::Draft;
pub use run::{Event, Run, Summary};
pub use urls::Urls;
