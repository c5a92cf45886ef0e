//! The fleet that this process is in, which must be told the last news before it exits.

use redial::ClientBuilder;

use crate::exit::Usage;

#[cfg(feature = "fleet")]
pub(crate) static FLEET: std::sync::OnceLock<redial::Fleet> = std::sync::OnceLock::new();

#[cfg(feature = "fleet")]
pub(crate) fn join(client: ClientBuilder, url: &str) -> Result<ClientBuilder, Usage> {
    let tell = |change: &str| crate::console::note!("{change}");
    let fleet = if url.eq_ignore_ascii_case("local") {
        // By the home alone, since cron sets none of the variables that name other folders.
        let home = std::env::home_dir()
            .ok_or(Usage::new("--fleet local needs a home folder; set HOME"))?;
        redial::Fleet::local(home.join(".local/state/redial/fleet"), tell)
    } else {
        redial::Fleet::new(url, tell)
            .map_err(|it| Usage::new(format!("{it}; or local, for one machine")))?
    };
    Ok(client.fleet(FLEET.get_or_init(|| fleet).clone()))
}

#[cfg(not(feature = "fleet"))]
pub(crate) fn join(_: ClientBuilder, _: &str) -> Result<ClientBuilder, Usage> {
    Err(Usage::new(
        "--fleet or REDIAL_FLEET is set, but redial was built without the fleet feature",
    ))
}
