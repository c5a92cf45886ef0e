use std::error::Error;
use std::iter::successors;

use redial::Policy;
use redial_testkit::{Reply, Server, closed_port};

use crate::{builder, client, ms, quick};

#[tokio::test]
async fn no_error_or_source_holds_the_url() {
    let (slow, cut) =
        (Server::start([Reply::hang()]), Server::start([Reply::ok("ab").cut_after(1)]));
    let reset = Server::start([Reply::reset()]);
    let client = builder(quick(Policy::standard()).timeout(ms(500))).build().unwrap();
    let unusable = ["http://user:CANARY@/".to_owned(), "htp://host/".to_owned()];

    for url in [closed_port(), slow.url("/"), cut.url("/"), reset.url("/")].iter().chain(&unusable)
    {
        let request = client.get(format!("{url}?apikey=CANARY")).bearer_auth("CANARY");
        assert!(!format!("{request:?}").contains("CANARY"));
        let error = request.send().await.unwrap_err();
        for link in successors(Some(&error as &dyn Error), |&link| link.source()) {
            assert!(!format!("{link} {link:?}").contains("CANARY"), "{link:?}");
        }
    }
}

#[tokio::test]
async fn a_secret_that_the_server_echoes_is_blanked_and_not_passed_on() {
    let other = Server::start([Reply::status(404).body("no such key: CANARY+1 (CANARY%2B1)")]);
    let onward = other.url("");
    let home =
        Server::answering(move |hit| Reply::redirect(307, &format!("{onward}{}", hit.target)));

    let request = client().get(home.url("/?apikey=CANARY%2B1")).secret("CANARY+1");
    let response = request.send().await.unwrap();
    assert_eq!(other.hits()[0].target, "/?apikey=**********");
    assert_eq!(response.text(), "no such key: ******** (**********)");
}

#[tokio::test]
async fn what_is_no_credential_is_left_in_an_error() {
    let server = Server::start([Reply::status(400).body(r#"created_at english second CANARY\"1"#)]);
    let request =
        client().get(server.url("/?sort_key=created_at&pageToken=second&api_key[]=CANARY%221"));
    let response = request.header("cookie", "lang=english").send().await.unwrap();
    assert_eq!(response.text(), "created_at english second *********");
    assert_eq!(redial::without_credentials("http://KEY:@a/bot1:KEY/x"), "http://***:@a/bot***/x");
}

#[test]
fn a_password_is_blanked_even_if_it_ends_the_host_for_a_parser() {
    for password in ["SECRET#1", "SECRET/1", "SECRET?a=1", "/SECRET", "12#SECRET", "a@b#SECRET"] {
        let url = format!("http://me:{password}@host/x?a=1");
        assert_eq!(redial::without_password(&url), "http://me:***@host/x?a=1");
    }
    for url in
        ["http://a.test:80/@me", "http://api:80/to/a@b", "http://[::1]:80?a@b", "http://a?to=a:b@c"]
    {
        assert_eq!(redial::without_password(url), url);
    }
}
