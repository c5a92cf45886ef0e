use std::time::Duration;

use http::{HeaderMap, StatusCode};
use redial_policy::{Fate, Part, Policies, Policy};

fn chosen<'a>(policies: &'a Policies, url: &str) -> &'a Policy {
    policies.choose(&url.parse().unwrap())
}

#[test]
fn a_vendor_is_chosen_by_its_host_and_by_no_lookalike() {
    let policies = Policies::built_in();
    for (url, name) in [
        ("https://API.openai.com/v1", "openai"),
        ("https://mine.openai.azure.com", "openai"),
        ("https://en.wikipedia.org/w/api.php", "wikimedia"),
        ("https://dynamodb.eu-west-1.amazonaws.com", "aws"),
        ("https://api.openai.com.example.com", "standard"),
        ("https://notslack.com", "standard"),
        ("https://api.zenrows.com", "standard"),
    ] {
        assert_eq!(chosen(&policies, url), policies.get(name).unwrap(), "{url}");
    }
    for name in ["openai", "anthropic", "gemini"] {
        assert_eq!(policies.get(name).unwrap().timeouts().headers, Duration::from_secs(600));
    }
}

#[test]
fn each_built_in_policy_is_a_file_that_a_user_could_have_written() {
    let built_in = Policies::built_in();
    assert_eq!(built_in.names().count(), 24);
    for (name, _) in built_in.names().filter(|(name, _)| *name != "standard") {
        let copy = built_in.source(name).unwrap().replace(&format!("policy.{name}"), "policy.copy");
        assert_eq!(Policies::from_toml(&copy).unwrap().get("copy"), built_in.get(name), "{name}");
    }
}

#[test]
fn standard_and_the_vendors_forgive_until_the_user_gives_a_count() {
    let built_in = Policies::built_in();
    for (name, _) in built_in.names() {
        let policy = built_in.get(name).unwrap().clone();
        assert_eq!(policy.forgives(), !name.starts_with("zenrows"), "{name}");
        assert!(!policy.into_builder().retries(8).build().unwrap().forgives(), "{name}");
    }
}

const FILE: &str = r#"
[policy.mine]
based-on = "base"
hosts = "*.example.com"
refused = [418]
served = 503

[policy.base]
retries = 7
retry-budget = 600

[api.hub]
upstream = "http://127.0.0.1:8080/hub/"
policy = "github"
rate = ["10/s", "5000/h"]
"#;

#[test]
fn a_file_adds_to_what_it_is_based_on() {
    let policies = Policies::from_toml(FILE).unwrap();
    let mine = chosen(&policies, "https://api.example.com");
    let fates = [418, 429, 503].map(|it| mine.fate_of(StatusCode::from_u16(it).unwrap()));
    assert_eq!(fates, [Fate::Refused, Fate::Refused, Fate::Served]);
    assert_eq!((mine.retries(), mine.budget().as_secs()), (7, 600));
    assert_eq!(
        policies.source("BASE").unwrap().trim(),
        "[policy.base]\nretries = 7\nretry-budget = 600"
    );
}

#[test]
fn an_api_covers_what_is_below_its_upstream_and_a_name_or_a_setting_beats_the_file() {
    let policies = Policies::from_toml(FILE).unwrap();
    let settings = |policies: &Policies, path| {
        let policy = chosen(policies, &format!("http://127.0.0.1:8080{path}"));
        (policy.retries(), policy.rates().len())
    };
    assert_eq!(
        ["/hub", "/hub/user", "/hubbub"].map(|it| settings(&policies, it)),
        [(3, 2), (3, 2), (2, 0)]
    );
    let policies = policies.always("mine").unwrap();
    assert_eq!(settings(&policies, "/hub"), (7, 2));
    assert_eq!(settings(&policies.adjust(|it| it.retries(1)).unwrap(), "/hub"), (1, 2));
}

