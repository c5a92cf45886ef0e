//! Formats money and durations for people.

use std::time::Duration;

use redial::Spend;

/// A sum under a dollar gets more digits, since a call may cost a fraction of a cent.
pub(crate) fn dollars(usd: f64) -> String {
    if usd < 1.0 { format!("${usd:.4}") } else { format!("${usd:.2}") }
}

/// To the second, or to the minute from an hour on.
pub(crate) fn roughly(time: Duration) -> String {
    let seconds = time.as_secs_f64().round() as u64;
    let seconds = if seconds < 3600 { seconds } else { seconds - seconds % 60 };
    humantime::format_duration(Duration::from_secs(seconds)).to_string()
}

/// The tokens and dollars so far, if there are any.
pub(super) fn spent(spend: &Spend) -> Option<String> {
    let (tokens, usd) = (spend.spent().tokens(), spend.usd().map(dollars));
    let usd = usd.map(|usd| format!(", {usd}")).unwrap_or_default();
    (tokens > 0 || !usd.is_empty()).then(|| format!("{tokens} tokens{usd}"))
}
