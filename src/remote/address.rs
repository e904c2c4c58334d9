//! Where a server is and how to log in: the content of a `redis://` or `rediss://` URL.

use std::fmt;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use super::Error;

const DEFAULT_PORT: u16 = 6379;

/// Displays as a URL without the credentials.
#[derive(Clone)]
pub struct Address {
    pub tls: bool,
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
    pub user: Option<Vec<u8>>,
    pub password: Option<Vec<u8>>,
    pub database: u32,
}

impl Address {
    /// Errors quote no part of `url`: in a malformed one, any part may be the password.
    pub fn parse(url: &str) -> Result<Self, Error> {
        let invalid = |cause: &str| Error::Url(cause.to_owned());
        let url = Url::parse(url).map_err(|cause| Error::Url(cause.to_string()))?;
        let tls = match url.scheme() {
            "redis" => false,
            "rediss" => true,
            _ => return Err(invalid("unknown scheme")),
        };
        if url.query().is_some() || url.fragment().is_some() {
            return Err(invalid(
                "unexpected ? or # (percent-encode them in a password)",
            ));
        }
        let host = match url.host().ok_or_else(|| invalid("no host"))? {
            Host::Ipv6(address) => address.to_string(),
            host => host.to_string(),
        };
        let database = match url.path().trim_matches('/') {
            "" => 0,
            number => number
                .parse()
                .map_err(|_| invalid("the database is not a number"))?,
        };
        let decode = |text: &str| (!text.is_empty()).then(|| percent_decode_str(text).collect());
        Ok(Self {
            tls,
            host,
            port: url.port().unwrap_or(DEFAULT_PORT),
            user: decode(url.username()),
            password: url.password().and_then(decode),
            database,
        })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            host,
            port,
            database,
            ..
        } = self;
        let scheme = if self.tls { "rediss" } else { "redis" };
        if host.contains(':') {
            write!(f, "{scheme}://[{host}]:{port}/{database}")
        } else {
            write!(f, "{scheme}://{host}:{port}/{database}")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_decoded_and_never_displayed() {
        let address = Address::parse("rediss://app:p%40ss@[::1]:7000/3").unwrap();
        assert_eq!(address.user.as_deref(), Some(&b"app"[..]));
        assert_eq!(address.password.as_deref(), Some(&b"p@ss"[..]));
        assert_eq!(address.to_string(), "rediss://[::1]:7000/3");
    }

    #[test]
    fn the_port_and_database_have_defaults() {
        let address = Address::parse("redis://cache").unwrap();
        assert_eq!(address.to_string(), "redis://cache:6379/0");
    }

    #[test]
    fn a_malformed_url_is_refused_without_being_quoted() {
        for url in [
            "secret:1",
            "redis://a:1/secret@h",
            "redis://a:1#secret@h",
            "redis://:secret@",
        ] {
            let error = Address::parse(url).err().unwrap().to_string();
            assert!(!error.contains("secret"), "{error}");
        }
    }
}
