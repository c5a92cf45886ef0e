//! Whether a 200 holds a whole answer.

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, StatusCode};
use redial_policy::{Answer, Judge, Judgement, Pacer, Policies, Policy};

const CHAT: &str = "/v1/chat/completions";

fn judge_for(policy: &Policy, path: &str, is_stream: bool) -> Judge {
    let kind = if is_stream { "text/event-stream; charset=utf-8" } else { "application/json" };
    let headers = HeaderMap::from_iter([(http::header::CONTENT_TYPE, kind.parse().unwrap())]);
    let mut answer = Answer::new(StatusCode::OK, &headers, UNIX_EPOCH);
    (answer.path, answer.safe_method) = (path, false);
    policy.judge_for(&answer, 1000)
}

/// A body with `|` for a blank line is a stream. Neither its line ends nor its pieces may matter.
fn judged(policy: &Policy, path: &str, body: &str) -> Judgement {
    let mut judgements = ["\n", "\r\n", "\r"].into_iter().flat_map(|end| {
        let text = if body.contains('|') {
            body.replace('|', "\n\n").replace('\n', end)
        } else {
            body.into()
        };
        [1, 7, 1000].map(|size| {
            let mut judge = judge_for(policy, path, body.contains('|'));
            text.as_bytes().chunks(size).for_each(|piece| _ = judge.read(piece));
            judge.finish()
        })
    });
    let first = judgements.next().unwrap();
    assert!(judgements.all(|other| other == first), "{body}");
    first
}

