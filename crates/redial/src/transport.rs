//! reqwest, with everything that it would do unasked switched off.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http_body::{Body, Frame};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, WantsVerifier};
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

/// What reqwest sets for a whole client, and not for a request.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Settings {
    pub(crate) connect_timeout: Duration,
    pub(crate) is_http1_only: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Pools {
    /// Keyed by a hash of the origin and the settings.
    by_host: BTreeMap<u64, Pool>,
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
        settings: Settings,
        url: &Url,
    ) -> Result<Arc<reqwest::Client>, Failure> {
        let origin = &url[..Position::BeforePath];
        let host = BuildHasherDefault::<DefaultHasher>::default().hash_one((origin, settings));
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        pools.uses += 1;
        let last_use = pools.uses;
        let pool = match pools.by_host.get_mut(&host) {
            Some(pool) => pool,
            None => {
                let client =
                    self.build(settings, url).map_err(|it| Failure::new(Cause::Tls, it))?;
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

    fn build(&self, settings: Settings, url: &Url) -> Result<reqwest::Client, BoxError> {
        let Settings { connect_timeout, is_http1_only } = settings;
        let mut tls = match self.tls.get_or_init(|| self.set_up_tls()) {
            // A machine with no root certificates can still speak plain HTTP.
            Err(_) if url.scheme() == "http" => {
                tls_builder()?.with_root_certificates(RootCertStore::empty()).with_no_client_auth()
            }
            tls => tls.clone()?,
        };
        let protocols = ["h2", "http/1.1"].into_iter().skip(is_http1_only.into());
        tls.alpn_protocols = protocols.map(Vec::from).collect();
        let builder = reqwest::Client::builder()
            // A resend or redirect underneath the loop would be an attempt that nobody counted.
            .retry(reqwest::retry::never())
            .redirect(reqwest::redirect::Policy::none())
            .referer(false)
            .user_agent(concat!("redial/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(connect_timeout)
            .tls_backend_preconfigured(tls)
            .no_gzip()
            .no_deflate()
            .no_brotli()
            .no_zstd();
        let builder = match (self.public_only, self.system_proxy) {
            (true, _) => builder.no_proxy().dns_resolver(PublicResolver),
            (false, false) => builder.no_proxy(),
            (false, true) => builder,
        };
        Ok(builder.build()?)
    }

    fn set_up_tls(&self) -> Result<ClientConfig, rustls::Error> {
        let builder = tls_builder()?;
        let provider = builder.crypto_provider().clone();
        let verifier = match &self.extra_roots[..] {
            [] => Verifier::new(provider),
            #[cfg(not(target_os = "android"))]
            roots => Verifier::new_with_extra_roots(roots.to_vec(), provider),
            #[cfg(target_os = "android")]
            _ => Err(rustls::Error::General("Android takes no extra roots".into())),
        };
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier?));
        Ok(builder.with_no_client_auth())
    }
}

fn tls_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    let installed = CryptoProvider::get_default().cloned();
    let provider = installed.unwrap_or_else(|| aws_lc_rs::default_provider().into());
    ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()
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
