//! The S3 client: its keys, its time limits and its retries, and the runtime that drives it.

use std::sync::LazyLock;
use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{BackoffConfig, Certificate, ClientOptions, RetryConfig};
use tokio::runtime::{Builder, Runtime};

use super::access::{Access, KEY_ID, METADATA_SWITCH, SECRET_KEY};
use super::transport::Connector;
use crate::base::error::{Context, Error, Result};
use crate::storage::waiting;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// With the pauses of [`BACKOFF`], the attempts last for about a minute.
const ATTEMPTS: usize = 30;
/// Each pause is random, up to `base` times the last. With object_store's base of 2, the pauses often stay short.
const BACKOFF: BackoffConfig =
    BackoffConfig { init_backoff: Duration::from_millis(100), max_backoff: Duration::from_secs(3), base: 4.0 };
/// A retry carries the first attempt's signature, which S3 accepts for 15 minutes.
const LAST_RETRY: Duration = Duration::from_mins(14);

static RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(rayon::current_num_threads()).enable_all().build());

/// Waits for a future that uses a [`Client`].
pub(crate) fn block_on<T>(future: impl Future<Output = T>) -> T {
    let Ok(runtime) = &*RUNTIME else { unreachable!("no client is made without its runtime") };
    waiting(|| runtime.block_on(future))
}

pub(super) struct Client {
    pub store: AmazonS3,
    /// For the requests that object_store has no call for.
    pub http: HttpClient,
}

/// Refuses missing credentials, for which object_store would ask the instance metadata service without the user's
/// consent, and malformed credentials or regions, on which it would panic.
fn check_keys(access: &Access) -> Result<()> {
    for name in [KEY_ID, SECRET_KEY, "AWS_SESSION_TOKEN", "AWS_TOKEN"] {
        if access.get(name).is_some_and(|value| !value.bytes().all(|byte| byte.is_ascii_graphic())) {
            return Err(Error::failed(format!("{name} has a space, a line break or a character outside ASCII")));
        }
    }
    if !access.region().bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) {
        return Err(Error::failed(format!("'{}' is not a region; check AWS_REGION", access.region())));
    }
    if access.has_keys() || access.allows_metadata() || access.is_unsigned() {
        return Ok(());
    }
    Err(Error::failed(format!(
        "there are no S3 keys; set {KEY_ID} and {SECRET_KEY}, or AWS_PROFILE, or {METADATA_SWITCH}=false to use this machine's role"
    )))
}

fn options(access: &Access, endpoint: Option<&str>) -> Result<ClientOptions> {
    let mut options = ClientOptions::new().with_timeout_disabled().with_connect_timeout(CONNECT_TIMEOUT);
    for (name, value) in access.variables() {
        if let Ok(AmazonS3ConfigKey::Client(key)) = name.to_lowercase().parse() {
            options = options.with_config(key, value);
        }
    }
    if let Some(endpoint) =
        endpoint.filter(|url| ["://127.0.0.1:", "://localhost:"].iter().any(|own| url.contains(own)))
    {
        // The system's proxy cannot reach a server on loopback. The only way to turn that proxy off is to name another,
        // so name one and exclude loopback from it.
        options = options.with_proxy_url(endpoint).with_proxy_excludes("127.0.0.1,localhost");
    }
    if endpoint.is_some_and(|url| url.starts_with("http:")) {
        return Ok(options.with_allow_http(true).with_no_system_certificates(!access.allows_metadata()));
    }
    let Some(bundle) = access.get("AWS_CA_BUNDLE") else { return Ok(options) };
    let subject = || format!("AWS_CA_BUNDLE {bundle}");
    let certificates = Certificate::from_pem_bundle(&std::fs::read(bundle).context(subject)?).context(subject)?;
    Ok(certificates.into_iter().fold(options, ClientOptions::with_root_certificate))
}

impl Client {
    /// Builds a client without any network I/O. With `earlier`, the new client reuses that client's credentials.
    pub(super) fn new(bucket: &str, access: &Access, earlier: Option<&Self>) -> Result<Self> {
        RUNTIME.as_ref().context(|| "cannot start the S3 client")?;
        // An error means that the program has already installed a cryptography provider, which is fine.
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, which S3 does not need")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        check_keys(access)?;
        let endpoint = access.endpoint()?;
        let options = options(access, endpoint.as_deref())?;
        let attempts = access.get("AWS_MAX_ATTEMPTS").map(str::parse).transpose().context(|| "AWS_MAX_ATTEMPTS")?;
        let retry = RetryConfig {
            backoff: BACKOFF,
            max_retries: attempts.unwrap_or(ATTEMPTS).saturating_sub(1),
            retry_timeout: LAST_RETRY,
        };
        let known = access.variables().filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
        // Request bodies go unsigned, as in TileDB's client. Over HTTPS, TLS protects them.
        let builder = AmazonS3Builder::new().with_unsigned_payload(true);
        let mut builder = known.fold(builder, |builder, (key, value)| builder.with_config(key, value));
        if let Some(endpoint) = endpoint {
            builder = builder.with_config(AmazonS3ConfigKey::S3Endpoint, endpoint);
        }
        if let Some(service) = access.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") {
            builder = builder.with_metadata_endpoint(service.trim_end_matches('/'));
        }
        if let Some(earlier) = earlier {
            builder = builder.with_credentials(earlier.store.credentials().clone());
        }
        let builder = builder.with_bucket_name(bucket).with_region(access.region()).with_retry(retry);
        let store = builder.with_client_options(options.clone()).with_http_connector(Connector).build();
        let subject = || "the S3 settings";
        Ok(Self { store: store.context(subject)?, http: Connector.connect(&options).context(subject)? })
    }
}
