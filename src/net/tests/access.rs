use std::fs;

use http_body_util::BodyExt;

use super::*;
use crate::config::Tls;
use crate::net::testing::{NAME, Pki, local};
use crate::net::{Body, Peer, Proxy};

fn secured(address: SocketAddr, tls: Tls) -> Client {
    client(&format!("https://{address}/metrics"), &Access { tls, ..Access::default() })
}

#[test]
fn files_are_read_again_when_they_rotate() {
    local(async {
        let (address, log) = echo().await;
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("token");
        let access = Access {
            header_files: [("X-Key".to_owned(), file.clone())].into(),
            bearer_token_file: Some(file.clone()),
            ..Access::default()
        };
        let mut client = client(&format!("http://{address}"), &access);
        assert_eq!(get(&mut client, None).await.unwrap_err().reason(), "credentials");
        for token in ["first", "other"] {
            fs::write(&file, format!("{token}\r\n")).unwrap();
            assert_eq!(get(&mut client, None).await.unwrap(), "/");
            let (headers, _) = log.borrow_mut().remove(0);
            assert_eq!(headers["authorization"], format!("Bearer {token}"));
            assert_eq!(headers["x-key"], token);
        }
        fs::write(&file, "hunter2\nmore").unwrap();
        let message = get(&mut client, None).await.unwrap_err().to_string();
        assert!(message.contains("one line") && !message.contains("hunter2"), "{message}");
    });
}

/// Posts with the token `0` to a server that takes only `accepted`. At each of the first `rotations`
/// refusals the token file moves on to the next number. Returns whether the last answer was a
/// refusal, and the tokens that the server saw.
async fn post_during_rotation(
    refusal: fn() -> http::Response<Body>,
    accepted: usize,
    rotations: usize,
) -> (bool, Vec<String>) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("token");
    fs::write(&file, "0").unwrap();
    let access = Access { bearer_token_file: Some(file.clone()), ..Access::default() };
    let tokens = Log::<String>::default();
    let seen = Rc::clone(&tokens);
    let address = testing::http(move |request, _| {
        let token = request.headers()["authorization"].to_str().unwrap().replace("Bearer ", "");
        let response = if token == accepted.to_string() { respond(200, "text/x", "") } else { refusal() };
        seen.borrow_mut().push(token);
        fs::write(&file, seen.borrow().len().min(rotations).to_string()).unwrap();
        async {
            assert_eq!(request.into_body().collect().await.unwrap().to_bytes(), "payload");
            response
        }
    });
    let mut peer = Peer::new(&format!("http://{}", address.await).parse().unwrap(), &access);
    let reply = peer.send(http::Method::POST, None, &[], Body::new("payload")).await.unwrap();
    (reply.status != 200 || reply.headers.contains_key("grpc-status"), tokens.take())
}

#[test]
fn refused_credentials_are_renewed_once_and_only_if_there_are_new_ones() {
    let http_refusal: fn() -> http::Response<Body> = || respond(401, "text/x", "");
    let grpc_refusal = || http::Response::builder().header("grpc-status", 16).body(Body::default()).unwrap();
    local(async {
        for refusal in [http_refusal, grpc_refusal] {
            assert_eq!(post_during_rotation(refusal, 1, 1).await, (false, vec!["0".into(), "1".into()]));
            assert_eq!(post_during_rotation(refusal, 2, 2).await, (true, vec!["0".into(), "1".into()]));
            assert_eq!(post_during_rotation(refusal, 1, 0).await, (true, vec!["0".into()]));
        }
        let forbidden = || respond(403, "text/x", "");
        assert_eq!(post_during_rotation(forbidden, 1, 1).await, (true, vec!["0".into()]));
    });
}

#[test]
fn credentials_reach_their_own_origin_only() {
    local(async {
        let ((home, home_log), (away, away_log)) = (echo().await, echo().await);
        let access = Access { headers: [("x-key".into(), "k".into())].into(), ..Access::default() };
        let mut client = client(&format!("http://Aladdin:open%20sesame@{home}/"), &access);
        assert_eq!(get(&mut client, Some(&format!("/dir/go?http://{away}/x"))).await.unwrap(), "/x");

        let (at_home, away) = (&home_log.borrow()[0].0, &away_log.borrow()[0].0);
        // The example in RFC 7617.
        assert_eq!(at_home["authorization"], "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");
        assert_eq!(at_home["host"], home.to_string());
        assert_eq!((away.get("authorization"), away.get("x-key")), (None, None));
    });
}

