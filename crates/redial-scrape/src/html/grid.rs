//! Lays a table's cells out in rows and columns.

use scraper::ElementRef;

use super::Allowance;
use super::elements::is_unseen;
use crate::Error;

/// The widest or tallest that one cell is taken to be.
const LARGEST_SPAN: usize = 100;

/// `None` marks a position covered by another cell's `colspan` or `rowspan`.
pub(super) type Grid<'a> = Vec<Vec<Option<ElementRef<'a>>>>;

pub(super) fn children<'a>(
    parent: ElementRef<'a>,
    names: &'static [&str],
) -> impl Iterator<Item = ElementRef<'a>> {
    parent
        .child_elements()
        .filter(|child| names.contains(&child.value().name()) && !is_unseen(*child))
}

pub(super) fn of<'a>(table: ElementRef<'a>, allowance: &mut Allowance) -> Result<Grid<'a>, Error> {
    let rows = [&["thead"], &["tbody"], &["tfoot"]]
        .into_iter()
        .flat_map(|part| children(table, part))
        .flat_map(|it| children(it, &["tr"]));
    // `free_from` has, for each column, the first row that no `rowspan` covers.
    let (mut grid, mut free_from) = (Grid::new(), Vec::<usize>::new());
    for (index, row) in rows.enumerate() {
        let mut cells = Vec::new();
        for cell in children(row, &["td", "th"]) {
            while free_from.get(cells.len()).is_some_and(|free| *free > index) {
                cells.push(None);
            }
            let span = |name| {
                cell.attr(name)
                    .and_then(|it| it.trim().parse().ok())
                    .unwrap_or(1)
                    .clamp(1, LARGEST_SPAN)
            };
            let columns = cells.len()..cells.len() + span("colspan");
            allowance.spend(columns.len())?;
            free_from.resize(free_from.len().max(columns.end), 0);
            cells.push(Some(cell));
            cells.resize(columns.end, None);
            free_from[columns].fill(index + span("rowspan"));
        }
        allowance.spend(cells.len() * size_of::<usize>())?;
        grid.extend((!cells.is_empty()).then_some(cells));
    }
    Ok(grid)
}
