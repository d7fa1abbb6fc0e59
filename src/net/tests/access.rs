use std::fs;

use super::*;
use crate::config::Tls;
use crate::net::testing::{NAME, Pki, local};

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
fn tls_faults_name_the_setting_to_check() {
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
