//! The policies that come with redial, each a file that a user could have written.

use std::sync::LazyLock;

use crate::Policy;
use crate::config::{File, Named};

const VENDORS: [&str; 10] = [
    include_str!("../policies/anthropic.toml"),
    include_str!("../policies/aws.toml"),
    include_str!("../policies/discord.toml"),
    include_str!("../policies/gemini.toml"),
    include_str!("../policies/github.toml"),
    include_str!("../policies/openai.toml"),
    include_str!("../policies/shopify.toml"),
    include_str!("../policies/slack.toml"),
    include_str!("../policies/stripe.toml"),
    include_str!("../policies/wikimedia.toml"),
];

pub(crate) static STANDARD: LazyLock<Named> = LazyLock::new(|| {
    load(include_str!("../policies/standard.toml"), &bare("standard", Policy::reading_all_hints()))
});

pub(crate) static ZENROWS_JOBS: LazyLock<Named> =
    LazyLock::new(|| load(include_str!("../policies/zenrows-jobs.toml"), &STANDARD));

pub(crate) static ALL: LazyLock<Vec<Named>> = LazyLock::new(|| {
    let zenrows =
        load(include_str!("../policies/zenrows.toml"), &bare("zenrows", Policy::zenrows()));
    let vendors = VENDORS.iter().map(|text| load(text, &STANDARD));
    [STANDARD.clone(), zenrows, ZENROWS_JOBS.clone()].into_iter().chain(vendors).collect()
});

fn bare(name: &str, policy: Policy) -> Named {
    Named { name: name.into(), hosts: Vec::new(), policy, source: String::new() }
}

fn load(text: &str, base: &Named) -> Named {
    let policies = File::parse(text).and_then(|file| file.policies(std::slice::from_ref(base)));
    let named = policies.expect("the tests load each built-in policy").remove(0);
    Named { source: text.into(), ..named }
}
