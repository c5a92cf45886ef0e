//! `redial demo`: the real client against a busy API on loopback.

mod api;
mod fates;
mod race;
mod rate;

use crate::exit::{Exit, Usage};

/// Prints a line of the demo. There is nothing to do about a reader that has left.
macro_rules! say {
    ($($format:tt)*) => {{
        let _ = $crate::console::print((format!($($format)*) + "\n").as_bytes());
    }};
}
use say;

pub(crate) async fn run() -> Result<Exit, Usage> {
    let api = api::start().await.map_err(Usage::io("listen on loopback"))?;
    say!("A busy API is running at {api}. Nothing leaves this machine.");
    fates::show(&api).await?;
    rate::show(&api).await?;
    race::show(&api).await?;
    Ok(Exit::Success)
}
