//! HTTP requests, with the system's certificates and the user's proxy.

use std::io::{self, Read, Write};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use ureq::tls::{RootCerts, TlsConfig, TlsConfigBuilder};
use url::Url;

use super::remote::{has_login, without_login};

const TIMEOUT_VARIABLE: &str = "SKILLPACK_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const REDIRECTS: usize = 10;
/// For everything that one source downloads.
const DOWNLOAD_BYTES: u64 = 2 << 30;

/// How long a server may stay silent.
pub fn timeout() -> Result<Duration> {
    let Some(text) = std::env::var_os(TIMEOUT_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(DEFAULT_TIMEOUT);
    };
    let seconds = text.to_str().and_then(|text| text.parse::<u16>().ok()).filter(|&seconds| seconds > 0);
    let seconds = seconds.with_context(|| format!("{TIMEOUT_VARIABLE} is {text:?}; set it to a number of seconds"))?;
    Ok(Duration::from_secs(seconds.into()))
}

pub struct Client {
    agent: ureq::Agent,
    /// The address as the user gave it, with any login.
    source: Url,
    timeout: Duration,
    downloaded: AtomicU64,
}

impl Client {
    /// A client for `source` and what it leads to. From an HTTPS address, nothing leads back to plain HTTP.
    pub fn new(source: &Url) -> Result<Self> {
        let timeout = timeout()?;
        let config = ureq::Agent::config_builder()
            .user_agent(concat!("skillpack/", env!("CARGO_PKG_VERSION")))
            .https_only(source.scheme() == "https")
            .max_redirects(0)
            .tls_config(tls().root_certs(RootCerts::PlatformVerifier).build())
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_per_write(Some(timeout))
            .timeout_per_read(Some(timeout));
        Ok(Self { agent: config.build().into(), source: source.clone(), timeout, downloaded: AtomicU64::new(0) })
    }

    pub fn download(&self, url: &Url, to: &mut impl Write) -> Result<()> {
        self.copy(url, to).with_context(|| format!("cannot download {}", without_login(url)))
    }

    /// At most the first `length` bytes at an address. `None` when the server refuses it.
    pub fn head(&self, url: &Url, length: u64) -> Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        let read = self.get(url).and_then(|body| Ok(body.into_reader().take(length).read_to_end(&mut bytes)?));
        match read {
            Ok(_) => Ok(Some(bytes)),
            Err(ureq::Error::StatusCode(400..500)) => Ok(None),
            Err(error) => Err(self.explain(error).context(format!("cannot download {}", without_login(url)))),
        }
    }

    /// Follows redirects itself, so that the login goes to the source's own server every time, and never to another.
    fn get(&self, url: &Url) -> Result<ureq::Body, ureq::Error> {
        let mut url = url.clone();
        for _ in 0..=REDIRECTS {
            let mut request = self.agent.get(without_login(&url).as_str());
            if has_login(&self.source) && url.origin() == self.source.origin() {
                let login = format!("{}:{}", self.source.username(), self.source.password().unwrap_or_default());
                let encoded = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
                request = request.header("Authorization", format!("Basic {encoded}"));
            }
            let response = request.call()?;
            if !response.status().is_redirection() {
                return Ok(response.into_body());
            }
            let next =
                response.headers().get("Location").and_then(|to| url.join(str::from_utf8(to.as_bytes()).ok()?).ok());
            url = next.filter(|next| matches!(next.scheme(), "http" | "https")).ok_or(ureq::Error::RedirectFailed)?;
        }
        Err(ureq::Error::TooManyRedirects)
    }

    fn copy(&self, url: &Url, to: &mut impl Write) -> Result<()> {
        let body = self.get(url).map_err(|error| self.explain(error))?;
        let declared = body.content_length().unwrap_or(0);
        let (mut reader, mut buffer) = (body.into_reader(), vec![0; 64 << 10]);
        loop {
            let length = reader.read(&mut buffer).map_err(|error| self.explain(error.into()))?;
            if declared.max(self.downloaded.fetch_add(length as u64, Ordering::Relaxed)) > DOWNLOAD_BYTES {
                bail!("it is past the limit of 2 GiB for one source's downloads");
            }
            if length == 0 {
                return Ok(());
            }
            to.write_all(&buffer[..length])?;
        }
    }

    fn explain(&self, error: ureq::Error) -> anyhow::Error {
        use ureq::Error::{HostNotFound, Io, RedirectFailed, RequireHttpsOnly, StatusCode, Timeout, TooManyRedirects};
        let status = |code| ureq::http::StatusCode::from_u16(code).map_or(code.to_string(), |known| known.to_string());
        match error {
            StatusCode(code @ (401 | 403)) => {
                anyhow!("the server answered {}; give a login as https://USER:TOKEN@HOST/PATH", status(code))
            }
            StatusCode(code @ (429 | 500..)) => anyhow!("the server answered {}; try again later", status(code)),
            StatusCode(code) => anyhow!("the server answered {}; check the address", status(code)),
            Timeout(_) => anyhow!(
                "the server sent nothing for {:?}; try again, or allow more seconds with {TIMEOUT_VARIABLE}",
                self.timeout
            ),
            HostNotFound => anyhow!("the host was not found; check the address and your network"),
            RedirectFailed => anyhow!("the server redirects the request to something that is not a web address"),
            TooManyRedirects => anyhow!("the server keeps redirecting the request"),
            RequireHttpsOnly(_) => anyhow!("it leads from HTTPS to plain HTTP, which anyone on the way could change"),
            Io(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                anyhow!("the server closed the connection before the end; try again")
            }
            Io(error) if error.to_string().contains("certificate") => {
                anyhow!("{error}; to trust a private authority, add it to the system's certificates")
            }
            Io(error) => error.into(),
            other => other.into(),
        }
    }
}

/// Windows and macOS have TLS built in. Elsewhere a static binary must bring its own.
#[cfg(any(windows, target_os = "macos"))]
fn tls() -> TlsConfigBuilder {
    TlsConfig::builder().provider(ureq::tls::TlsProvider::NativeTls)
}

#[cfg(not(any(windows, target_os = "macos")))]
#[allow(deprecated, reason = "the provider with post-quantum key exchange takes minutes of C to compile")]
fn tls() -> TlsConfigBuilder {
    TlsConfig::builder().unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into())
}
