//! The policies that come with redial, each a file that a user could have written.

use std::slice;
use std::sync::LazyLock;

use crate::Policy;
use crate::config::{File, Named};

/// Order matters: a base comes before the policies built on it, and an exact host before a pattern
/// that also matches it.
const VENDORS: [&str; 20] = [
    include_str!("../policies/anthropic.toml"),
    include_str!("../policies/bedrock.toml"),
    include_str!("../policies/deepseek.toml"),
    include_str!("../policies/gemini.toml"),
    include_str!("../policies/groq.toml"),
    include_str!("../policies/litellm.toml"),
    include_str!("../policies/mistral.toml"),
    include_str!("../policies/openai.toml"),
    include_str!("../policies/openrouter.toml"),
    include_str!("../policies/together.toml"),
    include_str!("../policies/vertex.toml"),
    include_str!("../policies/airtable.toml"),
    include_str!("../policies/aws.toml"),
    include_str!("../policies/discord.toml"),
    include_str!("../policies/github.toml"),
    include_str!("../policies/salesforce.toml"),
    include_str!("../policies/shopify.toml"),
    include_str!("../policies/slack.toml"),
    include_str!("../policies/stripe.toml"),
    include_str!("../policies/wikimedia.toml"),
];

pub(crate) static STANDARD: LazyLock<Named> = LazyLock::new(|| {
    load(
        include_str!("../policies/standard.toml"),
        &[bare("standard", Policy::reading_all_hints())],
    )
});

pub(crate) static ZENROWS_JOBS: LazyLock<Named> = LazyLock::new(|| {
    load(include_str!("../policies/zenrows-jobs.toml"), slice::from_ref(&STANDARD))
});

pub(crate) static ALL: LazyLock<Vec<Named>> = LazyLock::new(|| {
    let zenrows =
        load(include_str!("../policies/zenrows.toml"), &[bare("zenrows", Policy::zenrows())]);
    let llm = load(include_str!("../policies/llm.toml"), slice::from_ref(&STANDARD));
    let mut all = vec![llm, STANDARD.clone(), zenrows, ZENROWS_JOBS.clone()];
    for text in VENDORS {
        all.push(load(text, &all));
    }
    // Move `llm` to the end of the list, since it is only a base for others.
    all.rotate_left(1);
    all
});

fn bare(name: &str, policy: Policy) -> Named {
    Named { name: name.into(), hosts: Vec::new(), policy, source: String::new() }
}

fn load(text: &str, bases: &[Named]) -> Named {
    let policies = File::parse(text).and_then(|file| file.policies(bases));
    let named = policies.expect("the tests load each built-in policy").remove(0);
    Named { source: text.into(), ..named }
}
