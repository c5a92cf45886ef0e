use std::sync::Arc;

use http::Method;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::engine::Engine;
use crate::gates::Gates;
use crate::hooks::Warner;
use crate::retry::Observer;
use crate::transport::{Proxies, Roots, Settings, Transport};
use crate::{
    CancellationToken, GateStats, InvalidInput, Policies, Policy, Request, Retry, Stats, Url,
};

/// The largest body that is held in memory unless [`ClientBuilder::body_limit`] says otherwise.
pub const DEFAULT_BODY_LIMIT: usize = 64 << 20;

/// Makes calls, each under a [`Policy`]. Clones share their connections and their limits.
#[derive(Clone, Debug)]
pub struct Client(pub(crate) Arc<Shared>);

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) engine: Engine,
    pub(crate) transport: Transport,
    pub(crate) body_limit: usize,
}

impl Client {
    /// A client with no limit on concurrency. It follows a vendor's policy for that vendor's hosts,
    /// and the standard one for all others.
    pub fn new() -> Self {
        Self::builder().finish(Vec::new())
    }

    /// Starts a client that differs from [`Client::new`].
    pub fn builder() -> ClientBuilder {
        ClientBuilder {
            policies: None,
            concurrency: usize::MAX,
            observer: None,
            on_warning: None,
            wind_down: None,
            public_only: false,
            #[cfg(feature = "fleet")]
            fleet: None,
            body_limit: DEFAULT_BODY_LIMIT,
            system_proxy: true,
            proxy_variables: None,
            system_roots: true,
            extra_roots: Vec::new(),
        }
    }

    /// Starts a `GET`.
    pub fn get(&self, url: impl AsRef<str>) -> Request {
        self.request(Method::GET, url)
    }

    /// Starts a `POST`.
    pub fn post(&self, url: impl AsRef<str>) -> Request {
        self.request(Method::POST, url)
    }

    /// Starts a request with any method.
    pub fn request(&self, method: Method, url: impl AsRef<str>) -> Request {
        Request::new(self.clone(), method, url.as_ref())
    }

    /// The policy that its calls follow, unless another is [chosen](Self::policy_for) for their URL.
    pub fn policy(&self) -> &Policy {
        self.0.engine.policies.fallback()
    }

    /// The policy that a call to `url` follows.
    pub fn policy_for(&self, url: &Url) -> &Policy {
        self.0.engine.policies.choose(url)
    }

    /// The most bytes of a body that it holds in memory.
    pub fn body_limit(&self) -> usize {
        self.0.body_limit
    }

    /// What it has done so far, and what its gates are doing now.
    pub fn stats(&self) -> Stats {
        let gates = &self.0.engine.gates;
        gates.counters.with(gates.stats(false))
    }

