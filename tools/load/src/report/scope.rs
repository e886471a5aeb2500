//! What the name in a threshold stands for: an operation, a group, a server, or an operation of one of those.

use super::group_results::GroupResults;
use super::results::Report;
use super::selection::Selection;

/// A part of the results. The default is all of them.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    group: Option<&'a str>,
    server: Option<usize>,
    pub operation: Option<&'a str>,
}

impl Scope<'_> {
    pub fn covers(&self, row: &GroupResults) -> bool {
        self.group.is_none_or(|name| name == row.name)
            && self.server.is_none_or(|server| server == row.server)
    }
}

/// The one that is spelt the same or, without one, the first that differs only in letter case.
fn find<'a>(mut names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<&'a str> {
    let lower = wanted.to_lowercase();
    names.clone().find(|&name| name == wanted).or_else(|| names.find(|name| name.to_lowercase() == lower))
}

impl Report {
    pub(super) fn rows_in(&self, scope: &Scope) -> Selection<'_> {
        self.groups.iter().filter(|row| scope.covers(row)).collect()
    }

    fn clients_named(&self, name: &str) -> Option<Scope<'_>> {
        if let Some(group) = find(self.groups.iter().map(|row| row.name.as_str()), name) {
            return Some(Scope { group: Some(group), ..Scope::default() });
        }
        let server = self.description.servers.iter().position(|server| server.eq_ignore_ascii_case(name))?;
        Some(Scope { server: Some(server), ..Scope::default() })
    }

    fn operation_named<'a>(&'a self, within: Scope<'a>, name: &str) -> Option<Scope<'a>> {
        let operation = find(self.rows_in(&within).operation_names().into_iter(), name)?;
        Some(Scope { operation: Some(operation), ..within })
    }

    /// Everything that the name can mean, the likeliest first. Names may have dots in them.
    pub(super) fn scopes_named(&self, name: &str) -> impl Iterator<Item = Scope<'_>> {
        let qualified = name.match_indices('.').filter_map(move |(dot, _)| {
            self.operation_named(self.clients_named(name[..dot].trim())?, name[dot + 1..].trim())
        });
        self.operation_named(Scope::default(), name)
            .into_iter()
            .chain(self.clients_named(name))
            .chain(qualified)
    }

    /// The names of its operations, groups and servers.
    pub(super) fn scope_names(&self) -> Vec<&str> {
        let rows = self.rows();
        let groups = rows.by_group().into_iter().map(|(name, _)| name);
        let servers = self.description.servers.iter().map(String::as_str);
        rows.operation_names().into_iter().chain(groups).chain(servers).collect()
    }
}
