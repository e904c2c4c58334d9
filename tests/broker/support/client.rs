//! A small blocking client. The `try_` methods are for tests that expect the server to vanish.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::thread;

use super::{PATIENCE, Reply, split};

pub struct Client {
    input: BufReader<TcpStream>,
}

/// A command as clients send it: an array of bulk strings.
pub fn encode(words: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut request = format!("*{}\r\n", words.len()).into_bytes();
    for word in words.iter().map(AsRef::as_ref) {
        request.extend_from_slice(format!("${}\r\n", word.len()).as_bytes());
        request.extend_from_slice(word);
        request.extend_from_slice(b"\r\n");
    }
    request
}

impl Client {
    pub fn connect(port: u16) -> io::Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let input = BufReader::new(socket);
        Ok(Self { input })
    }

    pub fn socket(&self) -> &TcpStream {
        self.input.get_ref()
    }

    #[track_caller]
    pub fn send_raw(&mut self, bytes: &[u8]) {
        self.socket().write_all(bytes).expect("sending a request");
    }

    /// Sends a shell-quoted line without waiting for the reply.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        self.send_raw(&encode(&split(line)));
    }

    pub fn try_receive(&mut self) -> io::Result<Reply> {
        Reply::read(&mut self.input)
    }

    #[track_caller]
    pub fn receive(&mut self) -> Reply {
        self.try_receive().expect("receiving a reply")
    }

    pub fn try_call(&mut self, line: &str) -> io::Result<Reply> {
        self.socket().write_all(&encode(&split(line)))?;
        self.try_receive()
    }

    /// Runs a shell-quoted line. An error reply is returned like any other.
    #[track_caller]
    pub fn call(&mut self, line: &str) -> Reply {
        self.send(line);
        self.receive()
    }

    #[track_caller]
    pub fn call_args(&mut self, words: &[impl AsRef<[u8]>]) -> Reply {
        self.send_raw(&encode(words));
        self.receive()
    }

    /// Runs a line that must succeed.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> Reply {
        let reply = self.call(line);
        assert!(!reply.is_error(), "{line} gave {reply}");
        reply
    }

    /// Sends all the lines at once, and returns a reply for each.
    #[track_caller]
    pub fn pipeline(&mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Reply> {
        let requests = lines.into_iter().map(|line| encode(&split(line.as_ref())));
        let requests: Vec<_> = requests.collect();
        self.exchange(&requests.concat(), requests.len())
            .expect("running a pipeline")
    }

    /// Reads `count` replies while it writes, so that neither side's buffers can fill and stall.
    pub fn exchange(&mut self, requests: &[u8], count: usize) -> io::Result<Vec<Reply>> {
        let mut output = self.socket().try_clone()?;
        thread::scope(|scope| {
            // A failed write shows as a missing reply.
            scope.spawn(move || output.write_all(requests));
            (0..count).map(|_| self.try_receive()).collect()
        })
    }

    /// The value of one field of INFO.
    #[track_caller]
    pub fn info(&mut self, field: &str) -> String {
        let info = self.run("INFO everything");
        let mut lines = info.text().lines();
        let value = lines.find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
        value.expect("the field is in INFO").to_owned()
    }

    /// Waits for the server's next move: true if it closes the connection, false if it sends more.
    pub fn is_closed(&mut self) -> bool {
        match self.input.fill_buf() {
            Ok(bytes) => bytes.is_empty(),
            Err(error) => error.kind() == io::ErrorKind::ConnectionReset,
        }
    }
}
