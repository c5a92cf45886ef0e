use std::fs;
use std::time::Duration;

use redial_testkit::vendors::{GitHub, OpenAi};
use redial_testkit::{Reply, Server};
use tempfile::tempdir;

use crate::served::{Served, answer};
use crate::{Runs, bulk, fetch, list, redial, with_key};

#[test]
fn a_spent_quota_holds_the_run_names_its_reset_and_is_sent_on_resuming() {
    let (github, folder) =
        (Server::imitating(GitHub::new(10, Duration::from_secs(3000), 100)), tempdir().unwrap());
    let input: String =
        (0..200).map(|number| github.url(&format!("/repos/o{number}/name\n"))).collect();
    let run =
        || bulk(&["--out-dir", ".", "--resume"]).current_dir(&folder).run_with(input.as_bytes());

    let first = run();
    assert!(
        first.code == 75 && github.hit_count() <= 15,
        "{} hits: {}",
        github.hit_count(),
        first.stderr
    );
    for part in ["answers by status: 200 (10)", "limit resets at 20", "--retry-budget"] {
        assert!(first.stderr.contains(part), "{part} in {}", first.stderr);
    }
    assert_eq!(run().records().len(), 190);
}

#[test]
fn spent_credit_ends_a_run_and_reaches_each_caller_of_the_proxy() {
    let (openai, key) =
        (Server::imitating(OpenAi::new(100, 100_000)), "authorization: Bearer sk-spent");
    let run =
        bulk(&["--policy", "openai", "-H", key, "-d", "{}"]).run_with(&list(&openai, &["/"; 500]));
    assert!(
        run.code == 1 && run.stderr.contains("No credit is left") && openai.hit_count() < 20,
        "{run:?}"
    );

    let proxy = Served::start(&mut redial(&[
        "proxy",
        "--upstream",
        &openai.url(""),
        "--listen",
        "0",
        "--policy",
        "OpenAI",
    ]));
    for socket in [(); 30].map(|()| proxy.send("POST /", &[key], "{}")) {
        let answer = answer(socket);
        assert_eq!((answer.status, answer.header("redial-attempts")), (429, Some("1")));
        assert_eq!(answer.json()["error"]["code"], "insufficient_quota");
    }
}

#[test]
fn the_proxy_gives_each_model_its_own_gate() {
    let api = Server::start([Reply::status(429).retry_after("3600"), Reply::ok("")]);
    let proxy = Served::start(&mut redial(&[
        "proxy",
        "--upstream",
        &api.url(""),
        "--listen",
        "0",
        "--gate-by",
        "json:model",
    ]));
    let post = |model| answer(proxy.send("POST /", &[], &format!(r#"{{"model":"{model}"}}"#)));
    let [first, second, other] = ["busy", "busy", "free"].map(post);
    assert_eq!([first.status, second.status, other.status], [429, 503, 200]);
    assert!(second.body.contains("limit resets at"), "{second:?}");
}

#[test]
fn a_refusal_in_a_200_is_no_success_and_is_not_saved() {
    let lagging = Reply::ok("lag").header("mediawiki-api-error", "maxlag");
    let (wiki, folder) = (Server::start([lagging]), tempdir().unwrap());
    let run = fetch(&wiki.url("/"), &["--policy", "wikimedia", "--retries", "0", "-o", "page"])
        .current_dir(&folder)
        .run();
    assert_eq!((run.code, fs::read_dir(&folder).unwrap().count()), (75, 0), "{run:?}");
}

#[test]
fn a_file_is_read_only_when_it_is_named_and_a_flag_beats_it() {
    let (api, folder) = (Server::start([Reply::status(418)]), tempdir().unwrap());
    let text = format!(
        "[policy.tea]\r\nrefused = [418]\r\n[api.pot]\r\nupstream = '{}'\r\npolicy = 'tea'\r\nretries = 1",
        api.url("")
    );
    fs::write(folder.path().join("redial.toml"), format!("\u{feff}{text}")).unwrap();
    let attempts = |args: &[&str], variable: &str| {
        let run = fetch(&api.url("/"), args)
            .arg("--json")
            .env("REDIAL_CONFIG", variable)
            .current_dir(&folder)
            .run();
        (run.code, run.json()["attempts"].as_array().unwrap().len())
    };
    assert_eq!(attempts(&[], ""), (1, 1));
    assert_eq!(attempts(&[], "redial.toml"), (75, 2));
    assert_eq!(attempts(&["--config", "redial.toml", "--retries", "2"], "missing.toml"), (75, 3));
    assert_eq!(attempts(&["--policy", "standard"], "redial.toml"), (1, 1));
}

#[test]
fn a_bad_file_or_name_is_refused_before_anything_is_sent() {
    let (api, folder) = (Server::start([Reply::ok("")]), tempdir().unwrap());
    fs::write(folder.path().join("bad.toml"), "[policy.mine]\nretrys = 3").unwrap();
    for (mut command, says) in [
        (fetch(&api.url("/"), &["--config", "bad.toml"]), "bad.toml: line 2: unknown key `retrys`"),
        (fetch(&api.url("/"), &["--config", "none.toml"]), "cannot read --config none.toml"),
        (
            fetch(&api.url("/"), &["--policy", "gitlab"]),
            "choose one of standard, zenrows, zenrows-jobs, anthropic",
        ),
        (fetch(&api.url("/"), &["--gate-by", "model"]), "json:FIELD"),
        (fetch(&api.url("/"), &["--rate", "3"]), "such as 3/s"),
        (with_key(&api, &["fetch", "http://site.test/", "--policy", "github"]), "add --direct"),
        (redial(&["policy", "show", "gitlab"]), "no policy named"),
    ] {
        let run = command.current_dir(&folder).run();
        assert!(run.code == 2 && run.stderr.contains(says), "{run:?}");
    }
    assert_eq!(api.hit_count(), 0);
}

#[test]
fn the_policies_are_listed_and_shown() {
    assert!(
        redial(&["policy", "list"]).run().stdout.contains("\nanthropic     api.anthropic.com ")
    );
    assert!(redial(&["policy", "show", "github"]).run().stdout.contains("\n[policy.github]\n"));
}

#[test]
fn one_sites_spent_credit_ends_only_its_own_rows() {
    let (openai, other) =
        (Server::imitating(OpenAi::new(100, 100_000)), Server::start([Reply::ok("")]));
    // The run must know of both sites before the first refusal comes.
    let rows = |n| format!("{}\n{}\n", other.url(&format!("/{n}")), openai.url(&format!("/{n}")));
    let input: String = (0..100).map(rows).collect();
    let run =
        bulk(&["-H", "authorization: Bearer sk-spent", "-d", "{}"]).run_with(input.as_bytes());
    assert_eq!((run.code, other.hit_count(), run.records().len()), (1, 100, 200), "{run:?}");
    // A site has twice the concurrency and 16 more rows under way when its first answer comes.
    assert!(openai.hit_count() <= 26, "{}", openai.hit_count());
}
