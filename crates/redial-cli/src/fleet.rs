//! The fleet that this process is in, which must be told the last news before it exits.

use std::sync::OnceLock;

use redial::Fleet;

use crate::console::note;
use crate::exit::Usage;

static FLEET: OnceLock<Fleet> = OnceLock::new();

pub(crate) fn join(url: &str) -> Result<Fleet, Usage> {
    let fleet = Fleet::new(url, |change| note!("{change}"))?;
    Ok(FLEET.get_or_init(|| fleet).clone())
}

pub(crate) fn joined() -> Option<Fleet> {
    FLEET.get().cloned()
}
