//! A limit holds the calls that it covers, and no others.

use futures_util::future::join_all;
use http::Request;
use redial::{Client, ClientBuilder, Policies, Policy, PolicyBuilder, Scope, Stop};

use crate::api::{Answer, Api, all_served, pass, retry_after};

fn under(policy: PolicyBuilder) -> ClientBuilder {
    Client::builder().policy(policy.build().unwrap())
}

fn by(part: &str) -> PolicyBuilder {
    Policy::standard().into_builder().gate_by([part.parse().unwrap()])
}

/// With its quota named by `header`, which resets in 50 minutes.
fn counted(status: u16, header: &'static str, name: &str, remaining: u32) -> Answer {
    let more = format!("{name}\nx-ratelimit-remaining: {remaining}\nx-ratelimit-reset: 3000");
    (status, Some((header, more)), 1)
}

async fn stop_of(api: &Api, uri: &str) -> Stop {
    api.call(uri).await.unwrap().stop()
}

#[tokio::test(start_paused = true)]
async fn a_spent_resource_holds_its_branch_and_no_other() {
    for status in [200, 403] {
        let api = Api::new(move |_, uri, _| match uri.starts_with("/search") {
            true => counted(status, "x-ratelimit-resource", "search", 0),
            false => counted(200, "x-ratelimit-resource", "core", 4000),
        });
        api.calls("/search/issues", 1).await;
        api.calls("/search/commits", 1).await;
        let shut = api.call("/search/users?q=a").await.unwrap();
        assert_eq!((shut.stop(), shut.retry_after().unwrap().as_secs()), (Stop::GateShut, 3000));
        assert!(all_served(&api.calls("/repos/a/b", 50).await) && api.now() < 200);
        assert_eq!(api.hits().len(), 52);
    }
}

