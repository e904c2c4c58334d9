//! `millrace ping`: a health check of the broker that the same settings would start.

use std::error::Error;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use super::{Outcome, SettingsArgs};
use crate::config::Settings;
use crate::remote::{self, Connection};
use crate::tls;

const TIMEOUT: Duration = Duration::from_secs(5);

type Attempt<T> = Result<T, Box<dyn Error>>;

pub(super) fn run(args: &SettingsArgs) -> Outcome {
    let settings = args.load()?.settings;
    let (place, connection) = match (settings.port, &settings.unixsocket) {
        (0, Some(path)) => (path.display().to_string(), connect_unix(path)),
        _ => {
            let address = tcp_address(&settings).ok_or("bind has no address")?;
            (address.to_string(), connect_tcp(address, &settings))
        }
    };
    let answer = connection.and_then(|connection| ask(connection, &settings));
    let answer = answer.map_err(|cause| format!("no PONG from {place}: {cause}"))?;
    println!("{answer}");
    Ok(())
}

fn ask(mut connection: Connection, settings: &Settings) -> Attempt<&'static str> {
    if let Some(password) = &settings.requirepass {
        connection.call(&[b"AUTH", password.as_bytes()])?;
    }
    match connection.call(&[b"PING"]) {
        Ok(_) => Ok("PONG"),
        // The password may be hashed, or in flags that only the broker was given. A broker that
        // can refuse a command is serving.
        Err(remote::Error::Refused(text)) if text.starts_with("NOAUTH") => {
            Ok("up, and asks for a password")
        }
        Err(remote::Error::Refused(text)) if text.starts_with("NOPERM") => {
            Ok("up, and does not let the default user PING")
        }
        Err(error) => Err(error.into()),
    }
}

/// Where the broker is surest to be found: on a required address, and on loopback if it can be.
fn tcp_address(settings: &Settings) -> Option<SocketAddr> {
    let reachable = settings.bind.iter().map(|address| match address.ip {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (address.optional, Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (address.optional, Ipv6Addr::LOCALHOST.into()),
        ip => (address.optional, ip),
    });
    let (_, ip) = reachable.min_by_key(|(optional, ip)| (*optional, !ip.is_loopback()))?;
    let port = match settings.port {
        0 => settings.tls_port,
        plain => plain,
    };
    Some(SocketAddr::new(ip, port))
}

fn connect_tcp(address: SocketAddr, settings: &Settings) -> Attempt<Connection> {
    let socket = TcpStream::connect_timeout(&address, TIMEOUT)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    if settings.port != 0 {
        return Ok(Connection::over(socket));
    }
    let session = tls::session_with_self(settings, address.ip())?;
    Ok(Connection::over(rustls::StreamOwned::new(session, socket)))
}

fn connect_unix(path: &Path) -> Attempt<Connection> {
    let socket = UnixStream::connect(path)?;
    socket.set_read_timeout(Some(TIMEOUT))?;
    Ok(Connection::over(socket))
}
