//! reqwest, with everything that it would do unasked switched off.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use rustls::ClientConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls_platform_verifier::Verifier;
use url::{Position, Url};

use crate::Cause;
use crate::failure::{BoxError, Failure};
use crate::public::PublicResolver;

/// The most hosts to which connections are kept.
const MOST_HOSTS: usize = 400;

/// reqwest keeps idle connections without bound, and can only drop them all. So each host has a
/// client of its own, and the one that was used longest ago is dropped when there are too many.
#[derive(Debug)]
pub(crate) struct Transport {
    pub(crate) system_proxy: bool,
    pub(crate) public_only: bool,
    pub(crate) extra_roots: Vec<CertificateDer<'static>>,
    /// Made when first needed, since that reads the system's certificates.
    pub(crate) tls: OnceLock<Result<ClientConfig, rustls::Error>>,
    pub(crate) pools: Mutex<Pools>,
}

#[derive(Debug, Default)]
pub(crate) struct Pools {
    /// Keyed by a hash of the origin and the connect timeout, and by compression. reqwest sets the
    /// last two for a whole client, not for a request.
    by_host: BTreeMap<(u64, bool), Pool>,
    uses: u64,
}

#[derive(Debug)]
struct Pool {
    /// Each request in flight holds a clone.
    client: Arc<reqwest::Client>,
    /// The most requests that were ever in flight, and so the most connections that it may have.
    peak: usize,
    last_use: u64,
}

impl Transport {
    /// The client for one request, to be kept until its response has ended.
    pub(crate) fn client(
        &self,
        compression: bool,
        connect_timeout: Duration,
        url: &Url,
    ) -> Result<Arc<reqwest::Client>, Failure> {
        let origin = &url[..Position::BeforePath];
        let host = (
            BuildHasherDefault::<DefaultHasher>::default().hash_one((origin, connect_timeout)),
            compression,
        );
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.uses += 1;
        let last_use = pools.uses;
        let pool = match pools.by_host.get_mut(&host) {
            Some(pool) => pool,
            None => {
                let client = self
                    .build(compression, connect_timeout)
                    .map_err(|it| Failure::new(Cause::Tls, it))?;
                let pool = Pool { client: client.into(), peak: 0, last_use };
                pools.by_host.entry(host).or_insert(pool)
            }
        };
        let (client, in_flight) = (pool.client.clone(), Arc::strong_count(&pool.client) - 1);
        pool.last_use = last_use;
        if in_flight > pool.peak {
            pool.peak = in_flight;
            pools.trim(most_connections());
        }
        Ok(client)
    }

    fn build(
        &self,
        compression: bool,
        connect_timeout: Duration,
    ) -> Result<reqwest::Client, BoxError> {
        let builder = reqwest::Client::builder()
            // A resend or redirect underneath the loop would be an attempt that nobody counted.
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .user_agent(concat!("redial/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(connect_timeout)
            .tls_backend_preconfigured(self.tls.get_or_init(|| self.set_up_tls()).clone()?)
            .gzip(compression)
            .deflate(compression)
            .brotli(compression)
            .zstd(compression);
        let builder = match (self.public_only, self.system_proxy) {
            (true, _) => builder.no_proxy().dns_resolver(PublicResolver),
            (false, false) => builder.no_proxy(),
            (false, true) => builder,
        };
        Ok(builder.build()?)
    }

    fn set_up_tls(&self) -> Result<ClientConfig, rustls::Error> {
        let installed = CryptoProvider::get_default().cloned();
        let provider = installed.unwrap_or_else(|| aws_lc_rs::default_provider().into());
        let verifier = match &self.extra_roots[..] {
            [] => Verifier::new(provider.clone()),
            #[cfg(not(target_os = "android"))]
            roots => Verifier::new_with_extra_roots(roots.to_vec(), provider.clone()),
            #[cfg(target_os = "android")]
            _ => Err(rustls::Error::General("Android takes no extra roots".into())),
        };
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier?))
            .with_no_client_auth();
        config.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
        Ok(config)
    }
}

impl Pools {
    /// Drops idle pools, the longest unused first, until the rest are within the limits.
    fn trim(&mut self, most_connections: usize) {
        let mut connections: usize = self.by_host.values().map(|pool| pool.peak).sum();
        while connections > most_connections || self.by_host.len() > MOST_HOSTS {
            let idle = self.by_host.iter().filter(|(_, it)| Arc::strong_count(&it.client) == 1);
            let Some((&host, pool)) = idle.min_by_key(|(_, pool)| pool.last_use) else { return };
            connections -= pool.peak;
            self.by_host.remove(&host);
        }
    }
}

/// Half of the files that the process may have open. The rest are the program's.
fn most_connections() -> usize {
    #[cfg(unix)]
    if let Ok(files) = rlimit::Resource::NOFILE.get_soft() {
        return usize::try_from(files / 2).unwrap_or(usize::MAX);
    }
    usize::MAX
}

/// A response's body, which counts as in flight on its client until it is dropped.
pub(crate) struct Download {
    pub(crate) response: reqwest::Response,
    pub(crate) _client: Arc<reqwest::Client>,
}

impl Body for Download {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let chunk = pin!(self.response.chunk()).poll(context);
        chunk.map(Result::transpose).map_ok(Frame::data).map_err(|it| it.without_url().into())
    }
}
