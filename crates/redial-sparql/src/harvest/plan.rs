//! The queries of a harvest, checked and scoped before anything is sent or written.

use redial::InvalidInput;

use super::Harvest;
use crate::answer::{Term, Unsendable};
use crate::query::{Batched, Paged};
use crate::{Construct, Select};

/// Each level is a join, and servers refuse queries with many more.
const DEEPEST: usize = 32;

pub(super) enum Plan {
    Single(Construct),
    Batched(Batched, Box<Paged>),
}

impl Plan {
    pub(super) fn of(harvest: &Harvest) -> Result<Self, InvalidInput> {
        let (mut construct, mut select) = (harvest.construct.clone(), harvest.select.clone());
        for (variable, term) in &harvest.bindings {
            bind(&mut construct, &mut select, variable, term)?;
        }
        if let Some(graph) = &harvest.graph {
            construct = construct.in_graph(graph)?;
            select = select.map(|select| select.in_graph(graph)).transpose()?;
        }
        if harvest.blank_node_depth > DEEPEST {
            return Err(InvalidInput::new(format!(
                "blank nodes are followed to a depth of at most {DEEPEST}; a dump has no such limit"
            )));
        }
        let whole = construct.clone().with_blank_nodes(harvest.blank_node_depth)?;
        if harvest.endpoint.reading.verify {
            whole.count()?;
        }
        Ok(match select {
            Some(select) => Self::Batched(construct.batched(&select)?, select.paged()?.into()),
            None => Self::Single(whole),
        })
    }
}

fn bind(
    construct: &mut Construct,
    select: &mut Option<Select>,
    variable: &str,
    term: &oxrdf::Term,
) -> Result<(), InvalidInput> {
    let term = Term::from(term.as_ref()).in_query().map_err(|why| {
        InvalidInput::new(match why {
            Unsendable::Blank => format!("?{variable} cannot be bound to a blank node"),
            Unsendable::Invalid(why) => format!("the term for ?{variable} {why}"),
        })
    })?;
    let texts = |construct: &Construct, select: &Option<Select>| {
        (construct.text.clone(), select.as_ref().map(|it| it.text.clone()))
    };
    let before = texts(construct, select);
    *construct = construct.bound(variable, &term)?;
    *select = select.take().map(|select| select.bound(variable, &term)).transpose()?;
    // A misspelt name would leave the variable free, and so harvest everything.
    if texts(construct, select) == before {
        return Err(InvalidInput::new(format!(
            "no query has a ?{variable} to bind, or it is bound twice"
        )));
    }
    Ok(())
}
