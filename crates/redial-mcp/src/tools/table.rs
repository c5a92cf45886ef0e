//! All tools, and the choice among them.

use std::str::FromStr;

use redial::InvalidInput;
use rmcp::model::ToolAnnotations;

use super::{Effect, Tool, extract, jobs, read, scrape};

/// Those that work without a key.
static PAGES: [Tool; 3] = [scrape::TOOL, extract::TOOL, read::TOOL];

fn all() -> impl Iterator<Item = (u32, &'static Tool)> {
    let tools = [&PAGES[..], &jobs::ACCOUNT, &jobs::BATCH, &jobs::CRAWL].into_iter().flatten();
    tools.enumerate().map(|(place, tool)| (1 << place, tool))
}

/// A choice of tools. It parses from names with commas between, where `batch` and `crawl` stand for
/// all whose names start so.
///
/// ```
/// assert!("read, batch".parse::<redial_mcp::Tools>().is_ok());
/// assert!("browser".parse::<redial_mcp::Tools>().is_err());
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tools(u32);

impl Tools {
    /// Every tool.
    pub const ALL: Self = Self(u32::MAX);

    pub(crate) fn keyless(self) -> Self {
        Self(self.0 & ((1 << PAGES.len()) - 1))
    }

    pub(crate) fn named(self, name: &str) -> Option<&'static Tool> {
        self.chosen().find(|tool| tool.name == name)
    }

    pub(crate) fn list(self) -> Vec<rmcp::model::Tool> {
        let describe = |tool: &Tool| {
            let hints = ToolAnnotations::new()
                .read_only(tool.effect == Effect::Reads)
                .destructive(tool.effect == Effect::Destroys)
                .open_world(true);
            rmcp::model::Tool::new(tool.name, tool.description, rmcp::model::object(tool.schema()))
                .with_annotations(hints)
        };
        self.chosen().map(describe).collect()
    }

    fn chosen(self) -> impl Iterator<Item = &'static Tool> {
        all().filter(move |(bit, _)| self.0 & bit != 0).map(|(_, tool)| tool)
    }
}

impl FromStr for Tools {
    type Err = InvalidInput;

    fn from_str(names: &str) -> Result<Self, InvalidInput> {
        let bits_of = |name: &str| {
            let name = name.trim().to_ascii_lowercase();
            let fits =
                |tool: &Tool| tool.name == name || tool.name.starts_with(&format!("{name}_"));
            all().filter(|it| fits(it.1)).map(|it| it.0).reduce(|a, b| a | b).ok_or_else(|| {
                let known = all().map(|it| it.1.name).collect::<Vec<_>>().join(", ");
                InvalidInput::new(format!("there is no tool {name:?}; there are {known}"))
            })
        };
        names.split(',').try_fold(Self(0), |tools, name| Ok(Self(tools.0 | bits_of(name)?)))
    }
}