#[tokio::test(start_paused = true)]
async fn a_small_quota_holds_its_kind_of_route_and_not_the_branch() {
    let api = Api::new(|_, uri, _| match uri.ends_with("/sbom") {
        true => counted(403, "x-ratelimit-resource", "sbom", 0),
        false => counted(200, "x-ratelimit-resource", "core", 4000),
    });
    api.calls("/repos/a/b/sbom", 1).await;
    for uri in ["/repos/a/b/issues", "/repos/c/d/pulls", "/repos/e/f"] {
        assert_eq!(stop_of(&api, uri).await, Stop::Served);
        assert_eq!(stop_of(&api, "/repos/c/d/sbom").await, Stop::GateShut);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_that_wait_already_follow_their_route_to_its_gate() {
    let api = Api::new(|_, _, _| counted(403, "x-ratelimit-resource", "core", 0))
        .with(Client::builder().concurrency(5));
    join_all((0..200).map(|number| api.call(&format!("/repos/owner{number}/name")))).await;
    assert_eq!(api.hits().len(), 5);
}

#[tokio::test(start_paused = true)]
async fn a_pause_that_is_not_its_resources_holds_every_route() {
    let api = Api::new(|hit, uri, _| {
        let (status, name) =
            if hit == 2 { (403, "core\nretry-after: 60") } else { (200, &uri[1..]) };
        counted(status, "x-ratelimit-resource", name, 4000)
    });
    for uri in ["/search", "/core"] {
        api.calls(uri, 1).await;
    }
    api.call("/core");
    pass(10).await;
    join_all(["/search", "/unknown"].map(|uri| api.call(uri))).await;
    assert!(api.hits()[3..].iter().all(|at| *at > 60_000), "{:?}", api.hits());
}

#[tokio::test(start_paused = true)]
async fn a_bucket_is_counted_apart_for_each_channel() {
    let api = Api::new(|_, uri, _| {
        counted(200, "x-ratelimit-bucket", "b", (!uri.contains("/7/")).into())
    });
    api.calls("/api/v10/channels/7/messages/1", 1).await;
    assert_eq!(stop_of(&api, "/api/v10/channels/7/messages/2").await, Stop::GateShut);
    for other in ["/api/v10/channels/8/messages/1", "/api/v10/channels/7/pins"] {
        assert_eq!(stop_of(&api, other).await, Stop::Served);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refusal_of_one_route_leaves_the_others_alone() {
    let reason = || Some(("ratelimit-reason", "jira-burst-based\nretry-after: 600".into()));
    let api = Api::new(move |hit, _, _| if hit == 0 { (429, reason(), 1) } else { (200, None, 1) });
    api.calls("/search", 1).await;
    assert_eq!(
        [stop_of(&api, "/search").await, stop_of(&api, "/issue").await],
        [Stop::GateShut, Stop::Served]
    );
}

#[tokio::test(start_paused = true)]
async fn a_busy_scope_does_not_starve_another() {
    let api = Api::new(|_, uri, now| {
        if uri.contains("busy") && now < 20_000 { retry_after(20) } else { (200, None, 10) }
    })
    .with(under(by("query:model")).concurrency(5));
    let _busy: Vec<_> = (0..50).map(|_| api.call("/?model=busy")).collect();
    pass(10).await;
    assert!(all_served(&api.calls("/?model=free", 100).await) && api.now() < 300, "{}", api.now());
    let own = api.send(Request::get("/?model=other").extension(Scope::new("busy")));
    assert!(own.await.unwrap().attempts()[0].held.as_secs() > 15);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_the_whole_origins() {
    let api = Api::new(|_, _, now| if now < 8000 { (503, None, 1) } else { (200, None, 10) })
        .with(under(by("path:1")));
    let calls = join_all((0..200).map(|number| api.call(&format!("/{number}")))).await;
    assert!(all_served(&calls.into_iter().map(Result::unwrap).collect::<Vec<_>>()));
    assert!(api.hits().len() < 260 && api.now() < 11_000, "{} by {}", api.hits().len(), api.now());
}

#[tokio::test(start_paused = true)]
async fn a_declared_rate_counts_every_attempt_of_every_scope_with_or_without_a_gate() {
    for policy in [by("path:1"), by("path:1").gate(false), by("path:1").retries(0)] {
        let api = Api::new(|hit, _, _| (if hit % 10 == 0 { 504 } else { 200 }, None, 5))
            .with(under(policy.rates(["10/s".parse().unwrap()])));
        join_all((0..100).map(|number| api.call(&format!("/{}", number % 7)))).await;
        let hits = api.hits();
        assert!(hits.windows(11).all(|run| run[10] - run[0] > 1000), "{hits:?}");
        assert!(hits[99] < 99 * 105, "{hits:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn accounts_are_told_apart_by_the_stable_part_of_their_credential() {
    let header = |name: &'static str, value: &'static str| {
        move |account: &str, nonce: &str| {
            Request::get("/")
                .header(name, value.replace("ACCOUNT", account).replace("NONCE", nonce))
        }
    };
    let uri = |uri: &'static str| {
        move |account: &str, nonce: &str| {
            Request::get(uri.replace("ACCOUNT", account).replace("NONCE", nonce))
        }
    };
    type Form<'a> = &'a dyn Fn(&str, &str) -> http::request::Builder;
    let forms: [Form<'_>; 6] = [
        &header("authorization", "AWS4-HMAC-SHA256 Credential=ACCOUNT/NONCE/s3, Signature=NONCE"),
        &header("authorization", r#"OAuth oauth_nonce="NONCE", oauth_token="ACCOUNT""#),
        &header("crossref-plus-api-token", "Bearer ACCOUNT"),
        &header("x-goog-api-key", "ACCOUNT"),
        &uri("/NONCE?key=AIzaSy0123456789ACCOUNT"),
        &uri("/bot123:ACCOUNT/NONCE"),
    ];
    for request in forms {
        let for_account = || Some(("retry-after", "600\nx-ratelimit-global: true".into()));
        let api = Api::new(
            move |hit, _, _| if hit == 0 { (429, for_account(), 1) } else { (200, None, 1) },
        );
        let mut stops = Vec::new();
        for (account, nonce) in [("one", "a"), ("one", "b"), ("two", "a")] {
            stops.push(api.send(request(account, nonce)).await.unwrap().stop());
        }
        assert_eq!(stops[1..], [Stop::GateShut, Stop::Served], "{:?}", request("one", "a"));
    }
}

#[tokio::test(start_paused = true)]
async fn each_api_of_one_origin_keeps_to_its_own_rate() {
    let file = r#"
        api.fast = { upstream = "http://api.test/fast", rate = "100/s" }
        api.slow = { upstream = "http://api.test/slow", rate = "1/s" }"#;
    let api = Api::new(|_, _, _| (200, None, 1))
        .with(Client::builder().policies(redial::Policies::from_toml(file).unwrap()));
    api.calls("http://api.test/fast", 1).await;
    api.calls("http://api.test/slow", 3).await;
    let slow = api.now();
    api.calls("http://api.test/fast", 20).await;
    api.calls("http://api.test/free", 20).await;
    assert!(slow >= 2000 && api.now() - slow < 300, "{:?}", api.hits());
}

#[tokio::test(start_paused = true)]
async fn a_success_that_was_in_flight_does_not_end_the_pause_of_a_gate_that_it_names() {
    let api = Api::new(|hit, _, _| {
        let (_, stated, _) = counted(200, "x-ratelimit-resource", "core", 4000);
        match hit {
            4 => (429, stated.map(|(name, rest)| (name, rest + "\nretry-after: 1")), 1),
            _ => (200, stated, 50),
        }
    });
    let policies = Policies::built_in().always("github").unwrap();
    let api = api.with(Client::builder().policies(policies).concurrency(5));
    assert!(all_served(&api.calls("/repos/a/b", 20).await));
    assert!(api.hits()[5] >= 1000, "{:?}", api.hits());
}
