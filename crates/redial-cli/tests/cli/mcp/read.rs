use redial_testkit::{Reply, Server};
use serde_json::{Value, json};

use super::{Session, server, text};
use crate::redial;

fn manual() -> Reply {
    let sections: String = (0..40)
        .map(|n| format!("<h2 id=é{n}>Part {n}<a href=#é{n}>¶</a></h2><p><a href=/x>Link</a> {}<pre>a\n\nb</pre>", "wörd ".repeat(30)))
        .collect();
    Reply::ok(format!("<nav>Menu</nav><main>{sections}</main>"))
        .header("content-type", "text/plain")
}

#[test]
fn a_page_is_read_to_its_end_in_every_way_with_one_request() {
    let api = Server::start([manual()]);
    let mut session = Session::start(server(&api, ""));
    let mut read = |arguments: Value| session.call("read", arguments);
    let whole = text(&read(json!({}))).to_owned();
    assert!(whole.starts_with("## Part 0\n\nLink wörd"), "{whole}");

    assert!(
        read(json!({}))["content"][1]
            .to_string()
            .contains("About 1% of the page's text was left out")
    );
    assert_eq!(read(json!({ "whole_page": true }))["content"][1], Value::Null);
    assert_eq!(text(&read(json!({ "max_chars": 0 }))), whole);

    let (mut joined, mut start) = (String::new(), "0".to_owned());
    let total = whole.chars().count();
    loop {
        let result = read(json!({ "start_index": start, "max_chars": 500 }));
        let (piece, ending) =
            text(&result).split_once("[Characters ").unwrap_or((text(&result), ""));
        assert!(piece.chars().count() <= 500 && piece.matches("```").count() % 2 == 0, "{piece}");
        joined += piece;
        let Some((_, next)) = ending.trim_end_matches(".]").rsplit_once(' ') else { break };
        assert!(ending.starts_with(&format!("{start} to {next} of {total}.")), "{ending}");
        start = next.to_owned();
    }
    assert_eq!(joined, whole);

    assert!(text(&read(json!({ "url": "http://site.test/#%C3%A97" }))).starts_with("## Part 7\n"));
    assert!(
        read(json!({ "url": "http://site.test/#none" }))["content"][1]
            .to_string()
            .contains("no section")
    );
    assert!(
        text(&read(json!({ "whole_page": "true", "links": true })))
            .starts_with("Menu\n\n## Part 0\n\n[Link](http://site.test/x)")
    );
    assert_eq!(text(&read(json!({ "selector": "nav" }))), "Menu\n");
    assert!(
        text(&read(json!({ "start_index": total }))).contains(&format!("has {total} characters"))
    );
    session.end();
    assert_eq!((api.hit_count(), api.hits()[0].param("response_type")), (1, None));
}

#[test]
fn a_failure_is_not_kept_and_what_has_no_text_is_named() {
    let api = Server::start([Reply::status(404), Reply::ok("%PDF-1.7"), Reply::ok("plain <b>")]);
    let mut session = Session::start(server(&api, ""));
    for words in ["error 404", "application/pdf of 8 bytes", "plain <b>"] {
        let result = session.call("read", json!({}));
        assert!(text(&result).contains(words), "{result}");
    }
    session.end();
}

#[test]
fn neither_read_nor_robots_reaches_a_private_address() {
    let site = Server::start([manual()]);
    for flags in [&["mcp"][..], &["mcp", "--robots"]] {
        let mut session = Session::start(redial(flags));
        let result = session.call("read", json!({ "url": site.url("/") }));
        assert!(text(&result).contains("--allow-private-network"), "{result}");
        session.end();
    }
    assert_eq!(site.hit_count(), 0);
}
