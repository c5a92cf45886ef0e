//! reqwest, with everything that it would do unasked switched off.

use std::sync::OnceLock;
use std::time::Duration;

use reqwest::Certificate;

use crate::Cause;
use crate::failure::Failure;
use crate::public::PublicResolver;

#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) connect_timeout: Duration,
    pub(crate) system_proxy: bool,
    pub(crate) public_only: bool,
    pub(crate) extra_roots: Vec<Certificate>,
    /// Without and with compression, which reqwest cannot switch for one request. Each is built
    /// when first needed, since that reads the system's certificates.
    pub(crate) clients: [OnceLock<reqwest::Client>; 2],
}

impl Transport {
    pub(crate) fn client(&self, compression: bool) -> Result<&reqwest::Client, Failure> {
        let cell = &self.clients[usize::from(compression)];
        if let Some(client) = cell.get() {
            return Ok(client);
        }
        let client = self.build(compression).map_err(|error| Failure::new(Cause::Tls, error))?;
        Ok(cell.get_or_init(|| client))
    }

    fn build(&self, compression: bool) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            // A resend or redirect underneath the loop would be an attempt that nobody counted.
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .connect_timeout(self.connect_timeout)
            .tls_certs_merge(self.extra_roots.iter().cloned())
            .gzip(compression)
            .deflate(compression)
            .brotli(compression)
            .zstd(compression);
        match (self.public_only, self.system_proxy) {
            (true, _) => builder.no_proxy().dns_resolver(PublicResolver).build(),
            (false, false) => builder.no_proxy().build(),
            (false, true) => builder.build(),
        }
    }
}
