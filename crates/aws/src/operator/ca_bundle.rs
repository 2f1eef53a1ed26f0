//! `AWS_CA_BUNDLE`, which the AWS CLI reads and the SDK does not.

use aws_sdk_sts::config::SharedHttpClient;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{Provider, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use nodetag_core::model::text::quote;
use nodetag_core::model::{ErrorClass, OperationError};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// A client that trusts the bundle as well as the system's certificates. None if no bundle is named.
pub(super) fn client(of_profile: Option<&str>) -> Result<Option<SharedHttpClient>, OperationError> {
    let of_environment = std::env::var("AWS_CA_BUNDLE")
        .ok()
        .filter(|path| !path.is_empty());
    let (setting, path) = match (of_environment.as_deref(), of_profile) {
        (Some(path), _) => ("AWS_CA_BUNDLE", path),
        (None, Some(path)) if !path.is_empty() => ("the profile's `ca_bundle`", path),
        (None, _) => return Ok(None),
    };
    let tls = trusting(path).map_err(|cause| {
        let message = format!(
            "{setting} names {}, which cannot be used: {cause}; give a file of certificates in PEM format",
            quote(path)
        );
        OperationError::new(ErrorClass::Permanent, message)
    })?;
    let client = Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder().proxy_config(ProxyConfig::from_env());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|components| components.sleep_impl()));
        let secure = connector.tls_provider(Provider::Rustls(CryptoMode::AwsLc));
        secure.tls_context(tls.clone()).build()
    });
    Ok(Some(client))
}

fn trusting(path: &str) -> Result<TlsContext, Box<dyn std::error::Error>> {
    let bytes = std::fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    // The SDK panics on a certificate that it cannot parse, and a large bundle can hold an odd one.
    let is_usable = |pem: &&str| {
        let certificate = CertificateDer::from_pem_slice(pem.as_bytes());
        certificate.is_ok_and(|certificate| RootCertStore::empty().add(certificate).is_ok())
    };
    let blocks = text
        .trim_start_matches('\u{feff}')
        .split_inclusive("-----END CERTIFICATE-----");
    let usable: Vec<_> = blocks.filter(is_usable).collect();
    if usable.is_empty() {
        return Err("it holds no certificate".into());
    }
    let store = usable
        .into_iter()
        .fold(TrustStore::default(), TrustStore::with_pem_certificate);
    Ok(TlsContext::builder().with_trust_store(store).build()?)
}
