//! `tls-port`, with our own client, redis-cli and redis-py.

use std::process::Command;
use std::{env, fs};

use millrace::remote::{self, Address, Connection, TlsFiles};
use rustix::process::Signal;

use super::{Scratch, assert_refuses, printed, redis_cli_path};
use crate::support::{Certificates, Client, PATIENCE, Port, Server, wait_until};

struct Secure {
    server: Server,
    files: Certificates,
    port: Port,
}

impl Secure {
    fn start(flags: &[&str]) -> Self {
        let (files, port) = (Certificates::generate(), Port::reserve());
        let number = port.number().to_string();
        let flags = [&files.flags(), &["--tls-port", &number][..], flags].concat();
        let server = Server::start_with(&flags);
        Self {
            server,
            files,
            port,
        }
    }

    /// A connection that has answered a PING.
    fn connect(
        &self,
        trusting: &Certificates,
        showing: Option<&Certificates>,
    ) -> Result<Connection, remote::Error> {
        let address = Address::parse(&format!("rediss://127.0.0.1:{}", self.port.number()))?;
        let files = TlsFiles {
            ca: Some((&trusting.ca).into()),
            identity: showing.map(|own| ((&own.cert).into(), (&own.key).into())),
        };
        let mut connection = Connection::open(&address, &files, PATIENCE)?;
        connection.call(&[b"PING"])?;
        Ok(connection)
    }
}

#[test]
fn clients_need_the_certificate_that_tls_auth_clients_asks_for() {
    let stranger = Certificates::generate();
    for (demand, admitted) in [
        ("yes", [true, false, false]),
        ("optional", [true, true, false]),
        ("no", [true, true, true]),
    ] {
        let tls = Secure::start(&["--tls-auth-clients", demand]);
        let clients = [Some(&tls.files), None, Some(&stranger)];
        let outcomes = clients.map(|showing| tls.connect(&tls.files, showing).is_ok());
        assert_eq!(outcomes, admitted, "{demand}");
    }
}

#[test]
fn a_large_entry_crosses_tls_both_ways() {
    let tls = Secure::start(&[]);
    let mut client = tls.connect(&tls.files, Some(&tls.files)).unwrap();
    let value: Vec<u8> = (0..=250).cycle().take(8 << 20).collect();
    client.call(&[b"XADD", b"s", b"*", b"f", &value]).unwrap();
    let entries = client.call(&[b"XRANGE", b"s", b"-", b"+"]).unwrap();
    let [entry] = entries.tuple().unwrap();
    let [_, fields] = entry.tuple().unwrap();
    let [_, read] = fields.tuple().unwrap();
    assert!(read.bytes().unwrap() == value);
}

#[test]
fn silent_and_plain_clients_of_the_tls_port_hold_nobody_up() {
    let tls = Secure::start(&[]);
    let _silent = Client::connect(tls.port.number()).unwrap();
    let mut plain = Client::connect(tls.port.number()).unwrap();
    assert!(plain.try_call("PING").is_err());
    tls.connect(&tls.files, Some(&tls.files)).unwrap();
}

#[test]
fn sighup_swaps_in_good_certificates_and_keeps_the_old_over_bad_ones() {
    let tls = Secure::start(&["--tls-auth-clients", "no"]);
    let mut connected = tls.connect(&tls.files, None).unwrap();
    let renewed = Certificates::generate();

    fs::copy(&renewed.cert, &tls.files.cert).unwrap();
    tls.server.signal(Signal::HUP);
    wait_until("the reload fails", || tls.server.log().contains("keeping"));
    tls.connect(&tls.files, None).unwrap();

    fs::copy(&renewed.key, &tls.files.key).unwrap();
    tls.server.signal(Signal::HUP);
    wait_until("the reload works", || tls.connect(&renewed, None).is_ok());
    assert!(tls.connect(&tls.files, None).is_err());
    connected.call(&[b"PING"]).unwrap();
}

#[test]
fn unusable_files_stop_start_up() {
    let (scratch, files) = (Scratch::new(), Certificates::generate());
    let port = scratch.port.number().to_string();
    let other = Certificates::generate();
    for (flag, path, cause) in [
        ("--tls-cert-file", "missing.pem", "missing.pem"),
        ("--tls-cert-file", &files.key, "no PEM certificate"),
        (
            "--tls-key-file",
            &files.cert,
            "no unencrypted PEM private key",
        ),
        ("--tls-key-file", &other.key, &other.key),
        ("--tls-ca-cert-file", "", "tls-auth-clients no"),
    ] {
        let mut command = scratch.millrace(&files.flags());
        command.args(["--port", "0", "--tls-port", &port, flag, path]);
        assert_refuses(&mut command, &[cause]);
    }
}

#[test]
fn ping_logs_in_over_tls_but_only_to_its_own_broker() {
    let scratch = Scratch::new();
    let port = scratch.port.number().to_string();
    let flags = ["--port", "0", "--tls-port", &port, "--requirepass", "x"];
    let (own, other) = (Certificates::generate(), Certificates::generate());
    let _broker = scratch.start(&[&own.flags(), &flags[..]].concat(), &[]);
    let mut ping = scratch.millrace(&["ping"]);
    assert_refuses(ping.args(other.flags()).args(flags), &["tls-cert-file"]);
}

#[test]
#[ignore = "needs Redis"]
fn redis_cli_works_over_each_version_of_tls() {
    for version in ["TLSv1.2", "TLSv1.3"] {
        let tls = Secure::start(&["--tls-protocols", version]);
        let Certificates { ca, cert, key, .. } = &tls.files;
        let mut cli = Command::new(redis_cli_path());
        cli.args(["--tls", "--cacert", ca, "--cert", cert, "--key", key]);
        cli.args(["-p", &tls.port.number().to_string()]);
        assert_eq!(printed(cli.args(["XADD", "s", "1-1", "f", "v"])), "1-1");
    }
}

#[test]
#[ignore = "needs redis-py, in REDIS_PY_PYTHON or python3"]
fn redis_py_logs_in_over_tls() {
    const SCRIPT: &str = "
import sys, redis
client = redis.from_url(sys.argv[1], decode_responses=True)
client.xadd('s', {'f': 'v'}, id='1-1')
print(client.acl_whoami(), client.xrange('s'))";
    let tls = Secure::start(&["--user", "app on >secret ~s +@all"]);
    let Certificates { ca, cert, key, .. } = &tls.files;
    let url = format!(
        "rediss://app:secret@127.0.0.1:{}?ssl_ca_certs={ca}&ssl_certfile={cert}&ssl_keyfile={key}",
        tls.port.number()
    );
    let mut python = Command::new(env::var("REDIS_PY_PYTHON").unwrap_or("python3".into()));
    let output = printed(python.args(["-c", SCRIPT, &url]));
    assert_eq!(output, "app [('1-1', {'f': 'v'})]");
}
