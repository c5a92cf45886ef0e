//! Single calls, attempt by attempt.

use http::Method;
use redial::{Attempt, Client, Hooks};

use super::say;
use crate::exit::Usage;

const CALLS: [(Method, &str, &str); 5] = [
    (Method::GET, "/report", "the API is rate-limited, then overloaded"),
    (Method::POST, "/orders", "a refusal did no work, so even a POST is sent again"),
    (Method::GET, "/issues", "a 403 as GitHub sends it is only a rate limit"),
    (Method::POST, "/chat", "a 429 as OpenAI sends it for spent credit would never end"),
    (Method::POST, "/charges", "a 504 may hide a charge, so this POST is not sent again"),
];

pub(super) async fn show(api: &str) -> Result<(), Usage> {
    let client = Client::builder().system_proxy(false).build()?;
    for (method, path, story) in CALLS {
        say!("\n{method} {path}: {story}");
        let request = client.request(method, format!("{api}{path}"));
        let hooks =
            Hooks::new().on_retry(|retry| show_attempt(retry.number as usize, retry.attempt));
        let report = match request.hooks(hooks).send().await {
            Ok(response) => response.report().clone(),
            Err(error) => error.report().clone(),
        };
        if let Some(last) = report.attempts().last() {
            show_attempt(report.attempts().len(), last);
        }
        say!("  stopped: {}", report.stop());
    }
    if let Ok(charges) = client.get(format!("{api}/charges")).send().await {
        say!("  charges that the API made: {}", charges.text());
    }
    Ok(())
}

fn show_attempt(number: usize, attempt: &Attempt) {
    let Attempt { fate, status, cause, wait, .. } = attempt;
    let got =
        status.map(|it| it.to_string()).or(cause.map(|it| it.to_string())).unwrap_or_default();
    let wait = wait.map(|it| format!("wait {:.2} s ({})", it.duration.as_secs_f64(), it.source()));
    let line = format!("  attempt {number}  {got:<25}{fate:<14}{}", wait.unwrap_or_default());
    say!("{}", line.trim_end());
}
