use std::time::Duration;

use redial_testkit::{Reply, Server};
use redial_zenrows::{Params, ResponseType, ScreenshotFormat, ZenRows};

use crate::{PAGE, options, zenrows};

#[tokio::test]
async fn the_page_the_trimmed_key_and_the_parameters_travel_in_the_query() {
    let server = Server::start([Reply::ok("page")
        .header("X-Request-Credits", "25")
        .header("X-Request-Id", "r-1")
        .header("Zr-Final-Url", "https://example.com/b")]);
    let params = Params::new()
        .js_render(true)
        .wait(Duration::from_secs(2))
        .block_resources(&["image", "font"])
        .response_type(ResponseType::Plaintext)
        .set("brand_new", "a&apikey=b");
    let response = zenrows(&server).fetch(PAGE).params(params).send().await.unwrap();

    let hit = &server.hits()[0];
    assert_eq!((hit.path(), hit.param("url").unwrap().as_str()), ("/v1/", PAGE));
    assert_eq!(hit.param("apikey").unwrap(), "CANARY");
    assert_eq!(
        options(&server, 0),
        "block_resources=image,font brand_new=a&apikey=b js_render=true response_type=plaintext wait=2000"
    );
    assert_eq!(
        (response.credits(), response.request_id(), response.final_url()),
        (Some(25), Some("r-1"), Some("https://example.com/b"))
    );
    assert!(!format!("{response:?} {}", response.url()).contains("CANARY"));
}

#[tokio::test]
async fn a_header_turns_on_custom_headers_and_a_body_alone_does_not() {
    let server = Server::start([Reply::ok("")]);
    let zenrows = zenrows(&server);
    zenrows.post(PAGE, "a=1").send().await.unwrap();
    zenrows.put(PAGE, "{}").header("Content-Type", "application/json").send().await.unwrap();

    let [post, put] = &server.hits()[..] else { panic!("two hits expected") };
    assert_eq!((options(&server, 0).as_str(), &post.body[..]), ("", &b"a=1"[..]));
    assert_eq!(post.header("content-type"), Some("application/x-www-form-urlencoded"));
    assert_eq!((options(&server, 1).as_str(), put.method.as_str()), ("custom_headers=true", "PUT"));
    assert_eq!(
        (put.header("content-type"), put.header("accept-encoding")),
        (Some("application/json"), None)
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed_and_does_not_show_the_key() {
    let other = Server::start([Reply::ok("")]);
    let onward = other.url("");
    let server = Server::answering(move |hit| {
        Reply::redirect(301, &format!("{onward}{}", hit.target)).body(&hit.target)
    });
    let response = zenrows(&server).fetch(PAGE).send().await.unwrap();
    assert_eq!((response.status().as_u16(), other.connections()), (301, 0));
    assert!(!format!("{:?} {}", response.headers(), response.text()).contains("CANARY"));
}

#[tokio::test]
async fn what_the_api_would_reject_is_never_sent() {
    let server = Server::start([Reply::ok("")]);
    let rendered = || Params::new().js_render(true);
    for (params, message) in [
        (rendered().auto_mode(), "mode=auto cannot be used with js_render; drop one of them"),
        (Params::new().proxy_country("us"), "proxy_country needs premium_proxy or mode=auto"),
        (
            Params::new().js_render(false).screenshot(true),
            "screenshot needs js_render or mode=auto",
        ),
        (
            rendered()
                .screenshot(true)
                .screenshot_format(ScreenshotFormat::Png)
                .screenshot_quality(9),
            "screenshot_quality needs screenshot_format=jpeg",
        ),
        (
            rendered().wait(Duration::from_secs(31)),
            r#"wait is "31000", but must be from 0 to 30000 milliseconds"#,
        ),
        (Params::new().set("apikey", "other"), "apikey is set by the client; leave it out"),
    ] {
        let error = zenrows(&server).fetch(PAGE).params(params).send().await.unwrap_err();
        assert_eq!(error.to_string(), message);
    }
    zenrows(&server).fetch("example.com").send().await.unwrap_err();
    assert_eq!(server.connections(), 0);
}

#[test]
fn a_bad_key_or_setting_is_refused_without_showing_the_key() {
    assert_eq!(ZenRows::new(" \n").unwrap_err().to_string(), "the API key is blank");
    assert!(!ZenRows::new("CANARY CANARY").unwrap_err().to_string().contains("CANARY"));
    assert!(ZenRows::builder("key").budget(Duration::ZERO).build().is_err());
    assert!(ZenRows::builder("key").base_url("api.example.com").build().is_err());
}