#[test]
fn a_pinned_address_keeps_the_name() {
    local(async {
        let ((backend, log), pki) = (echo().await, Pki::generate());
        let access = Access { tls: Tls { server_name: None, ..pki.client(true) }, ..Access::default() };
        let mut client =
            client(&format!("https://{NAME}/m"), &access).connect_to(pki.front(backend, true).await);
        assert_eq!(get(&mut client, None).await.unwrap(), "/m");
        assert_eq!(log.borrow()[0].0["host"], NAME);
        let downgrade = get(&mut client, Some(&format!("/dir/go?http://{NAME}:{}/", backend.port()))).await;
        assert_eq!(downgrade, Err(Error::Redirect("leads from https to http")));
    });
}

#[test]
fn tls_errors_name_the_setting_to_check() {
    local(async {
        let ((backend, log), pki, stranger) = (echo().await, Pki::generate(), Pki::generate());
        let (front, good) = (pki.front(backend, true).await, pki.client(true));
        for (address, tls, remedy) in [
            (front, stranger.client(true), "tls.ca_file"),
            (front, Tls { ca_file: None, ..good.clone() }, "tls.ca_file"),
            (front, Tls { server_name: None, ..good.clone() }, "tls.server_name"),
            (front, pki.client(false), "tls.cert_file"),
            (front, Tls { key_file: stranger.client(true).key_file, ..good.clone() }, "tls.key_file"),
            (backend, good.clone(), "use http://"),
        ] {
            let error = get(&mut secured(address, tls), None).await.unwrap_err();
            assert!(error.reason() == "tls" && error.to_string().contains(remedy), "{remedy}: {error}");
        }
        assert!(log.borrow().is_empty());
    });
}

#[test]
fn a_renewed_ca_is_used_without_a_restart() {
    local(async {
        let (old, new) = (Pki::generate(), Pki::generate());
        let mut client = secured(new.front(echo().await.0, false).await, old.client(false));
        assert_eq!(get(&mut client, None).await.unwrap_err().reason(), "tls");
        fs::copy(new.client(false).ca_file.unwrap(), old.client(false).ca_file.unwrap()).unwrap();
        assert_eq!(get(&mut client, None).await.unwrap(), "/metrics");
    });
}

#[test]
fn a_self_signed_certificate_is_trusted_if_it_is_in_the_file_and_current_and_has_the_name() {
    let certificate = |common_name: &str, alternative_names: &[&str], last_year| {
        let names: Vec<String> = alternative_names.iter().map(|name| name.to_string()).collect();
        let mut params = rcgen::CertificateParams::new(names).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, common_name);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        Pki::self_signed(params)
    };
    local(async {
        let (backend, _) = echo().await;
        let fetch = async |server: &Pki, trusted: &Pki| {
            let result =
                get(&mut secured(server.front(backend, false).await, trusted.client(false)), None).await;
            result.unwrap_or_else(|error| error.to_string())
        };
        for (pki, expected) in [
            (certificate("anything", &[NAME], 4000), "/metrics"),
            (certificate(NAME, &[], 4000), "/metrics"),
            (certificate("other.invalid", &[], 4000), "tls.server_name"),
            (certificate(NAME, &["other.invalid"], 4000), "tls.server_name"),
            (certificate(NAME, &[NAME], 2001), "renew"),
        ] {
            let outcome = fetch(&pki, &pki).await;
            assert!(outcome.contains(expected), "{expected}: {outcome}");
        }
        let look_alike = fetch(&certificate(NAME, &[NAME], 4000), &certificate(NAME, &[NAME], 4000)).await;
        assert!(look_alike.contains("tls.ca_file"), "{look_alike}");
    });
}

#[test]
fn a_refusal_that_comes_through_a_proxy_names_the_proxy() {
    local(async {
        let proxy = testing::scripted("HTTP/1.1 403 No\r\ncontent-length: 0\r\n\r\n").await;
        for scheme in ["http", "https"] {
            let url = format!("{scheme}://{NAME}").parse().unwrap();
            let variable = |name: &str| name.starts_with("HTTP").then(|| format!("http://u:hunter2@{proxy}"));
            let mut peer = Peer::new(&url, &Access::default()).via(Proxy::choose(&url, false, variable));
            let error =
                peer.send(http::Method::POST, None, &[], Body::default()).await.err().unwrap().to_string();
            assert!(
                error.contains(&format!("the proxy at http://{proxy}")) && error.contains("403"),
                "{error}"
            );
            assert!(!error.contains("hunter2"), "{error}");
        }
    });
}
