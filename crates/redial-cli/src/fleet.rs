//! The fleet that this process has joined. It is global so that `main` can flush it before
//! exiting.

use redial::ClientBuilder;

use crate::exit::Usage;

#[cfg(feature = "fleet")]
pub(crate) static FLEET: std::sync::OnceLock<redial::Fleet> = std::sync::OnceLock::new();

#[cfg(feature = "fleet")]
pub(crate) fn join(client: ClientBuilder, url: &str) -> Result<ClientBuilder, Usage> {
    let fleet = redial::Fleet::named(url, |change| crate::console::note!("{change}"))?;
    Ok(client.fleet(FLEET.get_or_init(|| fleet).clone()))
}

#[cfg(not(feature = "fleet"))]
pub(crate) fn join(_: ClientBuilder, _: &str) -> Result<ClientBuilder, Usage> {
    Err(Usage::new(
        "--fleet or REDIAL_FLEET is set, but redial was built without the fleet feature",
    ))
}
