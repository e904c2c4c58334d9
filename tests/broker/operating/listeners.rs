//! Ports, sockets and directories that can or cannot be had.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;

use millrace::remote::Connection;

use super::{Scratch, assert_refuses, printed};
use crate::support::Server;

#[test]
fn a_taken_port_gets_one_clear_line() {
    let server = Server::start();
    let (scratch, port) = (Scratch::new(), server.port().to_string());
    assert_refuses(
        &mut scratch.millrace(&["--port", &port]),
        &[&port, "in use"],
    );
}

#[test]
fn a_start_up_error_is_printed_once_wherever_the_log_goes() {
    let server = Server::start();
    let (scratch, port) = (Scratch::new(), server.port().to_string());
    for flag in ["--loglevel=notice", "--loglevel=nothing", "--logfile=log"] {
        let errors = printed(&mut scratch.millrace(&["--port", &port, flag]));
        assert_eq!(errors.matches("in use").count(), 1, "{flag}: {errors}");
    }
    let log = fs::read_to_string(scratch.path("log")).unwrap();
    assert!(log.contains("in use"), "{log}");
}

#[test]
fn a_directory_in_use_gets_one_clear_line() {
    let server = Server::start();
    let (scratch, dir) = (Scratch::new(), server.dir().display().to_string());
    assert_refuses(&mut scratch.millrace(&["--dir", &dir]), &[&dir, "in use"]);
    server.client().run("XADD s * f v");
}

#[test]
fn an_unwritable_directory_gets_one_clear_line() {
    let scratch = Scratch::new();
    // Permissions would not stop root.
    let dir = scratch.write("file", "") + "/data";
    assert_refuses(&mut scratch.millrace(&["--dir", &dir]), &[&dir]);
}

#[test]
fn a_directory_with_redis_data_gets_a_warning() {
    let mut server = Server::start();
    fs::write(server.dir().join("dump.rdb"), "REDIS").unwrap();
    server.restart();
    assert!(server.log().contains("millrace copy"));
}

#[test]
fn a_unix_socket_serves_with_its_permissions_and_is_taken_over_after_a_kill() {
    let scratch = Scratch::new();
    let path = scratch.path("socket");
    let flags = [
        "--port",
        "0",
        "--unixsocket",
        &path,
        "--unixsocketperm",
        "760",
    ];
    for length in 1..=2 {
        let _broker = scratch.start(&flags, &[]);
        let mode = fs::metadata(&path).unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o760);
        let mut client = Connection::over(UnixStream::connect(&path).unwrap());
        client.call(&[b"XADD", b"s", b"*", b"f", b"v"]).unwrap();
        let reply = client.call(&[b"XLEN", b"s"]).unwrap();
        assert_eq!(reply.integer::<u64>().unwrap(), length);
    }
}

#[test]
fn a_unix_socket_replaces_neither_a_live_socket_nor_a_file_and_goes_at_shutdown() {
    let scratch = Scratch::new();
    let (socket, file) = (scratch.path("socket"), scratch.write("file", "precious"));
    let mut server = Server::start_with(&["--unixsocket", &socket]);
    for path in [&socket, &file] {
        assert_refuses(
            &mut scratch.millrace(&["--unixsocket", path]),
            &[path, "in use"],
        );
    }
    assert_eq!(fs::read_to_string(file).unwrap(), "precious");
    UnixStream::connect(&socket).unwrap();
    server.terminate();
    assert!(!fs::exists(socket).unwrap());
}

#[test]
fn ping_tells_a_running_broker_from_a_stopped_one() {
    let scratch = Scratch::new();
    let broker = scratch.start(&["--requirepass", "right"], &[]);
    let ping = |password| scratch.millrace(&["ping", "--requirepass", password]);
    assert_eq!(printed(&mut ping("right")), "PONG");
    assert_refuses(&mut ping("wrong"), &["WRONGPASS"]);
    assert!(ping("").output().unwrap().status.success());
    drop(broker);
    assert_refuses(&mut ping("right"), &["no PONG from 127.0.0.1:"]);
}
