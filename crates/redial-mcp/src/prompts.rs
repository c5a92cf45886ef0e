use rmcp::ErrorData;
use rmcp::model::{GetPromptResult, JsonObject, Prompt, PromptArgument, PromptMessage, Role};

struct Template {
    name: &'static str,
    description: &'static str,
    /// The message ends with these, each on a line of its own.
    arguments: &'static [(&'static str, &'static str)],
    task: &'static str,
}

const URL: (&str, &str) = ("url", "The page's URL");

const TEMPLATES: [Template; 3] = [
    Template {
        name: "scrape_and_summarize",
        description: "Read a page and sum it up",
        arguments: &[URL],
        task: "Read this page with the scrape tool, and sum up its main points briefly.",
    },
    Template {
        name: "extract_structured_data",
        description: "Get named fields from a page as JSON",
        arguments: &[URL, ("fields", "The fields that are wanted, in words or as CSS selectors")],
        task: "Get these fields from this page with the extract tool, and answer in JSON.",
    },
    Template {
        name: "scrape_js_page",
        description: "Read a page that needs JavaScript",
        arguments: &[URL],
        task: "Read this page with the scrape tool, with js_render set to true, and return its content.",
    },
];

pub(crate) fn list() -> Vec<Prompt> {
    let argument = |(name, description): &(&str, &str)| {
        PromptArgument::new(*name).with_description(*description).with_required(true)
    };
    let prompt = |it: &Template| {
        Prompt::new(
            it.name,
            Some(it.description),
            Some(it.arguments.iter().map(argument).collect()),
        )
    };
    TEMPLATES.iter().map(prompt).collect()
}

pub(crate) fn get(name: &str, arguments: &JsonObject) -> Result<GetPromptResult, ErrorData> {
    let template = TEMPLATES.iter().find(|template| template.name == name);
    let template =
        template.ok_or_else(|| ErrorData::invalid_params("there is no such prompt", None))?;
    let mut text = template.task.to_owned();
    for (name, _) in template.arguments {
        let value = arguments.get(*name).and_then(|value| value.as_str());
        let value =
            value.ok_or_else(|| ErrorData::invalid_params(format!("{name} is missing"), None))?;
        text += &format!("\n{name}: {value}");
    }
    Ok(GetPromptResult::new(vec![PromptMessage::new_text(Role::User, text)]))
}
