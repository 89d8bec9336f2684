//! A web server on loopback, whose answers a test sets.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

#[derive(Clone)]
pub enum Answer {
    Body(Vec<u8>),
    Status(u16),
    Redirect(String),
    /// The body, for a request that has this line in its head. Any other is refused.
    Guarded(&'static str, Vec<u8>),
    /// These bytes exactly, and then the connection is closed.
    Raw(&'static str),
    /// These bytes exactly, and then nothing until the client leaves.
    Stall(&'static str),
}

#[derive(Clone)]
pub struct Server {
    base: String,
    answers: Arc<Mutex<HashMap<String, Answer>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Server {
    pub fn start() -> Self {
        Self::listen("http", |stream| stream)
    }

    /// Serves HTTPS with the certificate and the key in one PEM file.
    #[cfg(target_os = "linux")]
    #[allow(deprecated, reason = "the program's own provider is the only one that is built")]
    pub fn start_tls(pem: &std::path::Path) -> Self {
        use rustls::pki_types::pem::PemObject;
        let config = rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![PemObject::from_pem_file(pem).unwrap()], PemObject::from_pem_file(pem).unwrap());
        let config = Arc::new(config.unwrap());
        Self::listen("https", move |stream| {
            rustls::StreamOwned::new(rustls::ServerConnection::new(config.clone()).unwrap(), stream)
        })
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{path}", self.base)
    }

    pub fn on(&self, path: &str, answer: Answer) -> &Self {
        self.answers.lock().unwrap().insert(path.to_owned(), answer);
        self
    }

    pub fn serve(&self, path: &str, body: impl Into<Vec<u8>>) -> &Self {
        self.on(path, Answer::Body(body.into()))
    }

    /// The head of each request since this was last called.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    fn listen<S>(scheme: &str, wrap: impl Fn(std::net::TcpStream) -> S + Send + 'static) -> Self
    where
        S: Read + Write + Send + 'static,
    {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let base = format!("{scheme}://{}", listener.local_addr().unwrap());
        let server = Self { base, answers: Arc::default(), requests: Arc::default() };
        let handle = server.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let (server, stream) = (server.clone(), wrap(stream));
                thread::spawn(move || server.answer(stream));
            }
        });
        handle
    }

    fn answer(&self, mut stream: impl Read + Write) -> std::io::Result<()> {
        let lines = BufReader::new(&mut stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
        let head = lines.collect::<Vec<_>>().join("\n");
        let found = self.answers.lock().unwrap().get(head.split(' ').nth(1).unwrap_or_default()).cloned();
        self.requests.lock().unwrap().push(head.clone());
        let (status, extra, body) = match found.unwrap_or(Answer::Status(404)) {
            Answer::Guarded(line, _) if !head.contains(line) => (401, String::new(), Vec::new()),
            Answer::Body(body) | Answer::Guarded(_, body) => (200, String::new(), body),
            Answer::Status(status) => (status, String::new(), Vec::new()),
            Answer::Redirect(to) => (302, format!("Location: {to}\r\n"), Vec::new()),
            Answer::Raw(bytes) => return stream.write_all(bytes.as_bytes()),
            Answer::Stall(bytes) => return stream.write_all(bytes.as_bytes()).and(stream.read(&mut [0]).map(drop)),
        };
        write!(stream, "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n{extra}\r\n", body.len())?;
        stream.write_all(&body).and(stream.flush())
    }
}
