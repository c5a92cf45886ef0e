use super::*;
use crate::BadRow;

fn read(base: &str, bytes: impl AsRef<[u8]>) -> Vec<Result<Request, BadRow>> {
    let rows = Requests::new(bytes.as_ref(), base.parse().ok()).unwrap();
    rows.map(|row| row.unwrap().item).collect()
}

fn one(base: &str, row: &str) -> Request {
    read(base, row).remove(0).unwrap()
}

#[test]
fn a_path_goes_after_the_base_and_never_leaves_its_origin() {
    for (base, address, url) in [
        ("http://a", "/v1/chat", "http://a/v1/chat"),
        ("http://a/v1/", "/v1/chat", "http://a/v1/chat"),
        ("http://a/v1", "chat?x=1", "http://a/v1/chat?x=1"),
        (
            "http://a/apiv1?version=2",
            "/v1/chat?x=http://b",
            "http://a/apiv1/v1/chat?version=2&x=http://b",
        ),
        ("http://a", "//b/chat", "http://a/b/chat"),
        ("http://a", "@b", "http://a/@b"),
        ("http://a", "/web/http://b", "http://a/web/http://b"),
        ("http://a/v1", "http://b/chat", "http://b/chat"),
    ] {
        assert_eq!(one(base, &format!(r#"{{"url":"{address}"}}"#)).url.as_str(), url);
    }
}

#[test]
fn a_request_is_the_same_however_it_is_laid_out_and_a_named_one_whatever_its_key() {
    let digest = |row| one("http://a", row).digest.current;
    let plain = digest(r#"{"url":"/x","body":{"a":1,"b":"é"}}"#);
    assert_eq!(plain, "e9df92b4b3324e1c1dd1d499111fe43a");
    let headers = r#"{ "Body": {"b": "\u00e9", "a": 1}, "URL": "/x", "method": "post", "headers": {"Authorization": "new"}, "custom_id": 1}"#;
    assert_eq!(digest(headers), plain);
    for other in [
        r#"{"url":"/y","body":{"a":1,"b":"é"}}"#,
        r#"{"url":"/x","body":{"a":2,"b":"é"}}"#,
        r#"{"url":"/x","body":{"a":1,"b":"é"},"method":"PUT"}"#,
        r#"{"url":"/x","body":{"a":1,"b":"é"},"headers":{"idempotency-key":"2"}}"#,
        r#"{"url":"/x","body":{"a":1,"b":"é"},"headers":{"authorization":"other"}}"#,
        r#"{"url":"/x","body":{"a":1,"b":"é"},"headers":{"x-page-token":"2"},"custom_id":1}"#,
    ] {
        assert_ne!(digest(other), plain);
    }
}

#[test]
fn any_credential_of_a_named_row_may_be_renewed_and_nothing_else() {
    let is_same = |fields: &str| {
        let [one, other] = ["0123456789abcdef", "fedcba9876543210"].map(|key| {
            let row = format!(r#"{{"custom_id":1,{}}}"#, fields.replace("KEY", key));
            one("http://a", &row.replace("SHORT", &key[..3])).digest.current
        });
        one == other
    };
    for url in ["/?api_key=SHORT&a=1", "/?client_secret=KEY", "http://me:KEY@b/", "/bot1:KEY/x"] {
        assert!(is_same(&format!(r#""url":"{url}""#)), "{url}");
    }
    for name in ["PRIVATE-TOKEN", "X-Auth-Key", "Cookie", "Ocp-Apim-Subscription-Key"] {
        assert!(is_same(&format!(r#""url":"/","headers":{{"{name}":"KEY"}}"#)), "{name}");
    }
    for url in [
        "/?key=KEY",
        "/?token=KEY",
        "/?signature=KEY",
        "/?secret=KEY",
        "/?page_token=KEY",
        "/?id=KEY",
        "/KEY",
        "http://KEY:x@b/",
    ] {
        assert!(!is_same(&format!(r#""url":"{url}""#)), "{url}");
    }
    assert!(!is_same(r#""url":"/","headers":{"X-Object-Key":"KEY"}"#));
}

#[test]
fn a_body_goes_as_it_was_written() {
    for (written, sent, kind) in [
        (
            r#"{"n": 12345678901234567890123}"#,
            r#"{"n": 12345678901234567890123}"#,
            "application/json",
        ),
        (r#""{\"n\":1}""#, r#"{"n":1}"#, "application/json"),
        (r#""a=1""#, "a=1", "text/plain; charset=utf-8"),
    ] {
        let request = one("http://a", &format!(r#"{{"url":"/","body":{written}}}"#));
        assert_eq!((request.method.as_str(), request.body), ("POST", Some((sent.into(), kind))));
    }
}

#[test]
fn a_bad_row_names_its_cause_and_not_its_body_and_the_rest_is_read() {
    let huge = format!(r#"{{"url":"http://a","body":"{}"}}"#, "PRIVATE".repeat(5 << 20));
    let cases: [(&[u8], &str); 13] = [
        (br#"{"url":"http://a","body":PRIVATE}"#, "not JSON, from column 26"),
        (br#""PRIVATE""#, "not a JSON object"),
        (br#"{"body":"PRIVATE"}"#, "no url"),
        (br#"{"url":" "}"#, "no url"),
        (br#"{"url":"/x"}"#, "--base-url"),
        (br#"{"url":"http://a","bdy":{"a":"PRIVATE"}}"#, "has bdy and no body"),
        (br#"{"url":"http://a","headers":{"Authorization: PRIVATE":""}}"#, "Authorization"),
        (br#"{"url":"http://a","headers":{"a":"PRIVATE\n."}}"#, "line breaks"),
        (br#"{"url":"http://a","headers":["PRIVATE"]}"#, "not an object"),
        (br#"{"url":"http://a","method":"a b"}"#, "its method"),
        (br#"{"url":"http://a","json":"PRIVATE"}"#, "has json and no body"),
        (b"{\"url\":\"http://a\",\"body\":\"caf\xe9\"}", "not in UTF-8"),
        (huge.as_bytes(), "32 MiB"),
    ];
    for (row, cause) in cases {
        let rows = read("", [row, b"\r\n\r\n{\"url\":\"http://b\"}"].concat());
        let [Err(bad), Ok(_)] = &rows[..] else { panic!("{cause}") };
        assert!(bad.problem.contains(cause) && !format!("{bad:?}").contains("PRIVATE"), "{bad:?}");
    }
}
