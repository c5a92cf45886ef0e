use std::sync::{Arc, LazyLock};

use rcgen::{CertifiedKey, KeyPair};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};
use tokio_rustls::server::TlsStream;

static IDENTITY: LazyLock<CertifiedKey<KeyPair>> =
    LazyLock::new(|| rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap());

/// The certificate, as PEM, that a client must trust to reach this process's TLS servers.
pub fn root_certificate() -> String {
    IDENTITY.cert.pem()
}

pub(crate) async fn accept<S>(
    socket: S,
    alpn: &str,
    wants_certificate: bool,
) -> std::io::Result<TlsStream<S>>
where
    S: AsyncRead + AsyncWrite + Unpin,
{
    let key = PrivateKeyDer::Pkcs8(IDENTITY.signing_key.serialize_der().into());
    let (provider, mut roots) = (Arc::new(aws_lc_rs::default_provider()), RootCertStore::empty());
    roots.add(IDENTITY.cert.der().clone()).unwrap();
    let clients = match wants_certificate {
        true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap(),
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients)
        .with_single_cert(vec![IDENTITY.cert.der().clone()], key)
        .unwrap();
    config.alpn_protocols = vec![alpn.into()];
    TlsAcceptor::from(Arc::new(config)).accept(socket).await
}