#[test]
#[rustfmt::skip]
fn a_bad_file_is_refused_with_the_line_and_the_mend() {
    for (text, line, mend) in [
        ("retries = 3", 1, "unknown key `retries`, expected `policy` or `api`"),
        ("[policy.a]\nbased_on = 'x'", 2, "expected one of `based-on`"),
        ("[policy.a]\n\nbased-on = 'opnai'", 3, "choose one of a, airtable"),
        ("[policy.a]\nbased-on = 'b'\n[policy.b]\nbased-on = 'a'", 4, "in a circle"),
        ("[policy.a]\nrefused = [42]", 2, "from 200 to 599"),
        ("[policy.a]\nrefused = [200]", 1, "a success needs a rule"),
        ("[policy.a]\nrate = 5", 2, "such as 3/s"),
        ("[policy.a]\nrate = '0/s'", 2, "such as 3/s"),
        ("[policy.a]\ntimeout = 'soon'", 2, "such as \"30s\""),
        ("[policy.a]\ngate-by = 'model'", 2, "json:FIELD"),
        ("[policy.a]\nhosts = ['https://a.com']", 2, "a name alone"),
        ("[policy.a]\nwait = [{ field = 'a' }]", 2, "{ json = \"FIELD\" }"),
        ("[policy.a]\nupstream = 'http://a'", 2, "under [api.NAME]"),
        ("[[policy.a.rule]]\nstatus = 400", 1, "missing key `fate`"),
        ("[[policy.a.rule]]\nstatus = 400\nfate = 'retry'", 3, "expected one of `served`"),
        ("[[policy.a.rule]]\nfate = 'refused'", 1, "every error"),
        ("[[policy.a.rule]]\nstatus = 200\nfate = 'refused'", 1, "every success"),
        ("[api.a]\npolicy = 'github'", 1, "needs an upstream"),
        ("[api.a]\nupstream = 'https://me:CANARY@a.com'", 2, "no query or password"),
        ("[api.a]\nupstream = 'https://a.com'\npolicy = 'hub'", 3, "no policy named \"hub\""),
        ("[policy.a]\nretries = 3\nretries = 4", 3, "duplicate key"),
    ] {
        let message = Policies::from_toml(text).unwrap_err().to_string();
        assert!(message.starts_with(&format!("line {line}: ")) && message.contains(mend), "{text}: {message}");
        assert!(!message.contains("CANARY"));
    }
    assert!(Policies::from_toml(&format!("a = {}", "[".repeat(100_000))).is_err());
    assert!(Policies::from_toml(&"#".repeat(2 << 20)).unwrap_err().to_string().contains("1 MiB"));
}

#[test]
fn a_list_of_refusals_replaces_the_standard_ones() {
    let policy = Policy::standard().into_builder().refusals([429, 524]).build().unwrap();
    let fates = [503, 529, 524, 520].map(|it| policy.fate_of(StatusCode::from_u16(it).unwrap()));
    assert_eq!(fates, [Fate::Served, Fate::Served, Fate::Refused, Fate::MaybeServed]);
}

#[test]
fn each_part_of_a_request_is_found() {
    let (url, mut headers) =
        ("http://a/v1/models/big:run?shop=a%20b".parse().unwrap(), HeaderMap::new());
    headers.insert("x-tenant", "t".parse().unwrap());
    let body = br#"{"messages":[{"model":"no"}],"model":"b\u0069g","user":{"id":7}}"#;
    for (part, value) in [
        ("path:2", Some("/v1/models")),
        ("path:9", Some("/v1/models/big:run")),
        ("json:model", Some("big")),
        ("json:user.id", Some("7")),
        ("json:model.id", None),
        ("header:X-Tenant", Some("t")),
        ("query:shop", Some("a b")),
        ("query:other", None),
    ] {
        assert_eq!(
            part.parse::<Part>().unwrap().of(&url, &headers, body).as_deref(),
            value,
            "{part}"
        );
    }
}