#[test]
#[rustfmt::skip]
fn an_error_or_half_an_answer_is_a_flaw() {
    for (path, body, has_content) in [
        ("/any", r#"{"error":{"code":429}}"#, false),
        (CHAT, "\n\n\n{\"error\":\"busy\"}", false),
        (CHAT, "\n\n", true),
        (CHAT, r#"{"choices":[{"message":"#, true),
        (CHAT, "<html>Sign in</html>", true),
        (CHAT, r#"{"object":"chat.completion","choices":[]}"#, true),
        (CHAT, ": processing|", true),
        (CHAT, r#"{"error":{"message":"no"}}|"#, false),
        ("/any", "event: error\ndata: overloaded|", false),
        (CHAT, r#"data: {"choices":[{"index":0}]}|data: {"error":{"a":1}}|data: [DONE]|"#, true),
        (CHAT, r#"data: {"type":"ping"}|data: {"error":"busy"}|data: [DONE]|"#, false),
        (CHAT, r#"{"object":"error","message":"boom","code":500}"#, false),
        (CHAT, r#"{"choices":[{"message":{"content":"paid"},"finish_reason":"error"}]}"#, true),
        (CHAT, r#"{"error":"late","text":"paid"}"#, true),
        (CHAT, r#"data: {"choices":[{"finish_reason":""}]}|"#, true),
        (CHAT, r#"data: {"choices":[{"index":1}]}|data: {"choices":[{"index":0,"finish_reason":"length"}]}|"#, true),
        (CHAT, r#"data: {"choices":[{"index":0,"finish_reason":"stop"},{"index":1}]}|"#, true),
        (CHAT, "data: [DONE]|", true),
        ("/v1/messages", "event: ping\ndata: {}|", true),
        ("/m:streamGenerateContent", r#"[{"candidates":[{"content":1}]}]"#, true),
        (CHAT, r#"data: {"choices":[{"finish_reason":null}]}|"#, true),
        (CHAT, r#"data: {"choices":[{}]}|data: {"choices":[{"finish_reason":"error"}]}|"#, true),
        ("/any", r#"data: {"type":"message_start"}|data: {"type":"ping"}|"#, true),
        ("/any", r#"data: {"type":"response.created"}|data: {"type":"response.failed"}|"#, true),
        ("/any", r#"data: {"candidates":[{"content":1}]}|"#, true),
    ] {
        let judgement = judged(&Policy::standard(), path, body);
        assert_eq!((judgement.flaw.is_some(), judgement.has_content), (true, has_content), "{body}");
    }
}

#[test]
#[rustfmt::skip]
fn an_answer_that_only_speaks_of_errors_has_none() {
    let llm = Policies::built_in().get("llm").unwrap().clone();
    for (policy, path, body) in [
        (&llm, CHAT, r#"{"error":null,"choices":[{"message":{"content":"{\"error\":1}"}}]}"#),
        (&llm, CHAT, r#"data: {"choices":[{"delta":"event: error"}]}|data: [DONE]"#),
        (&llm, CHAT, r#"data: {"choices":[{"finish_reason":"stop"}]}|"#),
        (&llm, "/v1/fine_tuning/jobs", r#"{"id":"a","error":{"message":null}}"#),
        (&llm, "/any", r#"data: {"type":"message_start"}|data: {"type":"message_stop"}|"#),
        (&llm, "/any", "data: of another kind|"),
        (&llm, CHAT, r#"{"error":"","choices":[{"logprob":-Infinity}]}"#),
        (&llm, CHAT, "\u{feff} {\"error\":{},\"choices\":[{\"index\":0}]}"),
        (&llm, CHAT, "data: {\"choices\":[{\"index\":0}]}\n\ndata: [DONE]\n\n"),
        (&llm, CHAT, r#"data: {"choices":[{"index":1,"finish_reason":"stop"},{"index":0,"finish_reason":"stop"}]}|data: {"choices":[{"index":0}]}|"#),
        (&llm, "/v1/embeddings", r#"{"data":[{"embedding":[0.5]}]}"#),
        (&llm, "/v1/responses", r#"{"object":"response","status":"queued","output":[]}"#),
        (&llm, "/v1/messages", r#"{"type":"message","content":[]}"#),
        (&llm, "/m:generateContent", r#"{"promptFeedback":{"blockReason":"SAFETY"}}"#),
        (&Policy::standard(), "/surveys/1/responses", ""),
        (&Policy::standard(), "/surveys/1/responses", "<p>Thanks</p>"),
        (&Policy::standard(), "/v1/messages", r#"{"error":0,"id":"m1"}"#),
        (&Policy::standard(), "/jobs", r#"{"id":"a","error":{"code":500}}"#),
        (&Policy::standard(), "/any", r#"{"error":{"code":0,"message":"success"}}"#),
        (&Policy::standard(), "/any", "not JSON"),
        (&Policy::zenrows(), CHAT, r#"{"error":{"code":429}}"#),
        (&llm, CHAT, &format!(r#"{{"choices":{}{}}}"#, "[".repeat(400), "]".repeat(400))),
    ] {
        assert_eq!(judged(policy, path, body).flaw, None, "{body}");
    }
}

#[test]
fn a_known_route_of_a_host_of_models_needs_a_sign_of_an_answer() {
    let openai = Policies::built_in().get("openai").unwrap().clone();
    for path in [CHAT, "/v1/embeddings", "/v1/responses", "/v1/messages", "/m:generateContent"] {
        for body in
            ["", "upstream connect error", "{}", "null", r#"{"choices":null}"#, "data: [DONE]|"]
        {
            let judgement = judged(&openai, path, body);
            assert!(judgement.flaw.is_some() && judgement.has_content, "{path} {body}");
        }
    }
}

#[test]
fn a_policy_may_say_what_a_complete_answer_has() {
    let file = r#"policy.mine.sign = [{ path = "/work", means = "begun" }, { json.done = true, means = "complete" }]"#;
    let policies = Policies::from_toml(file).unwrap();
    let is_flawed = |path, body| judged(policies.get("mine").unwrap(), path, body).flaw.is_some();
    assert!(
        is_flawed("/work", "{}") && !is_flawed("/work", r#"{"done":1}"#) && !is_flawed("/", "{}")
    );
    assert!(Policies::from_toml(r#"policy.mine.sign = [{ means = "failed" }]"#).is_err());
}

#[test]
fn an_answer_at_its_maximum_is_whole_and_says_so() {
    for body in [
        r#"{"choices":[{"finish_reason":"stop"},{"finish_reason":"length"}]}"#,
        r#"data: {"type":"message_start"}|data: {"delta":{"stop_reason":"max_tokens"}}|"#,
        r#"[{"candidates":[{"finishReason":"MAX_TOKENS"}]}]"#,
    ] {
        let judgement = judged(&Policy::standard(), CHAT, body);
        assert!(judgement.is_at_max_tokens && judgement.flaw.is_none(), "{body}");
    }
}

#[test]
fn blank_lines_comments_and_pings_are_no_content() {
    let mut stream = judge_for(&Policy::standard(), CHAT, true);
    assert_eq!(
        [": wa", "it\n\n", "event: ping\n", "data: {}\n\n", "data: 1\n\n"]
            .map(|it| stream.read(it.as_bytes())),
        [false, false, false, false, true]
    );
    let mut json = judge_for(&Policy::standard(), CHAT, false);
    assert_eq!(["\n", "{", " \n"].map(|it| json.read(it.as_bytes())), [false, true, false]);
}

#[test]
fn what_an_answer_has_used_takes_the_place_of_its_reserve() {
    let anthropic = Policies::built_in().get("anthropic").unwrap().clone();
    let usage = r#"{"usage":{"input_tokens":7,"cache_creation_input_tokens":3,"cache_read_input_tokens":900}}"#;
    for body in
        [usage, &format!(r#"data: {{"message":{usage}}}|data: {{"usage":{{"input_tokens":7}}}}|"#)]
    {
        assert_eq!(judged(&anthropic, "/v1/messages", body).tokens, Some(10), "{body}");
    }
    let policy = anthropic.into_builder().token_rates(["1000/m".parse().unwrap()]).build().unwrap();
    let (mut pacer, at) = (Pacer::new(&policy), Duration::from_secs(1));
    pacer.sent(at, 910, 1);
    assert!(pacer.due(910) > at);
    pacer.settle(at, 910, 10);
    assert!(pacer.due(990) <= at && pacer.due(991) > at);
}

#[test]
fn one_json_value_has_one_cost() {
    let cost = |json: String| {
        Policy::standard().estimate(
            &"http://a".parse().unwrap(),
            &HeaderMap::new(),
            json.as_bytes(),
        )
    };
    let plain = cost(format!(r#"{{"a":["{}"]}}"#, "я😀/ \\n".repeat(1000)));
    let escaped = r"\u044f\ud83d\ude00\/ \u000a".repeat(1000);
    assert_eq!((plain, cost(format!("{{\n  \"a\": [ \"{escaped}\" ]\n}}"))), (2253, 2253));
}
