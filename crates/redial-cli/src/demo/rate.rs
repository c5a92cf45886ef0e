//! A limit that cannot be found by trying, with and without a declared rate.

use std::future::ready;

use futures_util::StreamExt;
use futures_util::stream::repeat_with;
use redial::{Client, InvalidInput, Policy, Rate};

use super::api::A_SECOND;
use super::say;
use crate::exit::Usage;

const CALLS: usize = 12;

pub(super) async fn show(api: &str) -> Result<(), Usage> {
    say!(
        "\n{CALLS} calls at once to a site that bans whoever sends more than {A_SECOND} a second.\n"
    );
    let rate = format!("{A_SECOND}/s");
    let declared = Policy::standard().with_rate(rate.parse::<Rate>().map_err(InvalidInput::from)?);
    let clients =
        [("not told".to_owned(), Policy::standard()), (format!("with --rate {rate}"), declared)];
    for (number, (name, policy)) in clients.into_iter().enumerate() {
        let client = Client::builder().policy(policy).system_proxy(false).build()?;
        let calls = repeat_with(|| client.get(format!("{api}/strict/{number}")).send()).take(CALLS);
        let good = calls
            .buffer_unordered(CALLS)
            .filter(|it| ready(it.as_ref().is_ok_and(|it| it.is_ok())));
        say!("  {name:<18}{:>2} of {CALLS} served", good.count().await);
    }
    Ok(())
}
