//! reqwest, with everything that it would do unasked switched off.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Certificate, Url};

use crate::Cause;
use crate::failure::Failure;
use crate::public::PublicResolver;

/// reqwest keeps idle connections to any number of hosts, so after this many its pool is replaced.
const MOST_HOSTS: usize = 400;

#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) connect_timeout: Duration,
    pub(crate) system_proxy: bool,
    pub(crate) public_only: bool,
    pub(crate) extra_roots: Vec<Certificate>,
    /// Without and with compression, which reqwest cannot switch for one request. Each is built
    /// when first needed, since that reads the system's certificates.
    pub(crate) pools: [Mutex<Option<Pool>>; 2],
}

#[derive(Debug)]
pub(crate) struct Pool {
    client: reqwest::Client,
    hosts: BTreeSet<(Option<u16>, u64)>,
}

impl Transport {
    pub(crate) fn client(&self, compression: bool, url: &Url) -> Result<reqwest::Client, Failure> {
        let mut pool =
            self.pools[usize::from(compression)].lock().unwrap_or_else(PoisonError::into_inner);
        pool.take_if(|pool| pool.hosts.len() > MOST_HOSTS);
        let pool = match &mut *pool {
            Some(pool) => pool,
            empty => {
                let client =
                    self.build(compression).map_err(|error| Failure::new(Cause::Tls, error))?;
                empty.insert(Pool { client, hosts: BTreeSet::new() })
            }
        };
        let host = BuildHasherDefault::<DefaultHasher>::default().hash_one(url.host_str());
        pool.hosts.insert((url.port(), host));
        Ok(pool.client.clone())
    }

    fn build(&self, compression: bool) -> reqwest::Result<reqwest::Client> {
        let builder = reqwest::Client::builder()
            // A resend or redirect underneath the loop would be an attempt that nobody counted.
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .user_agent(concat!("redial/", env!("CARGO_PKG_VERSION")))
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
