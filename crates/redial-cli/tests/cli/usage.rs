use redial_testkit::{Reply, Server};

use crate::{Runs, with_key};

#[test]
fn bad_input_is_named_with_its_mend_before_any_request() {
    let server = Server::start([Reply::ok("")]);
    let page = server.url("/");
    for (args, message) in [
        (&["--retries", "-1"][..], "'-1' for '--retries <N>': give a whole number"),
        (&["--retries", "2.5"], "'2.5' for '--retries <N>'"),
        (&["--retry-budget", "0"], "'0' for '--retry-budget <TIME>': give a time above zero"),
        (&["--retry-max-wait", "-5s"], "'-5s' for '--retry-max-wait <TIME>'"),
        (&["--retry-budget", "9years"], "--retry-budget: give a time above zero and up to a year"),
        (&["--timeout", "30"], "'30' for '--timeout <TIME>': give a time above zero with its unit"),
        (&["--max-body", "lots"], "such as 500kB"),
        (
            &["-H", "Authorization Bearer CANARY:1"],
            r#"starts "Authorization" must be written 'Name: value'"#,
        ),
        (&["-H", "X-Key: CANARY\nHost: b"], r#"the header "X-Key" is not valid"#),
        (&["-X", "DELETE"], "ZenRows relays only GET, POST and PUT"),
        (&["-X", "GET", "--data", "a"], "no body with a GET"),
        (&["--data", "@no-such-file"], "cannot read --data @no-such-file"),
        (&["--data", "@-", "--max-body", "3"], "over 3 bytes; give a file"),
        (&["--out", "no-such-folder/page"], "cannot write --out no-such-folder/page"),
        (&["--out", "."], "it is a folder"),
        (&["--param", "js_render"], "write name=value"),
        (&["--wait", "1", "--param", "wait=2"], "wait is given twice"),
        (&["--proxy-country", "usa"], r#"proxy_country is "usa", but must be two letters"#),
        (&["--manual", "--proxy-country", "us"], "proxy_country needs premium_proxy"),
        (&["--screenshot", "--output", "pdf"], "'--screenshot' cannot be used with '--output"),
        (&["--direct", "--js-render"], "js_render needs a ZenRows key"),
    ] {
        let run = with_key(&server, &["fetch", &page]).args(args).run_with(b"four");
        assert!(run.code == 2 && run.stderr.contains(message), "{args:?}: {run:?}");
        assert!(!run.stderr.contains("CANARY") && run.stdout.is_empty());
    }
    for (args, message) in [
        (
            &["fetch", "example.com"][..],
            r#""example.com" is not a usable URL: start it with http://"#,
        ),
        (&["extract", &page, "--css", "h1"], "must be a JSON object"),
        (&["extract", &page, "--css", "{}", "--autoparse"], "cannot be used with"),
    ] {
        let run = with_key(&server, args).run();
        assert!(run.code == 2 && run.stderr.contains(message), "{args:?}: {run:?}");
    }
    let run = with_key(&server, &["fetch", &page]).env("ZENROWS_API_BASE", "api").run();
    assert!(run.code == 2 && run.stderr.contains(r#"ZENROWS_API_BASE: "api""#), "{run:?}");
    assert_eq!(server.connections(), 0);
}
