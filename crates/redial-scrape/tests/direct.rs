//! Jobs done without ZenRows.

#![allow(clippy::unwrap_used, reason = "helpers that cannot work should fail the test")]

use redial::{Client, Hooks};
use redial_scrape::{Job, Page, Scraper};
use redial_testkit::{Reply, Server};
use serde_json::json;

const SHOP: &str = r#"<title> Tea </title><meta name=Description content=Green>
<meta property=og:image content=t.png><script type=application/ld+json>{"@type":"Product"}</script>
<script type=application/ld+json>{broken</script><h1>Green <b>tea</b></h1><a href=/a>A</a>
<a href=/a class=more>again</a><img src=t.png><table><tr><th>g<th>€<tr><td>50<td>4</table>"#;

fn scraper() -> Scraper {
    Scraper::direct(Client::builder().system_proxy(false).body_limit(1 << 20).build().unwrap())
}

fn with(mut job: Job, name: &str, value: &str) -> Job {
    job.params = job.params.set(name, value);
    job
}

fn serving(content_type: &str, body: impl AsRef<[u8]>) -> Server {
    Server::start([Reply::ok(body).header("content-type", content_type)])
}

async fn get(server: &Server, job: Job) -> Page {
    scraper().get(&job, &server.url("/shop/"), Hooks::new()).await.unwrap()
}

fn markdown() -> Job {
    with(Job::fetch(), "response_type", "markdown")
}

#[tokio::test]
async fn the_declared_character_set_is_respected() {
    for (content_type, body) in [
        ("text/html; Charset=\"ISO-8859-1\"", &b"<meta charset=utf-8>caf\xe9"[..]),
        ("text/html", b"<meta charset=windows-1252>caf\xe9"),
        ("text/html", b"<meta http-equiv=Content-Type content='text/html; charset=latin1'>caf\xe9"),
        ("text/html; charset=latin1", b"\xef\xbb\xbfcaf\xc3\xa9"),
        ("text/html", b"caf\xc3\xa9"),
        ("text/html", &[&[b' '; 5000][..], b"<meta charset=latin1>caf\xe9"].concat()),
        (
            "application/xhtml+xml",
            b"<?xml version='1.0' encoding='latin1'?><script src='a'/>caf\xe9",
        ),
    ] {
        let server = serving(content_type, body);
        assert_eq!(get(&server, markdown()).await.bytes().await.unwrap(), "café\n");
    }
}

#[tokio::test]
async fn other_types_pass_through() {
    let server = serving("application/json", r#"{"a":"<b>"}"#);
    let page = get(&server, markdown()).await;
    assert_eq!(page.head.content_type.as_deref(), Some("application/json"));
    assert_eq!(page.bytes().await.unwrap(), r#"{"a":"<b>"}"#);
    assert_eq!(get(&server, Job::extract()).await.data().await.unwrap(), json!({"a": "<b>"}));
    assert!(server.hits()[0].header("user-agent").unwrap().starts_with("redial/"));
}

#[tokio::test]
async fn extract_gives_what_the_page_says_of_itself_or_what_is_picked() {
    let server = serving("text/html", SHOP);
    let data = async |job| get(&server, job).await.data().await.unwrap();
    assert_eq!(
        data(Job::extract()).await,
        json!({"title": "Tea", "description": "Green", "open_graph": {"image": "t.png"}, "json_ld": [{"@type": "Product"}]})
    );
    let css =
        r#"{"name":"h1","links":"a @href","none":"h2","both":["th:first-child","a.more@class"]}"#;
    assert_eq!(
        data(with(Job::extract(), "css_extractor", css)).await,
        json!({"name": "Green tea", "links": ["/a", "/a"], "none": null, "both": ["g", "more"]})
    );
    assert_eq!(
        data(with(Job::extract(), "outputs", "links, Headings,images,tables")).await,
        json!({
            "links": [server.url("/a")],
            "headings": [{"level": 1, "text": "Green tea"}],
            "images": [server.url("/shop/t.png")],
            "tables": [[["g", "€"], ["50", "4"]]],
        })
    );
}

#[test]
fn what_cannot_be_done_is_named() {
    for (name, value, message) in [
        ("js_render", "true", "js_render needs a ZenRows key"),
        ("response_type", "pdf", "pdf output needs a ZenRows key"),
        ("outputs", "links,emails", r#""emails" needs a ZenRows key"#),
        ("css_extractor", r#"{"price":"p[["}"#, r#""p[[" (for "price") is not a CSS selector"#),
        ("css_extractor", "h1", "must be a JSON object"),
    ] {
        let error = scraper().check(&with(Job::fetch(), name, value)).unwrap_err();
        assert!(error.to_string().contains(message), "{error}");
    }
}

#[tokio::test]
async fn a_compression_bomb_is_refused_at_the_limit() {
    let server =
        Server::start([Reply::ok(vec![b' '; 4 << 20]).gzip().header("content-type", "text/html")]);
    let error = get(&server, markdown()).await.bytes().await.unwrap_err();
    assert!(error.to_string().contains("too large"), "{error}");
}

#[tokio::test]
async fn a_selector_that_takes_quadratic_time_is_given_up() {
    let server = serving("text/html", "<p>x</p>".repeat(60_000));
    let error = get(&server, with(Job::extract(), "css_extractor", r#"{"a":"h2 ~ p"}"#))
        .await
        .data()
        .await
        .unwrap_err();
    assert!(error.to_string().contains("too long"), "{error}");
}

#[tokio::test]
async fn metadata_is_read_through_its_wrappers_and_a_listing_keeps_its_lines() {
    let page = "<svg><title>icon</title></svg><title></title><title>Real</title><pre>a\n  b\n</pre>
        <script type=application/ld+json>//<![CDATA[\n[{\"a\":1}]\n//]]></script>
        <script type=application/ld+json><!-- {\"b\":\"<![CDATA[\"}; --></script>";
    let server = serving("text/html", page);
    let data = get(&server, Job::extract()).await.data().await.unwrap();
    assert_eq!(
        (&data["title"], &data["json_ld"]),
        (&json!("Real"), &json!([[{"a": 1}], {"b": "<![CDATA["}]))
    );
    let listing = get(&server, with(Job::extract(), "css_extractor", r#"{"code":"pre"}"#)).await;
    assert_eq!(listing.data().await.unwrap(), json!({"code": "a\n  b"}));
}

#[tokio::test]
async fn bytes_that_do_not_fit_the_character_set_are_told_of() {
    let server = serving("text/html", b"caf\xe9");
    let mut page = get(&server, markdown()).await;
    assert_eq!(page.read_bytes().await.unwrap(), "caf\u{fffd}\n");
    assert!(page.head.warning.unwrap().contains("not valid UTF-8, and it declares no other"));
}

#[tokio::test]
async fn cookies_last_for_one_chain_of_redirects_and_stay_with_their_host() {
    let other = Server::start([Reply::ok("page")]);
    let elsewhere = other.url("/");
    let server = Server::answering(move |hit| match hit.header("cookie") {
        Some("own=1; seen=yes") => Reply::redirect(302, &elsewhere),
        _ => Reply::redirect(302, "/shop/")
            .header("set-cookie", "seen=yes; Path=/")
            .header("set-cookie", "tls=1; Secure"),
    });
    let (scraper, mut job) = (scraper(), Job::fetch());
    job.headers.insert("cookie", "own=1; seen=no".parse().unwrap());
    for _ in 0..2 {
        assert!(scraper.get(&job, &server.url("/shop/"), Hooks::new()).await.unwrap().head.success);
    }
    assert_eq!((server.hit_count(), other.hits()[0].header("cookie")), (4, None));
}
