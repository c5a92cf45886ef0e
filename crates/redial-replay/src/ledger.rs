//! What the runs of a job have spent, in one small file of its folder.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use redial::Charge;

use crate::folder::private;

const NAME: &str = "spend.json";

/// The file is padded to this length, so that one write replaces all of it.
const LENGTH: usize = 256;

/// Changes the total under a lock, unless `change` gives none. Returns the total as it was.
pub(crate) fn update(
    folder: &Path,
    change: impl FnOnce(Charge) -> Option<Charge>,
) -> io::Result<Charge> {
    let mut file = private().create(true).truncate(false).open(folder.join(NAME))?;
    file.lock()?;
    let updating = || {
        let mut text = String::new();
        let total = match file.read_to_string(&mut text)? {
            0 => Charge::default(),
            _ => serde_json::from_str(&text)
                .map_err(|_| io::Error::other(format!("its {NAME} is damaged")))?,
        };
        if let Some(changed) = change(total) {
            file.rewind()?;
            file.write_all(format!("{:LENGTH$}", serde_json::to_string(&changed)?).as_bytes())?;
        }
        Ok(total)
    };
    let total = updating();
    file.unlock().and(total)
}
