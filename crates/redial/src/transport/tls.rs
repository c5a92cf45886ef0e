use std::sync::{Arc, OnceLock};

use http::Uri;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsConnector;

use super::connect::Wire;
use crate::failure::BoxError;

/// The certificates that are trusted.
#[derive(Clone, Debug, Default)]
pub(crate) struct Roots {
    pub(crate) own: Vec<CertificateDer<'static>>,
    pub(crate) excludes_system: bool,
}

pub(super) struct Tls {
    roots: Roots,
    /// The configs without and with HTTP/2 in ALPN. They are built on first use, since loading the
    /// system's certificates is slow and may fail.
    configs: OnceLock<Result<[Arc<ClientConfig>; 2], rustls::Error>>,
}

impl Tls {
    pub(super) fn new(roots: Roots) -> Self {
        Self { roots, configs: OnceLock::new() }
    }

    /// Returns the secured wire, and whether the server has taken an offer of HTTP/2.
    pub(super) async fn over(
        &self,
        wire: Box<dyn Wire>,
        uri: &Uri,
        offers_http2: bool,
    ) -> Result<(Box<dyn Wire>, bool), BoxError> {
        let configs = self.configs.get_or_init(|| self.set_up()).clone()?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned())
            .map_err(|it| rustls::Error::General(it.to_string()))?;
        let stream = TlsConnector::from(configs[usize::from(offers_http2)].clone())
            .connect(name, wire)
            .await?;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Ok((Box::new(stream), is_http2))
    }

    fn set_up(&self) -> Result<[Arc<ClientConfig>; 2], rustls::Error> {
        let installed = CryptoProvider::get_default().cloned();
        let provider = installed.unwrap_or_else(|| aws_lc_rs::default_provider().into());
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?;
        let builder = if self.roots.excludes_system {
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(self.roots.own.clone());
            builder.with_root_certificates(store)
        } else {
            let verifier = match &self.roots.own[..] {
                [] => Verifier::new(provider),
                #[cfg(not(target_os = "android"))]
                roots => Verifier::new_with_extra_roots(roots.to_vec(), provider),
                #[cfg(target_os = "android")]
                _ => Err(rustls::Error::General("Android takes no extra roots".into())),
            };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier?))
        };
        let config = builder.with_no_client_auth();
        Ok([&["http/1.1"][..], &["h2", "http/1.1"]].map(|protocols| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|it| it.as_bytes().to_vec()).collect();
            config.into()
        }))
    }
}
