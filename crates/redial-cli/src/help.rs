//! Fits each command's help to that command.

use clap::{Arg, Command};

/// The flags that most people need. They come first, and `-h` shows no others.
const COMMON: [&str; 27] = [
    "base-url",
    "concurrency",
    "css",
    "data",
    "direct",
    "dry-run",
    "endpoint",
    "graph",
    "header",
    "http",
    "input",
    "json",
    "listen",
    "main",
    "max-cost",
    "method",
    "out",
    "out-dir",
    "policy",
    "price",
    "query",
    "rate",
    "replay",
    "resume",
    "retries",
    "tools",
    "upstream",
];

/// The flags whose defaults depend on the command.
const VARYING: [&str; 5] = ["retries", "timeout", "retry-max-hint", "retry-budget", "resend"];

const WORDS: &str = "\
Words:
  fate  What became of an attempt: not-sent, refused, maybe-served or served. Only the first two are
        sure to have cost nothing
  gate  Where the calls to one API with one key wait their turn, and learn its limits together";

/// The defaults of `VARYING`, if the command has those flags.
fn defaults_of(command: &str) -> Option<[&'static str; 5]> {
    let vendors = "2, or the vendor's";
    let budget = "90s, or the vendor's";
    Some(match command {
        "fetch" | "extract" => [
            vendors,
            "60s of silence, or 600s for an LLM; 190s for ZenRows",
            "the budget; 30s for ZenRows",
            budget,
            "idempotent",
        ],
        "send" => {
            [vendors, "60s of silence, or 600s for an LLM", "the budget", budget, "idempotent"]
        }
        "proxy" => [
            vendors,
            "60s of silence before the headers, or 600s for an LLM; 190s for ZenRows",
            "the budget; 30s for ZenRows",
            budget,
            "idempotent",
        ],
        "dump" | "construct" | "select" => ["3", "5m", "5m", "15m", "always"],
        "zenrows" => ["3", "190s", "30s", "90s", "idempotent"],
        "mcp" => ["0", "190s for ZenRows", "30s", "50s", "idempotent; never for ZenRows"],
        _ => return None,
    })
}

pub(crate) fn fitted(root: Command) -> Command {
    root.mut_subcommands(|command| {
        let Some(defaults) = defaults_of(command.get_name()) else { return command };
        let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let command = command.after_long_help(format!("{examples}\n\n{WORDS}"));
        command.mut_args(|flag| fit(flag, defaults))
    })
}

fn fit(flag: Arg, defaults: [&str; 5]) -> Arg {
    let Some(name) = flag.get_long().map(str::to_owned) else { return flag };
    let mut help = flag.get_help().map(ToString::to_string).unwrap_or_default();
    if let Some(at) = VARYING.iter().position(|it| *it == name) {
        help = format!("{help} [default: {}]", defaults[at]);
    }
    match COMMON.contains(&name.as_str()) {
        true => flag.help(help).help_heading(None),
        false => {
            let heading = flag.get_help_heading().is_none().then_some("More options");
            heading.into_iter().fold(flag, Arg::help_heading).help(help).hide_short_help(true)
        }
    }
}
