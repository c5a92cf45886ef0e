use redial_testkit::{Reply, Server};
use redial_zenrows::{ApiErrorKind, ExtractMode, Params};
use serde_json::json;

use crate::{PAGE, options, zenrows};

#[tokio::test]
async fn extract_asks_for_auto_and_unwraps_the_data() {
    let server = Server::start([Reply::ok(r#"{"parsed":{"price":3},"html":"<p>"}"#)]);
    let response = zenrows(&server).extract(PAGE).send().await.unwrap();
    assert_eq!(options(&server, 0), "extract=auto mode=auto");
    assert_eq!(
        (response.data().unwrap(), response.fell_back_to_autoparse()),
        (json!({"price": 3}), false)
    );
}

#[tokio::test]
async fn the_callers_choices_replace_the_defaults() {
    let server = Server::start([Reply::ok(r#"{"parsed":"a field of mine"}"#)]);
    let zenrows = zenrows(&server);
    zenrows.extract(PAGE).params(Params::new().js_render(true)).send().await.unwrap();
    let css = Params::new().css_extractor(r#"{"parsed":"p"}"#);
    let response = zenrows.extract(PAGE).params(css).auto_mode(false).send().await.unwrap();

    assert_eq!(options(&server, 0), "extract=auto js_render=true");
    assert_eq!(options(&server, 1), r#"css_extractor={"parsed":"p"}"#);
    assert_eq!(response.data().unwrap(), json!({"parsed": "a field of mine"}));
}

#[tokio::test]
async fn a_refusal_falls_back_to_autoparse_with_its_own_retries() {
    for refusal in [Reply::zenrows_error(403, "REQS007"), Reply::zenrows_error(402, "auth010")] {
        let busy = || Reply::status(503);
        let server = Server::start([busy(), busy(), refusal, busy(), busy(), Reply::ok("[1]")]);
        let request = zenrows(&server).extract(PAGE).params(Params::new().session_id(7));
        let response = request.send().await.unwrap();

        assert_eq!(options(&server, 5), "autoparse=true mode=auto session_id=7");
        assert_eq!(
            (response.data().unwrap(), response.fell_back_to_autoparse()),
            (json!([1]), true)
        );
        assert_eq!(response.report().attempts().len(), 6);
    }
}

#[tokio::test]
async fn the_fallback_happens_once_and_only_for_extract_auto() {
    let server = Server::start([Reply::zenrows_error(403, "REQS007")]);
    let zenrows = zenrows(&server);
    let native = Params::new().extract(ExtractMode::Native);
    for (request, attempts) in [
        (zenrows.extract(PAGE), 2),
        (zenrows.extract(PAGE).fallback(false), 1),
        (zenrows.extract(PAGE).params(native), 1),
        (zenrows.fetch(PAGE), 1),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.report().attempts().len(), attempts);
        assert_eq!(response.api_error().unwrap().kind(), ApiErrorKind::ExtractRefused);
    }
}

#[tokio::test]
async fn other_errors_are_final() {
    for (reply, kind) in [
        (Reply::zenrows_error(422, "no_data_extracted"), ApiErrorKind::NoDataExtracted),
        (
            Reply::status(402).body(r#"{"error":"Usage exceeded (AUTH004)"}"#),
            ApiErrorKind::OutOfCredits,
        ),
        (Reply::status(403).body("<html>edge</html>"), ApiErrorKind::Other),
    ] {
        let server = Server::start([reply]);
        let response = zenrows(&server).extract(PAGE).send().await.unwrap();
        assert_eq!(
            (response.error_for_status().unwrap_err().kind(), server.hit_count()),
            (kind, 1)
        );
    }
}
