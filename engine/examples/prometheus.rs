//! Serves a busy database's metrics at `/metrics`, and its health at `/health`, on loopback.
//!
//!     cargo run -p seekless --features metrics --example prometheus -- [PORT]

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Duration;

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use seekless::{Db, Options};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn take_orders(db: &Db) -> seekless::Result<()> {
    for number in 0u64.. {
        db.get(format!("order/{}", number / 2))?;
        db.put(format!("order/{}", number % 10_000), [b'x'; 500])?;
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

/// A real service would add these two routes to its own HTTP server.
fn answer(path: &str, db: &Db, recorder: &PrometheusHandle) -> (&'static str, String) {
    match path {
        "/metrics" => {
            db.report_metrics("orders");
            ("200 OK", recorder.render())
        }
        "/health" => {
            let health = db.health();
            let status = if health.accepts_writes() { "200 OK" } else { "503 Service Unavailable" };
            (status, format!("{health}\n"))
        }
        _ => ("404 Not Found", String::new()),
    }
}

fn serve(mut client: TcpStream, db: &Db, recorder: &PrometheusHandle) -> Result<()> {
    client.set_read_timeout(Some(Duration::from_secs(2)))?;
    let lines = BufReader::new(&client).lines().map_while(std::result::Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (status, body) = answer(path, db, recorder);
    let headers = "Content-Type: text/plain; version=0.0.4\r\nConnection: close";
    let length = body.len();
    Ok(write!(client, "HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}")?)
}

fn main() -> Result<()> {
    let port = std::env::args().nth(1).map_or(Ok(0), |port| port.parse())?;
    let recorder = PrometheusBuilder::new().install_recorder()?;
    let folder = tempfile::tempdir()?;
    let db = Db::open_with(folder.path(), Options::default().write_buffer_bytes(256 << 10))?;
    let writer = db.clone();
    std::thread::spawn(move || take_orders(&writer).inspect_err(|error| eprintln!("{error}")));

    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    println!("http://{}/metrics", listener.local_addr()?);
    for client in listener.incoming() {
        if let Err(error) = serve(client?, &db, &recorder) {
            eprintln!("{error}");
        }
    }
    Ok(())
}

#[test]
fn the_metrics_are_those_of_the_database() -> Result<()> {
    let recorder = PrometheusBuilder::new().install_recorder()?;
    let folder = tempfile::tempdir()?;
    let db = Db::open(folder.path())?;
    (0..3).try_for_each(|number| db.put([number], ""))?;
    let assert_has = |line: &str| {
        let (_, page) = answer("/metrics", &db, &recorder);
        assert!(page.lines().any(|other| other == line), "no {line} in {page}");
    };
    assert_has(r#"seekless_commits_total{database="orders"} 3"#);
    assert_has(r#"seekless_syncs_within_seconds_total{database="orders",le="+Inf"} 3"#);
    assert_has(r#"seekless_health{database="orders",state="healthy"} 1"#);

    db.close()?;
    assert_has(r#"seekless_health{database="orders",state="healthy"} 0"#);
    assert_has(r#"seekless_health{database="orders",state="stopped"} 1"#);
    assert_has(r#"seekless_position{database="orders"} 3"#);
    assert_eq!(answer("/health", &db, &recorder).0, "503 Service Unavailable");

    let db = Db::open(folder.path())?;
    db.put("after reopening", "")?;
    let (_, page) = answer("/metrics", &db, &recorder);
    assert!(page.contains("seekless_commits_total{database=\"orders\"} 4\n"), "{page}");
    Ok(())
}
