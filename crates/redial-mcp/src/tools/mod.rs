//! The two tools, and what their calls have in common.

mod arguments;
mod extract;
mod outcome;
mod scrape;

use redial::Hooks;
use redial_scrape::Scraper;
use rmcp::model::{CallToolResult, JsonObject, ToolAnnotations};

use self::arguments::{Argument, COMMON};
use self::outcome::{Answer, Outcome};
use crate::Settings;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Tool {
    Scrape,
    Extract,
}

pub(crate) fn list() -> Vec<rmcp::model::Tool> {
    let describe = |tool: Tool, description| {
        let schema = rmcp::model::object(arguments::schema(tool.arguments()));
        let hints = ToolAnnotations::new().read_only(true).destructive(false).open_world(true);
        rmcp::model::Tool::new(tool.name(), description, schema).with_annotations(hints)
    };
    vec![describe(Tool::Scrape, scrape::DESCRIPTION), describe(Tool::Extract, extract::DESCRIPTION)]
}

impl Tool {
    pub(crate) fn named(name: &str) -> Option<Self> {
        [Self::Scrape, Self::Extract].into_iter().find(|tool| tool.name() == name)
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Scrape => "scrape",
            Self::Extract => "extract",
        }
    }

    fn arguments(self) -> impl Iterator<Item = &'static Argument> {
        COMMON.iter().chain(match self {
            Self::Scrape => scrape::ARGUMENTS,
            Self::Extract => extract::ARGUMENTS,
        })
    }

    pub(crate) async fn call(
        self,
        given: JsonObject,
        scraper: &Scraper,
        settings: &Settings,
        hooks: Hooks,
    ) -> CallToolResult {
        let prepared = arguments::read(self.arguments(), &given).and_then(|arguments| {
            let job = match self {
                Self::Scrape => scrape::job(&arguments, settings),
                Self::Extract => extract::job(&arguments)?,
            };
            redial::parse_url(arguments.get("url").unwrap_or_default())
                .and(scraper.check(&job))
                .map_err(|it| it.to_string())?;
            Ok((arguments, job))
        });
        let (arguments, job) = match (prepared, self) {
            (Ok(prepared), _) => prepared,
            (Err(problem), Self::Scrape) => {
                return outcome::error(format!("Invalid arguments: {problem}"));
            }
            (Err(problem), Self::Extract) => return extract::invalid_usage(&problem),
        };

        let outcome =
            Outcome::of(scraper, &job, arguments.get("url").unwrap_or_default(), hooks).await;
        let max_chars =
            arguments.get("max_chars").and_then(|it| it.parse().ok()).unwrap_or(usize::MAX);
        let mut result = match (&outcome.answer, self) {
            (Err(trouble), _) => outcome::error(format!("{trouble}\n\n{}", outcome.advice())),
            (Ok(Answer { head, body }), Self::Scrape) => {
                scrape::result(&outcome, head, body, &arguments, max_chars)
            }
            (Ok(Answer { head, body }), Self::Extract) => {
                extract::result(&outcome, head, body, &arguments, max_chars)
            }
        };
        outcome.add_to(&mut result, self.name());
        result
    }
}
