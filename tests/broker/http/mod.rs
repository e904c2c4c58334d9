//! The HTTP port. The console's pages are tested in a browser, under tests/console.

mod access;
mod api;
mod health;
mod metrics;

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::time::SystemTime;

use serde_json::Value;

use crate::support::{PATIENCE, Port, Server};

struct Site {
    server: Server,
    port: Port,
}

struct Response {
    status: u16,
    head: String,
    body: String,
}

impl Site {
    fn start(flags: &[&str]) -> Self {
        let port = Port::reserve();
        let number = port.number().to_string();
        let server = Server::start_with(&[&["--http-port", &number], flags].concat());
        Self { server, port }
    }

    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port.number())).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    fn get_with(&self, path: &str, headers: &str) -> Response {
        exchange(self.connect(), path, headers)
    }

    fn get(&self, path: &str) -> Response {
        self.get_with(path, "Host: localhost")
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        let body = self.get(path).body;
        serde_json::from_str(&body).expect(&body)
    }

    #[track_caller]
    fn run(&self, lines: &[&str]) {
        let mut client = self.server.client();
        lines.iter().for_each(|line| _ = client.run(line));
    }
}

fn exchange(mut socket: impl Read + Write, path: &str, headers: &str) -> Response {
    let request = format!("GET {path} HTTP/1.1\r\nConnection: close\r\n{headers}\r\n\r\n");
    socket.write_all(request.as_bytes()).unwrap();
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").expect(&text);
    Response {
        status: head[9..12].parse().unwrap(),
        head: head.into(),
        body: body.into(),
    }
}

fn seconds_ago_ms(seconds: u64) -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64 - seconds * 1000
}
