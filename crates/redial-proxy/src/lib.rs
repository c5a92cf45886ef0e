//! A reverse proxy for one API or several, so that a program in any language gets redial's policy and
//! gate by changing its base URL.
//!
//! ```no_run
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let proxy = redial_proxy::Proxy::new("https://api.example.com", redial::Client::new())?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:8080").await?;
//! proxy.serve(listener, redial::CancellationToken::new()).await;
//! # Ok(()) }
//! ```

mod answer;
mod api;
mod body;
mod headers;
mod links;
mod mount;
mod proxy;
mod replay;
mod upstream;

pub use api::Api;
pub use proxy::Proxy;
pub use redial_serve::Calls;
pub use replay::Replay;
