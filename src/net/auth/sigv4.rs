//! AWS Signature Version 4, in the `Authorization` header.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use http::HeaderMap;
use percent_encoding::percent_decode_str;
use ring::{digest, hmac};

use super::percent_encoded;
use crate::config::{Aws, AwsKeys};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
/// A proxy may change or remove these.
const UNSIGNED_HEADERS: &[&str] = &["connection", "grpc-timeout", "proxy-authorization", "te", "user-agent"];

/// A request as it is sent.
pub struct Signable<'a> {
    pub method: &'a str,
    /// For HTTP/2, which has no `Host` header.
    pub authority: &'a str,
    pub path: &'a str,
    pub query: &'a str,
    pub headers: &'a HeaderMap,
    pub body: &'a [u8],
}

/// The headers to add. `now` counts from 1970.
pub fn sign(request: &Signable<'_>, keys: &AwsKeys, to: &Aws, now: Duration) -> Vec<(&'static str, String)> {
    let time =
        humantime::format_rfc3339_seconds(SystemTime::UNIX_EPOCH + now).to_string().replace(['-', ':'], "");
    let (date, _) = time.split_once('T').unwrap_or_default();
    let mut added = vec![("x-amz-date", time.clone())];
    added.extend(keys.session_token.as_ref().map(|token| ("x-amz-security-token", token.0.clone())));

    let mut headers = canonical_headers(request);
    headers.extend(added.iter().cloned());
    let names = headers.keys().copied().collect::<Vec<_>>().join(";");
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{value}\n")).collect();
    let canonical_request = [
        request.method,
        &canonical_path(request.path),
        &canonical_query(request.query),
        &lines,
        &names,
        &sha256(request.body),
    ];

    let scope_parts = [date, &to.region, &to.service, "aws4_request"];
    let scope = scope_parts.join("/");
    let string_to_sign =
        [ALGORITHM, &time, &scope, &sha256(canonical_request.join("\n").as_bytes())].join("\n");
    let signing_key =
        scope_parts.into_iter().fold(format!("AWS4{}", keys.secret.0).into_bytes(), hmac_sha256);
    let signature = hex(&hmac_sha256(signing_key, &string_to_sign));
    let credential = format!("{}/{scope}", keys.id.0);
    added.push((
        "authorization",
        format!("{ALGORITHM} Credential={credential}, SignedHeaders={names}, Signature={signature}"),
    ));
    added
}

/// Runs of spaces become one, and the values of one name are joined by commas.
fn canonical_headers<'a>(request: &Signable<'a>) -> BTreeMap<&'a str, String> {
    let mut headers = BTreeMap::from([("host", request.authority.to_owned())]);
    for name in request.headers.keys().filter(|name| !UNSIGNED_HEADERS.contains(&name.as_str())) {
        let values = request.headers.get_all(name).iter().map(|value| {
            String::from_utf8_lossy(value.as_bytes()).split_ascii_whitespace().collect::<Vec<_>>().join(" ")
        });
        headers.insert(name.as_str(), values.collect::<Vec<_>>().join(","));
    }
    headers
}

/// Without empty segments and dot segments. What is percent-encoded already is encoded again, as every
/// service but S3 wants.
fn canonical_path(path: &str) -> String {
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match segment {
            "" | "." => {}
            ".." => drop(segments.pop()),
            _ => segments.push(percent_encoded(segment)),
        }
    }
    let last_slash = if path.ends_with('/') && !segments.is_empty() { "/" } else { "" };
    format!("/{}{last_slash}", segments.join("/"))
}

/// Encoded in one way, and sorted by name and then by value.
fn canonical_query(query: &str) -> String {
    let encoded = |text| percent_encoded(percent_decode_str(text).collect::<Vec<u8>>());
    let parameters = query.split('&').filter(|parameter| !parameter.is_empty());
    let mut pairs: Vec<[String; 2]> = parameters
        .map(|parameter| parameter.split_once('=').unwrap_or((parameter, "")))
        .map(|(name, value)| [encoded(name), encoded(value)])
        .collect();
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

fn hmac_sha256(key: Vec<u8>, message: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), message.as_bytes()).as_ref().to_vec()
}

fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Secret;

    /// 2015-08-30T12:36:00Z.
    const TIME: Duration = Duration::from_secs(1_440_938_160);

    /// With the keys, the host and the time of AWS's test suite.
    fn authorization(
        line: &str,
        headers: &[(&'static str, &str)],
        body: &str,
        token: Option<&str>,
    ) -> String {
        let (method, target) = line.split_once(' ').unwrap();
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let authority = "example.amazonaws.com";
        let request = Signable { method, authority, path, query, headers: &headers, body: body.as_bytes() };
        let keys = AwsKeys {
            id: Secret("AKIDEXAMPLE".into()),
            secret: Secret("wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into()),
            session_token: token.map(|token| Secret(token.into())),
        };
        sign(&request, &keys, &Aws { region: "us-east-1".into(), service: "service".into() }, TIME)
            .pop()
            .unwrap()
            .1
    }

    #[track_caller]
    fn assert_signed(authorization: &str, names: &str, signature: &str) {
        let start = "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20150830/us-east-1/service/aws4_request";
        assert_eq!(authorization, format!("{start}, SignedHeaders={names}, Signature={signature}"));
    }

    // The signatures are the results that AWS publishes with awslabs/aws-c-auth, in `aws-signing-test-suite/v4`.

    #[test]
    fn paths_and_queries_give_the_published_signatures() {
        let unreserved = "-._~0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
        for (line, signature) in [
            ("POST /", "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"),
            ("POST /?Param1=value1", "28038455d6de14eafc1f9222cf5aa6f1a96197d7deb8263271d420d138af7f11"),
            ("GET /example space/", "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741"),
            ("GET /ሴ", "8318018e0b0f223aa2bbf98705b62bb787dc9c0e678f255a891fd03141be5d85"),
            ("GET //example//", "9a624bd73a37c9a373b5312afbebe7a714a789de108f0bdfe846570885f57e84"),
            (
                "GET /example1/example2/../..",
                "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31",
            ),
            ("GET /./example", "ef75d96142cf21edca26f06005da7988e4f8dc83a165a80865db7089db637ec5"),
            (
                &format!("GET /{unreserved}"),
                "07ef7494c76fa4850883e2b006601f940f8a34d404d0cfa977f52a65bbf5f24f",
            ),
            ("GET /?ሴ=bar", "2cdec8eed098649ff3a119c94853b13c643bcf08f8b0a1d91e12c9027818dd04"),
            (
                "GET /?Param2=value2&Param1=value1",
                "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500",
            ),
            (
                "GET /?Param-3=Value3&Param=Value2&%E1%88%B4=Value1",
                "371d3713e185cc334048618a97f809c9ffe339c62934c032af5a0e595648fcac",
            ),
            (
                &format!("GET /?{unreserved}={unreserved}"),
                "9c3e54bfcdf0b19771a7f523ee5669cdf59bc7cc0884027167c21bb143a40197",
            ),
        ] {
            assert_signed(&authorization(line, &[], "", None), "host;x-amz-date", signature);
        }
    }

    #[test]
    fn headers_a_body_and_a_session_give_the_published_signatures() {
        let repeated = ["value2", "value2", "value1"].map(|value| ("My-Header1", value));
        assert_signed(
            &authorization("GET /", &repeated, "", None),
            "host;my-header1;x-amz-date",
            "c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea",
        );
        assert_signed(
            &authorization("GET /", &[("My-Header1", " value1"), ("My-Header2", " \"a   b   c\"")], "", None),
            "host;my-header1;my-header2;x-amz-date",
            "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736",
        );
        let body = "Param1=value1";
        let form = [
            ("Content-Type", "application/x-www-form-urlencoded"),
            ("Content-Length", "13"),
            ("x-amz-content-sha256", &sha256(body.as_bytes())),
        ];
        assert_signed(
            &authorization("POST /", &form, body, None),
            "content-length;content-type;host;x-amz-content-sha256;x-amz-date",
            "d3875051da38690788ef43de4db0d8f280229d82040bfac253562e56c3f20e0b",
        );
        let token = "6e86291e8372ff2a2260956d9b8aae1d763fbf315fa00fa31553b73ebf194267";
        assert_signed(
            &authorization("GET /", &[("User-Agent", "unsigned")], "", Some(token)),
            "host;x-amz-date;x-amz-security-token",
            "07ec1639c89043aa0e3e2de82b96708f198cceab042d4a97044c66dd9f74e7f8",
        );
    }
}
