use redial_testkit::{Reply, Server};
use serde_json::{Value, json};

use crate::{Runs, with_key};

const PAGE: &str = "https://example.com/";

#[test]
fn flags_become_the_parameters_that_zenrows_own_cli_sends() {
    for (args, options) in [
        ("fetch", "mode=auto"),
        ("fetch --manual --output html", ""),
        (
            "fetch --output MD --proxy-country DE",
            "mode=auto&proxy_country=de&response_type=markdown",
        ),
        ("fetch --js-render --wait 500 --wait-for p", "js_render=true&wait=500&wait_for=p"),
        (
            "fetch --screenshot --param screenshot_fullpage=true",
            "mode=auto&screenshot=true&screenshot_fullpage=true",
        ),
        ("fetch --data a=1 -H Referer:x", "custom_headers=true"),
        ("extract", "extract=auto&mode=auto"),
        ("extract --autoparse --manual", "autoparse=true"),
        ("extract --outputs links --premium-proxy", "outputs=links&premium_proxy=true"),
    ] {
        let api = Server::start([Reply::ok("{}")]);
        assert_eq!(with_key(&api, &args.split(' ').collect::<Vec<_>>()).arg(PAGE).run().code, 0);
        let query = format!("{options}&url=https%3A%2F%2Fexample.com%2F&apikey=CANARY");
        assert_eq!(api.hits()[0].target, format!("/v1/?{}", query.trim_start_matches('&')));
    }
}

#[test]
fn the_record_has_the_credits_and_the_request_id() {
    let served = Reply::ok("page").header("X-Request-Credits", "5").header("X-Request-Id", "r-1");
    let api = Server::start([Reply::zenrows_error(429, "AUTH006").retry_after("0"), served]);
    let mut record = with_key(&api, &["fetch", PAGE, "--json"]).run().json();
    for attempt in record["attempts"].as_array_mut().unwrap() {
        (attempt["held_ms"], attempt["took_ms"]) = (json!(0), json!(0));
    }
    assert_eq!(
        record,
        json!({
            "url": PAGE, "ok": true, "status": 200, "fate": "served", "stop": "served",
            "attempts": [
                {"fate": "refused", "status": 429, "held_ms": 0, "took_ms": 0, "wait_ms": 250, "wait_source": "retry-after"},
                {"fate": "served", "status": 200, "held_ms": 0, "took_ms": 0},
            ],
            "credits": 5, "request_id": "r-1", "body": "page",
        })
    );
}

#[test]
fn extract_prints_the_data_and_falls_back_unless_told_not_to() {
    let api = Server::answering(|hit| match hit.param("autoparse") {
        Some(_) => Reply::ok(r#"{"title":"T"}"#),
        None => Reply::zenrows_error(403, "REQS007"),
    });
    let run = with_key(&api, &["extract", PAGE]).run();
    assert_eq!(
        (run.code, serde_json::from_str::<Value>(&run.stdout).unwrap()),
        (0, json!({"title": "T"}))
    );
    assert!(run.stderr.contains("autoparse"));

    let run = with_key(&api, &["extract", PAGE, "--no-fallback"]).run();
    assert_eq!(run.stderr, "redial: ZenRows answered 403 Forbidden: Not done (REQS007)\n");
    assert_eq!((run.code, api.hit_count()), (1, 3));
}

#[test]
fn an_allowed_status_is_a_success() {
    let api = Server::start([Reply::status(404).body("the site's own page")]);
    let run = with_key(&api, &["fetch", PAGE, "--param", "allowed_status_codes=404"]).run();
    assert_eq!((run.code, run.stdout.as_str()), (0, "the site's own page"));
}

#[test]
fn the_key_is_never_shown_and_never_goes_to_a_site() {
    let site = Server::start([Reply::ok("")]);
    let onward = site.url("");
    let echo = Server::answering(move |hit| {
        Reply::redirect(302, &format!("{onward}{}", hit.target)).body(&hit.target)
    });
    let failing = [Reply::hang(), Reply::reset(), Reply::ok("0123").cut_after(1)];
    for api in failing.map(|reply| Server::start([reply])).iter().chain([&echo]) {
        let run =
            with_key(api, &["fetch", PAGE, "--json", "--timeout", "500ms", "--retries", "0"]).run();
        assert!(run.code != 0 && !format!("{run:?}").contains("CANARY"), "{run:?}");
    }
    with_key(&echo, &["fetch", "--direct", &site.url("/")]).run();
    assert_eq!(site.hit_count(), 1);
    assert!(!format!("{:?}", site.hits()).contains("CANARY"));
}

#[test]
fn the_main_content_is_chosen_here_from_the_pages_html() {
    let page = "<nav>Menu</nav><main><pre>code</pre><a href=b>B</a></main>";
    let api = Server::start([Reply::ok(page).header("content-type", "text/plain")]);
    let run = with_key(&api, &["fetch", PAGE, "--main"]).run();
    assert_eq!(run.stdout, "```\ncode\n```\n\n[B](https://example.com/b)\n");
    assert_eq!(api.hits()[0].param("response_type"), None);
}
