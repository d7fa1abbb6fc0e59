use tokio::io::AsyncWriteExt;
use tokio::task::spawn_local;

use super::*;
use crate::config::Compression;
use crate::export::transport::Payload;
use crate::net::is_loopback;
use crate::net::testing::{closed_port, local, read_head, scripted, tcp};

fn gzipped(length: usize, cut: usize) -> Vec<u8> {
    let payload = Payload::new(&vec![b'x'; length], Compression::Gzip);
    let body = &payload.stored()[..payload.len() - cut];
    let head = format!("HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

#[test]
fn one_connection_serves_every_request() {
    local(async {
        let (address, log) = echo().await;
        let mut client = client(&format!("http://localhost:{}/m?a=1", address.port()), &Access::default());
        assert_eq!(get(&mut client, None).await.unwrap(), "/m?a=1");
        assert_eq!(get(&mut client, Some("/version")).await.unwrap(), "/version");
        assert_eq!(get(&mut client, Some("/dir/go?/there")).await.unwrap(), "/there");
        let fetched = client.get(None, "a/b", &mut Vec::new(), CAP, LONG).await.unwrap();
        assert_eq!(fetched.content_type, "text/x");

        let log = log.borrow();
        assert!(log.iter().all(|(_, peer)| *peer == log[0].1));
        assert_eq!(log[4].0["accept"], "a/b");
        assert_eq!(log[4].0["accept-encoding"], "identity");
        assert_eq!(log[4].0["user-agent"], concat!("infertap/", env!("CARGO_PKG_VERSION")));
    });
}

#[test]
fn a_connection_that_the_server_closes_is_replaced_silently() {
    const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
    local(async {
        let closes_on_the_next_request = tcp(|mut stream| async move {
            read_head(&mut stream).await;
            stream.write_all(ANSWER).await.unwrap();
            read_head(&mut stream).await;
        });
        for address in [closes_on_the_next_request.await, scripted(ANSWER).await] {
            let mut client = plain(address);
            for _ in 0..3 {
                assert_eq!(get(&mut client, None).await.unwrap(), "ok");
            }
        }
    });
}

#[test]
fn an_answer_that_came_too_late_is_never_taken_for_the_next() {
    local(async {
        let address = testing::http(|request, _| async move {
            if request.uri() == "/slow" {
                std::future::pending::<()>().await;
            }
            respond(200, "text/x", request.uri().to_string())
        });
        let mut client = plain(address.await);
        get(&mut client, None).await.unwrap();
        let late = client.get(Some("/slow"), "*/*", &mut Vec::new(), CAP, Duration::from_millis(30)).await;
        assert_eq!(late, Err(Error::Timeout));
        assert_eq!(get(&mut client, None).await.unwrap(), "/metrics");
    });
}

#[test]
fn errors_are_told_apart() {
    local(async {
        for (answer, reason) in [
            (b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nshort".to_vec(), "dropped"),
            (b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n".to_vec(), "dropped"),
            (Vec::new(), "dropped"),
            (b"SSH-2.0\r\n\r\n".to_vec(), "protocol"),
            (gzipped(5000, 4), "protocol"),
            (gzipped(CAP + 1, 0), "too_large"),
            (b"HTTP/1.1 200 OK\r\ncontent-length: 99999999999\r\n\r\n".to_vec(), "too_large"),
        ] {
            let error = get(&mut plain(scripted(answer).await), None).await.unwrap_err();
            assert_eq!(error.reason(), reason, "{error}");
        }
        let loading = scripted("HTTP/1.1 503 No\r\ncontent-length: 4\r\n\r\nwait").await;
        assert_eq!(get(&mut plain(loading), None).await, Err(Error::Status(503)));
        let (_socket, closed) = closed_port();
        assert_eq!(get(&mut plain(closed), None).await, Err(Error::Refused));
    });
}

#[test]
fn bodies_are_read_up_to_the_cap() {
    local(async {
        let until_close = [b"HTTP/1.0 200 OK\r\n\r\n".as_slice(), &vec![b'x'; CAP]].concat();
        for answer in [gzipped(CAP, 0), until_close] {
            assert!(get(&mut plain(scripted(answer).await), None).await.unwrap() == "x".repeat(CAP));
        }
    });
}

#[test]
fn endless_bodies_take_turns_and_are_cut_off() {
    local(async {
        let address = tcp(|mut stream| async move {
            read_head(&mut stream).await;
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            while stream.write_all(&[b'x'; 16 << 10]).await.is_ok() {}
        })
        .await;
        let fetches = [(); 12].map(|()| spawn_local(async move { get(&mut plain(address), None).await }));
        for fetch in fetches {
            assert_eq!(fetch.await.unwrap(), Err(Error::TooLarge));
        }
    });
}

#[test]
fn a_target_that_stalls_in_a_large_page_holds_up_no_other_unless_memory_is_short() {
    local(async {
        let stalling = tcp(|mut stream| async move {
            read_head(&mut stream).await;
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {CAP}\r\n\r\n");
            stream.write_all(&[head.as_bytes(), &vec![b'x'; CAP - 1]].concat()).await.unwrap();
            std::future::pending::<()>().await;
        })
        .await;
        let stalled = spawn_local(async move { get(&mut plain(stalling), None).await });
        let large = scripted(gzipped(CAP, 0)).await;
        for _ in 0..3 {
            assert_eq!(get(&mut plain(large), None).await.unwrap().len(), CAP);
        }
        assert!(!stalled.is_finished());

        crate::budget::set_buffer_room(CAP * 3 / 2);
        assert_eq!(get(&mut plain(large), None).await.unwrap().len(), CAP);
        assert_eq!(stalled.await.unwrap(), Err(Error::OverBudget));
    });
}

#[test]
fn redirects_stay_on_the_host() {
    local(async {
        let (address, log) = echo().await;
        let mut client = plain(address);
        for (location, path) in [("next?a=b:c", "/dir/next?a=b:c"), (&format!("//{address}/x"), "/x")] {
            assert_eq!(get(&mut client, Some(&format!("/dir/go?{location}"))).await.unwrap(), path);
        }
        let elsewhere = format!("/dir/go?http://localhost:{}/x", address.port());
        assert_eq!(get(&mut client, Some(&elsewhere)).await, Err(Error::Redirect("leads to another host")));
        assert_eq!(log.borrow().len(), 5);
        assert_eq!(get(&mut client, Some("/loop")).await.unwrap_err().reason(), "redirect");
    });
}

#[test]
fn loopback_is_known_by_name_and_by_address() {
    for host in ["localhost", "LocalHost.", "127.8.0.1", "[::1]", "[::ffff:127.0.0.1]"] {
        assert!(is_loopback(&format!("http://{host}/").parse().unwrap()), "{host}");
    }
    for host in ["localhost.invalid", "192.0.2.1", "localhost@backend.invalid"] {
        assert!(!is_loopback(&format!("http://{host}/").parse().unwrap()), "{host}");
    }
}
