//! Who may see what. The rules are those of the RESP ports: protected mode, then the user's
//! password, then the commands and keys with which that user could learn the same thing.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};

use super::Error;
use crate::acl::{Access, DEFAULT_USER, User, Users};
use crate::command::{self, Refusal, Services};

/// Whether a request's connection comes from this host.
#[derive(Clone, Copy)]
pub struct IsLocal(pub bool);

pub struct Door {
    users: Arc<Users>,
    is_protected: bool,
    host_names: Vec<String>,
}

impl Door {
    pub fn new(services: &Services) -> Self {
        let Services {
            settings, users, ..
        } = services;
        let named = (settings.http_hosts.iter()).flat_map(|names| names.split(','));
        let host_names = named.chain(["localhost"]).map(|name| name.trim().into());
        Self {
            users: users.clone(),
            is_protected: settings.protected_mode && users.anonymous().is_some(),
            host_names: host_names.collect(),
        }
    }

    fn identify(&self, headers: &HeaderMap) -> Option<&Arc<User>> {
        let Some(authorization) = headers.get(header::AUTHORIZATION) else {
            return self.users.anonymous();
        };
        let (scheme, encoded) = authorization.to_str().ok()?.split_once(' ')?;
        let encoded = scheme.eq_ignore_ascii_case("basic").then_some(encoded)?;
        let credentials = BASE64_STANDARD.decode(encoded.trim()).ok()?;
        let mut parts = credentials.splitn(2, |&byte| byte == b':');
        let name = parts.next().filter(|name| !name.is_empty());
        let name = name.unwrap_or(DEFAULT_USER.as_bytes());
        self.users.authenticate(name, parts.next()?)
    }

    /// A web page can point its own name at this server, but not an address or one of our names.
    fn is_own_host(&self, host: &HeaderValue) -> bool {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let host = authority.host();
            host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || (self.host_names.iter()).any(|name| name.eq_ignore_ascii_case(host))
        })
    }
}

/// Passes a request on with its [`Visitor`], or refuses it.
pub async fn admit(
    State(door): State<Arc<Door>>,
    Extension(IsLocal(is_local)): Extension<IsLocal>,
    mut request: Request,
    next: Next,
) -> Result<Response, Error> {
    if door.is_protected && !is_local {
        return Err(Error::Forbidden(Refusal::Protected.to_string()));
    }
    let headers = request.headers();
    let user = door.identify(headers).ok_or(Error::Unauthorized)?;
    let host = headers.get(header::HOST);
    if user.is_open() && !host.is_some_and(|host| door.is_own_host(host)) {
        return Err(Error::Forbidden(
            "Without a password, Millrace answers only to an IP address, localhost and the names \
             in --http-hosts. Add this host name there, or set a password."
                .into(),
        ));
    }
    request.extensions_mut().insert(Visitor(user.clone()));
    Ok(next.run(request).await)
}

/// The user behind a request.
#[derive(Clone)]
pub struct Visitor(Arc<User>);

impl Visitor {
    /// Whether the user may see figures about the server as a whole.
    pub fn may_see_server(&self) -> bool {
        command::may_run(&self.0, "info")
    }

    pub fn may_read(&self, key: &[u8]) -> bool {
        self.0.may_access(key, Access::READ)
    }

    /// Refuses a user who may not run this command, named as in an ACL rule.
    pub fn require(&self, command: &str) -> Result<(), Error> {
        if command::may_run(&self.0, command) {
            return Ok(());
        }
        Err(Error::Forbidden(format!(
            "User {} needs the permission +{command} to see this.",
            self.0.name()
        )))
    }
}
