//! What `dfs login` needs in order to reach a cluster through a gateway's port.

use dfs_client::settings::{INSECURE_HTTP, OWN_GATEWAYS, WEBHDFS_CA_FILE};
use dfs_client::{Config, Context, Error, ErrorKind, Fingerprint, Result, Settings};
use dfs_transport::relay::{Gateway, GatewayUrl};

pub(super) struct GatewayLogin {
    url: GatewayUrl,
    settings: Settings,
    pub gateway: Gateway,
}

impl GatewayLogin {
    /// What `old` says of how to trust the gateway still holds if it is about the same URL.
    pub fn new(url: GatewayUrl, old: Option<&Config>, arguments: &Settings) -> Result<Self> {
        let old = old.filter(|old| old.namenodes == [url.to_string()]);
        let mut settings = old.map(|old| old.settings.clone()).unwrap_or_default();
        settings.add_environment(std::env::vars_os())?;
        arguments.given().try_for_each(|(key, text, _)| settings.set(key, text))?;
        Ok(Self { gateway: Gateway::new(url.clone(), &settings)?, url, settings })
    }

    /// The gateway is about to be trusted with a token, so its word is as good for the fingerprint.
    /// One that is `expected` is checked before any token is shown.
    pub async fn fingerprint(&self, expected: Option<Fingerprint>) -> Result<Fingerprint> {
        let told = self.gateway.fingerprint().await?;
        if expected.is_some_and(|expected| expected != told) {
            let cause = "this is not a gateway of the cluster with the given fingerprint";
            return Err(Error::new(ErrorKind::Unauthenticated, &self.url, cause));
        }
        Ok(told)
    }

    /// Makes `config` use the gateway, from any working directory, and for `webhdfs://` URIs too.
    pub fn apply_to(&self, config: &mut Config) -> Result<()> {
        config.namenodes = vec![self.url.to_string()];
        let authority = self.settings.get(&WEBHDFS_CA_FILE);
        if !authority.is_empty() {
            let path = std::path::absolute(&authority).about(&authority)?;
            config.settings.set(WEBHDFS_CA_FILE.key, &path.to_string_lossy())?;
        }
        if self.settings.get(&INSECURE_HTTP) {
            config.settings.set(INSECURE_HTTP.key, "true")?;
        }
        let scheme = if self.url.is_secure() { "swebhdfs://" } else { "" };
        config.settings.set(OWN_GATEWAYS.key, &format!("{scheme}{}", self.url.authority()))
    }
}
