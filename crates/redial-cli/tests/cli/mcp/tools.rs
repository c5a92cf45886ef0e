use redial_testkit::{Reply, Server};
use serde_json::{Value, json};

use super::{Session, request, server, text};

/// The result of one call, and the parameters that each request had beside the URL and the key.
fn call(
    replies: impl IntoIterator<Item = Reply>,
    tool: &str,
    arguments: Value,
) -> (Value, Vec<String>) {
    let api = Server::start(replies);
    let mut session = Session::start(server(&api, ""));
    let result = session.call(tool, arguments);
    session.end();
    let params = |hit: &redial_testkit::Hit| {
        hit.target
            .split_once('?')
            .unwrap()
            .1
            .split("url=")
            .next()
            .unwrap()
            .trim_end_matches('&')
            .to_owned()
    };
    (result, api.hits().iter().map(params).collect())
}

fn extract(replies: impl IntoIterator<Item = Reply>, arguments: Value) -> Value {
    serde_json::from_str(text(&call(replies, "extract", arguments).0)).unwrap()
}

#[test]
fn arguments_become_the_parameters_that_zenrows_server_sends() {
    for (tool, arguments, params) in [
        ("scrape", json!({ "wait": null, "js_render": false }), "mode=auto&response_type=markdown"),
        (
            "scrape",
            json!({ "response_type": "html", "js_render": true, "wait": 5 }),
            "js_render=true&wait=5",
        ),
        (
            "scrape",
            json!({ "outputs": "links", "proxy_country": "DE" }),
            "mode=auto&outputs=links&proxy_country=de",
        ),
        (
            "scrape",
            json!({ "screenshot_fullpage": true, "premium_proxy": true }),
            "js_render=true&premium_proxy=true&screenshot=true&screenshot_fullpage=true",
        ),
        ("extract", json!({}), "extract=auto&mode=auto"),
        ("extract", json!({ "mode": "autoparse", "mode_auto": false }), "autoparse=true"),
    ] {
        assert_eq!(call([Reply::ok("{}")], tool, arguments).1, [params]);
    }
}

#[test]
fn bad_arguments_are_an_error_result_and_nothing_is_sent() {
    for (tool, arguments, words) in [
        ("scrape", json!({ "wait": 30_001 }), "from 0 to 30000"),
        ("scrape", json!({ "url": null }), "url is missing"),
        ("extract", json!({ "mode": "css" }), "INVALID_USAGE"),
    ] {
        let (result, sent) = call([Reply::ok("")], tool, arguments);
        assert!(
            result["isError"] == true && text(&result).contains(words) && sent.is_empty(),
            "{result}"
        );
    }
}

#[test]
fn scrape_returns_text_images_and_pdfs_with_the_calls_fate() {
    let scrape = |body: &[u8], arguments| {
        call([Reply::ok(body).header("x-request-credits", "5")], "scrape", arguments).0
    };
    let result = scrape("héllo".as_bytes(), json!({ "max_chars": 2 }));
    assert_eq!(text(&result), "hé\n\n[cut after 2 characters]");
    assert_eq!(
        (&result["_meta"]["fate"], &result["_meta"]["credits"]),
        (&json!("served"), &json!(5))
    );
    assert_eq!(
        scrape(b"\x89PNG", json!({}))["content"][0],
        json!({ "type": "image", "data": "iVBORw==", "mimeType": "image/png" })
    );
    assert_eq!(scrape(b"%PDF-", json!({}))["content"][0]["resource"]["blob"], "JVBERi0=");
}

#[test]
fn extract_has_the_shapes_of_zenrows_server() {
    let wrapped = || [Reply::ok(r#"{"parsed":{"price":0},"html":"<p>"}"#)];
    assert_eq!(
        extract(wrapped(), json!({})),
        json!({ "ok": true, "mode": "auto", "empty": false, "data": { "price": 0 } })
    );
    assert_eq!(extract(wrapped(), json!({ "include_html": true }))["html"], "<p>");
    assert_eq!(
        extract([Reply::ok("text")], json!({})),
        json!({ "ok": true, "mode": "auto", "empty": true, "data": null, "raw": "text" })
    );
    assert_eq!(
        extract([Reply::zenrows_error(422, "no_data_extracted")], json!({}))["noDataExtracted"],
        true
    );

    let refused = || [Reply::zenrows_error(403, "REQS007"), Reply::ok(r#"{"a":" "}"#)];
    let fallen_back = extract(refused(), json!({}));
    assert_eq!(
        (&fallen_back["fellBackToAutoparse"], &fallen_back["empty"]),
        (&json!(true), &json!(true))
    );
    let refusal = extract(refused(), json!({ "fallback_autoparse": false }));
    assert_eq!(
        (&refusal["code"], &refusal["reason"]),
        (&json!("REQS007"), &json!("domain_not_prepared"))
    );
}

#[test]
fn a_prompt_holds_its_arguments() {
    let mut session = Session::start(server(&Server::start([Reply::ok("")]), ""));
    let mut get = |arguments| {
        session.ask(request(
            1,
            "prompts/get",
            json!({ "name": "scrape_js_page", "arguments": arguments }),
        ))
    };
    assert!(get(json!({ "url": "http://a.test" })).to_string().contains("url: http://a.test"));
    assert_eq!(get(json!({}))["error"]["message"], "url is missing");
    session.end();
}

#[test]
fn arguments_in_quotes_have_their_obvious_meaning_and_unknown_ones_are_named() {
    let arguments = json!({ "wait": " 500", "js_render": "True", "screenshot": "false", "response_type": "HTML", "start_index": 5 });
    let (result, sent) = call([Reply::ok("page")], "scrape", arguments);
    assert_eq!(sent, ["js_render=true&wait=500"]);
    assert_eq!(
        result["content"][1]["text"],
        "Ignored, since scrape has no such argument: start_index"
    );
}

#[test]
fn a_pdf_that_max_chars_cannot_hold_gives_its_type_and_size() {
    let (result, _) = call([Reply::ok("%PDF-".repeat(100))], "scrape", json!({ "max_chars": 100 }));
    assert!(text(&result).starts_with("[application/pdf, 500 bytes"), "{result}");
}

#[test]
fn a_page_that_zenrows_could_not_get_is_free_and_one_that_is_missing_is_not() {
    for (status, code, words) in
        [(422, "RESP001", "cost nothing"), (404, "RESP002", "may be charged")]
    {
        let (result, _) = call([Reply::zenrows_error(status, code)], "scrape", json!({}));
        assert!(text(&result).contains(words), "{result}");
    }
}
