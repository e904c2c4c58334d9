//! Passwords, permissions, host names and TLS.

use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::{Response, Site, exchange};
use crate::support::Certificates;

const GUARDED: [&str; 8] = [
    "/",
    "/main.js",
    "/metrics",
    "/api/streams",
    "/api/stream?stream=orders",
    "/api/consumers?stream=orders&group=g",
    "/api/pending?stream=orders&group=g",
    "/api/messages?stream=orders",
];

fn get_as(site: &Site, login: &str, host: &str, path: &str) -> Response {
    let login = BASE64_STANDARD.encode(login);
    site.get_with(
        path,
        &format!("Host: {host}\r\nAuthorization: Basic {login}"),
    )
}

#[test]
fn with_a_password_only_the_health_check_is_open() {
    let site = Site::start(&["--requirepass", "s:ecret"]);
    site.run(&["AUTH s:ecret", "XGROUP CREATE orders g 0 MKSTREAM"]);
    assert_eq!(site.get("/healthz").body, "ok\n");
    for path in GUARDED {
        let refusal = site.get(path);
        assert_eq!(refusal.status, 401, "{path}");
        assert!(refusal.head.contains("www-authenticate: Basic"));
        for (login, status) in [
            ("default:s:ecret", 200),
            (":s:ecret", 200),
            ("default:s", 401),
            ("nobody:s:ecret", 401),
            ("default", 401),
        ] {
            let response = get_as(&site, login, "broker.example", path);
            assert_eq!(response.status, status, "{login} at {path}");
        }
    }
    let garbled = site.get_with("/", "Host: localhost\r\nAuthorization: Basic ???");
    assert_eq!(garbled.status, 401);
}

#[test]
fn without_a_password_only_known_host_names_are_served() {
    let site = Site::start(&["--http-hosts", "broker,mq.example"]);
    site.run(&["XGROUP CREATE orders g 0 MKSTREAM"]);
    for (host, status) in [
        ("LocalHost:8080", 200),
        ("127.0.0.1", 200),
        ("[::1]:8080", 200),
        ("MQ.example:80", 200),
        ("other.example", 403),
        ("localhost.other.example", 403),
        ("127.0.0.1.other.example", 403),
        ("", 403),
    ] {
        let header = format!("Host: {host}");
        for path in GUARDED {
            assert_eq!(site.get_with(path, &header).status, status, "{host}{path}");
        }
        assert_eq!(get_as(&site, "default:any", host, "/").status, status);
        assert_eq!(site.get_with("/healthz", &header).status, 200);
    }
}

#[test]
fn users_see_only_what_their_commands_and_keys_allow() {
    let site = Site::start(&[
        "--user",
        "reader on >pw %R~orders %W~private +@read",
        "--user",
        "scraper on >pw %R~* +info +xinfo|groups",
        "--user",
        "producer on >pw ~* +xadd",
    ]);
    site.run(&[
        "XADD private * card 1234",
        "XADD orders * item tea",
        "XGROUP CREATE orders g 0",
        "XPOLICY SET orders GROUP g MAX-DELIVERIES 1 DEAD-LETTER private",
    ]);
    let get = |user: &str, path| get_as(&site, &format!("{user}:pw"), "localhost", path);
    let statuses = |user| GUARDED.map(|path| get(user, path).status);
    assert_eq!(statuses("reader"), [200; 8]);
    assert_eq!(
        statuses("scraper"),
        [200, 200, 200, 200, 200, 403, 403, 403]
    );
    assert_eq!(
        statuses("producer"),
        [200, 200, 403, 403, 403, 403, 403, 403]
    );

    let metrics = get("reader", "/metrics").body;
    assert!(metrics.contains("millrace_streams 1\n"), "{metrics}");
    assert!(!metrics.contains("private") && !metrics.contains("millrace_clients"));
    let metrics = get("scraper", "/metrics").body;
    assert!(metrics.contains("private") && metrics.contains("millrace_clients"));
    let overview = get("reader", "/api/streams").body;
    assert!(overview.contains(r#""dead_letters":0"#) && overview.contains(r#""server":null"#));
    let hidden = get("reader", "/api/messages?stream=private");
    let absent = get("reader", "/api/messages?stream=absent");
    assert_eq!((hidden.status, hidden.body), (404, absent.body));
}

#[test]
fn with_certificates_the_port_speaks_only_tls() {
    let certificates = Certificates::generate();
    let site = Site::start(&[&certificates.flags()[..], &["--tls-auth-clients", "no"]].concat());
    let mut roots = RootCertStore::empty();
    let authority = CertificateDer::from_pem_file(&certificates.ca).unwrap();
    roots.add(authority).unwrap();
    let config = ClientConfig::builder_with_provider(millrace::tls::provider());
    let config = config.with_safe_default_protocol_versions().unwrap();
    let config = config.with_root_certificates(roots);
    let name = "localhost".try_into().unwrap();
    let tls = ClientConnection::new(Arc::new(config.with_no_client_auth()), name).unwrap();
    let socket = StreamOwned::new(tls, site.connect());
    let response = exchange(socket, "/metrics", "Host: localhost");
    assert!(response.body.contains("millrace_streams 0\n"));

    let (mut plain, mut answer) = (site.connect(), Vec::new());
    plain.write_all(b"GET /healthz HTTP/1.0\r\n\r\n").unwrap();
    _ = plain.read_to_end(&mut answer);
    assert!(!answer.starts_with(b"HTTP"));
}
