//! Serves the `--metrics` page over HTTP, with a timeout for clients that are slow or silent.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::{Duration, Instant};

/// The limit on open connections. A further one evicts the oldest, so idle clients cannot shut
/// others out.
const MOST_CLIENTS: usize = 16;
const TIME_LIMIT: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: usize = 8 << 10;

pub(crate) fn serve(listener: TcpListener, page: impl Fn() -> String + Clone + Send + 'static) {
    thread::spawn(move || {
        let mut clients = VecDeque::<Weak<TcpStream>>::new();
        for client in listener.incoming() {
            let Ok(client) = client.map(Arc::new) else {
                // The process may be out of file handles, so pause instead of spinning.
                thread::sleep(Duration::from_millis(100));
                continue;
            };
            clients.retain(|client| client.strong_count() > 0);
            if clients.len() == MOST_CLIENTS
                && let Some(oldest) = clients.pop_front().and_then(|oldest| oldest.upgrade())
            {
                let _ = oldest.shutdown(Shutdown::Both);
            }
            clients.push_back(Arc::downgrade(&client));
            let page = page.clone();
            let _ = thread::Builder::new().spawn(move || answer(&client, page));
        }
    });
}

fn answer(mut client: &TcpStream, page: impl Fn() -> String) -> io::Result<()> {
    let request = read_request(client)?;
    let mut words = request.split_whitespace();
    let (method, target) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let (status, body) = match (method, target.split('?').next()) {
        ("GET" | "HEAD", Some("/metrics" | "/")) => ("200 OK", page()),
        ("GET" | "HEAD", _) => ("404 Not Found", "The figures are at /metrics.\n".into()),
        _ => ("405 Method Not Allowed", "The figures can only be read.\n".into()),
    };
    let head = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
        body.len()
    );
    client.set_write_timeout(Some(TIME_LIMIT))?;
    client.write_all((head + if method == "HEAD" { "" } else { &body }).as_bytes())
}

/// Reads up to the blank line after the headers.
fn read_request(mut client: &TcpStream) -> io::Result<String> {
    let (start, mut request, mut chunk) = (Instant::now(), String::new(), [0; 1024]);
    while !request.contains("\n\r\n") && !request.contains("\n\n") {
        // Once the time is used up, the timeout is zero, which `set_read_timeout` rejects. That
        // error ends the request.
        client.set_read_timeout(Some(TIME_LIMIT.saturating_sub(start.elapsed())))?;
        let size = client.read(&mut chunk)?;
        if size == 0 || request.len() > LONGEST_REQUEST {
            return Err(io::ErrorKind::InvalidData.into());
        }
        request += &String::from_utf8_lossy(&chunk[..size]);
    }
    Ok(request)
}
