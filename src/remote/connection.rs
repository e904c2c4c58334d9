//! One logged-in connection: send commands, then take their replies in order.
//!
//! The end of a reply is found here, as its bytes arrive, and only then is it decoded. The decoder
//! would rescan a partial reply from its start, and recurse as deep as a server cares to nest.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use bytes::Bytes;
use redis_protocol::resp2::decode::decode_bytes;

use super::{Address, Error, Pipeline, Reply, TlsFiles};

const READ_BUFFER_BYTES: usize = 256 << 10;
const MAX_LINE_BYTES: u64 = 64 << 10;
const MAX_DEPTH: usize = 16;
const NOT_RESP: Error = Error::Unexpected("RESP; check the port, and redis:// against rediss://");

trait Transport: Read + Write + Send {}
impl<T: Read + Write + Send> Transport for T {}

/// After any error but [`Error::Refused`], the connection is out of step and must be dropped.
pub struct Connection {
    stream: BufReader<Box<dyn Transport>>,
    line: Vec<u8>,
}

impl Connection {
    /// Connects, logs in and selects the database. `timeout` bounds each wait for the server.
    pub fn open(address: &Address, tls: &TlsFiles, timeout: Duration) -> Result<Self, Error> {
        let socket = connect(address, timeout)?;
        let mut connection = if address.tls {
            let session = tls.session(&address.host)?;
            Self::over(rustls::StreamOwned::new(session, socket))
        } else {
            Self::over(socket)
        };
        connection.log_in(address)?;
        if address.database != 0 {
            connection.call(&[b"SELECT", address.database.to_string().as_bytes()])?;
        }
        Ok(connection)
    }

    /// Speaks over a stream that is already connected, without logging in.
    pub fn over(transport: impl Read + Write + Send + 'static) -> Self {
        Self {
            stream: BufReader::with_capacity(READ_BUFFER_BYTES, Box::new(transport)),
            line: Vec::new(),
        }
    }

    fn log_in(&mut self, address: &Address) -> Result<(), Error> {
        let outcome = match (&address.user, &address.password) {
            (None, None) => return Ok(()),
            (None, Some(password)) => self.call(&[b"AUTH", password]),
            (Some(user), password) => {
                self.call(&[b"AUTH", user, password.as_deref().unwrap_or_default()])
            }
        };
        match outcome {
            // An unknown-command error repeats the arguments.
            Err(Error::Refused(message)) if message.contains("unknown command") => {
                Err(Error::Refused("the server has no AUTH command".to_owned()))
            }
            outcome => outcome.map(drop),
        }
    }

    /// Sends one command and waits for its reply.
    pub fn call(&mut self, args: &[&[u8]]) -> Result<Reply, Error> {
        let mut pipeline = Pipeline::default();
        pipeline.push(args);
        self.send(&pipeline)?;
        self.receive()
    }

    pub fn send(&mut self, pipeline: &Pipeline) -> Result<(), Error> {
        let transport = self.stream.get_mut();
        transport.write_all(pipeline.bytes())?;
        Ok(transport.flush()?)
    }

    pub fn receive(&mut self) -> Result<Reply, Error> {
        let mut encoded = Vec::new();
        self.receive_encoded(&mut encoded)?;
        let (frame, _) = decode_bytes(&Bytes::from(encoded))
            .ok()
            .flatten()
            .ok_or(NOT_RESP)?;
        Ok(Reply(frame))
    }

    /// Appends the next value to `out` as it came, for callers that only pass it on.
    pub fn receive_encoded(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        self.read_first_line()?;
        self.finish_value(out, 0)
    }

    /// Takes only an array's header. Its items are then received one by one, in bounded memory.
    pub fn receive_array_len(&mut self) -> Result<usize, Error> {
        self.read_first_line()?;
        match self.line.first() {
            Some(b'*') => self.announced_len(),
            _ => Err(Error::Unexpected("an array")),
        }
    }

    fn read_first_line(&mut self) -> Result<(), Error> {
        self.read_line()?;
        match self.line.strip_prefix(b"-") {
            Some(text) => Err(Error::Refused(
                String::from_utf8_lossy(text.trim_ascii()).into(),
            )),
            None => Ok(()),
        }
    }

    fn read_line(&mut self) -> Result<(), Error> {
        self.line.clear();
        match (&mut self.stream)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut self.line)?
        {
            0 => Err(Error::Closed),
            _ if self.line.ends_with(b"\r\n") => Ok(()),
            _ => Err(NOT_RESP),
        }
    }

    /// The length on the current line; a nil has none to read.
    fn announced_len(&self) -> Result<usize, Error> {
        match self.line.get(1..).map(<[u8]>::trim_ascii_end) {
            Some(b"-1") => Ok(0),
            digits => digits
                .and_then(|d| str::from_utf8(d).ok()?.parse().ok())
                .ok_or(NOT_RESP),
        }
    }

    /// Appends the value that the current line opens.
    fn finish_value(&mut self, out: &mut Vec<u8>, depth: usize) -> Result<(), Error> {
        out.extend_from_slice(&self.line);
        match self.line.as_slice() {
            [b'+' | b'-' | b':', ..] | b"$-1\r\n" => Ok(()),
            [b'$', ..] => self.read_exactly(self.announced_len()?.saturating_add(2), out),
            [b'*', ..] if depth < MAX_DEPTH => (0..self.announced_len()?).try_for_each(|_| {
                self.read_line()?;
                self.finish_value(out, depth + 1)
            }),
            _ => Err(NOT_RESP),
        }
    }

    /// Grows `out` only as bytes arrive, whatever length was announced.
    fn read_exactly(&mut self, mut len: usize, out: &mut Vec<u8>) -> Result<(), Error> {
        while len > 0 {
            let buffered = match self.stream.fill_buf() {
                Ok([]) => return Err(Error::Closed),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                buffered => buffered?,
            };
            let taken = len.min(buffered.len());
            out.extend_from_slice(&buffered[..taken]);
            self.stream.consume(taken);
            len -= taken;
        }
        Ok(())
    }
}

fn connect(address: &Address, timeout: Duration) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for candidate in (address.host.as_str(), address.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&candidate, timeout));
    }
    let socket = outcome?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    Ok(socket)
}