    /// All of its gates, those that have no call in progress included.
    pub fn gates(&self) -> Vec<GateStats> {
        self.0.engine.gates.stats(true)
    }
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings of a [`Client`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ClientBuilder {
    policies: Option<Policies>,
    concurrency: usize,
    observer: Option<Observer>,
    on_warning: Option<Warner>,
    wind_down: Option<CancellationToken>,
    public_only: bool,
    #[cfg(feature = "fleet")]
    fleet: Option<crate::Fleet>,
    body_limit: usize,
    system_proxy: bool,
    proxy_variables: Option<Proxies>,
    system_roots: bool,
    extra_roots: Vec<Vec<u8>>,
}

impl ClientBuilder {
    /// When to retry, how long to wait and when to time out, for every host.
    pub fn policy(self, policy: Policy) -> Self {
        self.policies(policy.into())
    }

    /// The policies among which each call's URL chooses, in place of the built-in ones.
    pub fn policies(self, policies: Policies) -> Self {
        Self { policies: Some(policies), ..self }
    }

    /// The most requests in flight at once. A call that is waiting to retry does not count.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency, ..self }
    }

    /// Calls `observer` before the wait of each retry. It must not block.
    pub fn on_retry(self, observer: impl Fn(&Retry<'_>) + Send + Sync + 'static) -> Self {
        Self { observer: Some(Observer(Arc::new(observer))), ..self }
    }

    /// Gives `observer` each warning, such as that a declared rate does not hold as it was probably
    /// meant. It must not block. Without one, warnings go to `tracing`.
    pub fn on_warning(self, observer: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_warning: Some(Warner(Arc::new(observer))), ..self }
    }

    /// Starts no attempt once `token` is cancelled, and lets those in flight finish. A waiting call
    /// ends with its last response and [`Stop::WindingDown`](crate::Stop::WindingDown). A call that
    /// was redirected to its result still fetches the result.
    pub fn wind_down_on(self, token: CancellationToken) -> Self {
        Self { wind_down: Some(token), ..self }
    }

    /// Shares the gates with other processes. The concurrency stays this client's own.
    #[cfg(feature = "fleet")]
    pub fn fleet(self, fleet: crate::Fleet) -> Self {
        Self { fleet: Some(fleet), ..self }
    }

    /// Refuses to connect to loopback, private, link-local and other addresses that are not public,
    /// for URLs that someone else chooses. It holds for every redirect, and turns off the system's
    /// proxy, which would connect in the client's stead.
    pub fn public_addresses_only(self, only: bool) -> Self {
        Self { public_only: only, ..self }
    }

    /// The most bytes of a body that are held in memory, counted after decompression.
    /// A body that is read as a stream has no limit.
    pub fn body_limit(self, bytes: usize) -> Self {
        Self { body_limit: bytes, ..self }
    }

    /// Whether to follow the system's proxy settings, such as `HTTPS_PROXY`. On by default.
    pub fn system_proxy(self, follow: bool) -> Self {
        Self { system_proxy: follow, ..self }
    }

    /// Takes `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` from these names and values,
    /// and not from the environment. Names are case-insensitive, and the first match wins.
    pub fn proxy_variables(self, variables: Vec<(String, String)>) -> Self {
        Self { proxy_variables: Some(Proxies::Variables(variables)), ..self }
    }

    /// Whether to trust the system's certificates, as is the default, or only those that are given.
    pub fn system_roots(self, trust: bool) -> Self {
        Self { system_roots: trust, ..self }
    }

    /// Trusts the certificates in this PEM text as well as the system's.
    pub fn root_certificates(mut self, pem: impl Into<Vec<u8>>) -> Self {
        self.extra_roots.push(pem.into());
        self
    }

    /// Checks the settings.
    ///
    /// # Errors
    ///
    /// If the concurrency is 0, or PEM text holds no certificate.
    pub fn build(self) -> Result<Client, InvalidInput> {
        if self.concurrency == 0 {
            return Err(InvalidInput::new("the concurrency is 0, but must be at least 1"));
        }
        let mut roots = Vec::new();
        for pem in &self.extra_roots {
            match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
                Ok(bundle) if !bundle.is_empty() => roots.extend(bundle),
                _ => {
                    return Err(InvalidInput::new(
                        "the root certificates are not PEM certificates",
                    ));
                }
            }
        }
        Ok(self.finish(roots))
    }

    fn finish(self, extra_roots: Vec<CertificateDer<'static>>) -> Client {
        let Self {
            policies,
            concurrency,
            observer,
            wind_down,
            public_only,
            body_limit,
            system_proxy,
            ..
        } = self;
        let policies = policies.unwrap_or_else(Policies::built_in);
        let mut settings = Settings::default();
        settings.proxies = match system_proxy && !public_only {
            true => self.proxy_variables.unwrap_or_default(),
            false => Proxies::None,
        };
        settings.roots = Roots { own: extra_roots, excludes_system: !self.system_roots };
        settings.is_public_only = public_only;
        let transport = Transport::new(settings);
        let mut gates = Gates::new(concurrency);
        gates.on_warning = self.on_warning;
        #[cfg(feature = "fleet")]
        let gates = gates.in_fleet(self.fleet);
        Client(Arc::new(Shared {
            engine: Engine { policies, gates: gates.into(), observer, wind_down },
            transport,
            body_limit,
        }))
    }
}
