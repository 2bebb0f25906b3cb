//! Gives each member its holder. Members never hold symbols, so they change no outline.
//!
//! Fields, deep keys, items and packages are a second list, which a name reaches only where no
//! symbol has it. So they change no search label or map, and `NAME@N` counts them last.

use crate::facts::{DEEPEST_MEMBER, DeclaredSymbol, MOST_MEMBERS, SymbolKind};

const CONSTRUCTORS: [&str; 3] = ["__init__", "constructor", "__construct"];

/// Both lists are by position. Also tells whether any member was left out for a limit.
pub fn nest(found: Vec<DeclaredSymbol>, symbols: &[DeclaredSymbol]) -> (Vec<DeclaredSymbol>, bool) {
    let (mut members, mut open) =
        (Vec::<DeclaredSymbol>::with_capacity(found.len()), Vec::<usize>::new());
    let (mut is_cut, mut top_items, mut items) = (false, 0, vec![0usize; symbols.len()]);
    // A grammar may have been given a made-up field, in place of a body that it cannot take empty.
    let is_real =
        |it: &DeclaredSymbol| !it.kind.is_field() || it.name.contains(char::is_alphanumeric);
    for mut member in found.into_iter().filter(is_real) {
        while open.last().is_some_and(|&outer| !holds(&members[outer], &member)) {
            open.pop();
        }
        let last = symbols.partition_point(|one| one.declaration.start <= member.declaration.start);
        let mut around = std::iter::successors(last.checked_sub(1), |&index| symbols[index].parent);
        let inner = around.find(|&index| holds(&symbols[index], &member));
        let is_nearer =
            |&outer: &usize| inner.is_none_or(|it| holds(&symbols[it], &members[outer]));
        let within = open.last().copied().filter(is_nearer);
        let Some(parent) = owner(&member, inner, symbols) else { continue };
        (member.parent, member.within) = (parent, within);
        let holder = within.map(|outer| &members[outer]).or(parent.map(|index| &symbols[index]));
        member.depth = holder.map_or(0, |holder| holder.depth + 1);
        if member.depth >= DEEPEST_MEMBER {
            is_cut = true;
            continue;
        }
        if member.kind == SymbolKind::Item {
            let place = within.map(|outer| symbols.len() + outer).or(parent);
            let count = place.map_or(&mut top_items, |place| &mut items[place]);
            member.name = count.to_string();
            *count += 1;
        }
        open.push(members.len());
        members.push(member);
        items.push(0);
    }
    is_cut |= members.len() > MOST_MEMBERS;
    (shallowest(members), is_cut)
}

/// `a` and `b` in `int a, b;` share a statement, and neither holds the other.
fn holds(outer: &DeclaredSymbol, member: &DeclaredSymbol) -> bool {
    let (around, own) = (&outer.declaration, &member.declaration);
    around.start <= own.start && own.end <= around.end && around != own
}

/// A member's parent, given the innermost symbol around it. `None` if it is local to a function.
fn owner(
    member: &DeclaredSymbol,
    inner: Option<usize>,
    symbols: &[DeclaredSymbol],
) -> Option<Option<usize>> {
    let Some(symbol) = inner.map(|index| &symbols[index]) else {
        return (member.kind != SymbolKind::Field).then_some(None);
    };
    match symbol.kind {
        SymbolKind::Fn if CONSTRUCTORS.contains(&&*symbol.name) => symbol.parent.map(Some),
        SymbolKind::Fn | SymbolKind::Decl | SymbolKind::Test => None,
        _ => Some(inner),
    }
}

fn shallowest(mut members: Vec<DeclaredSymbol>) -> Vec<DeclaredSymbol> {
    if members.len() <= MOST_MEMBERS {
        return members;
    }
    let mut kept: Vec<usize> = (0..members.len()).collect();
    kept.sort_by_key(|&index| members[index].depth);
    kept.truncate(MOST_MEMBERS);
    kept.sort_unstable();
    let mut index = 0..;
    members.retain(|_| index.next().is_some_and(|index| kept.binary_search(&index).is_ok()));
    for member in &mut members {
        member.within = member.within.and_then(|outer| kept.binary_search(&outer).ok());
    }
    members
}
