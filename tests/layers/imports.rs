//! Finds which module of a crate uses which, following `use` declarations to where a name is defined.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};

/// A module's path from its crate's root.
pub type Module = Vec<String>;

#[derive(Default)]
struct Source {
    /// What each `use` brings in, under the name that it has here.
    imports: Vec<(String, Vec<String>)>,
    /// Every other path in the code, such as `crate::io::Io`.
    paths: Vec<Vec<String>>,
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes
        .iter()
        .any(|attribute| attribute.meta.require_list().is_ok_and(|list| list.tokens.to_string() == "test"))
}

impl Source {
    fn add_use(&mut self, mut prefix: Vec<String>, tree: &syn::UseTree) {
        let (name, last) = match tree {
            syn::UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_use(prefix, &path.tree);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_use(prefix.clone(), tree));
            }
            syn::UseTree::Glob(_) => return self.paths.push(prefix),
            syn::UseTree::Name(name) => (&name.ident, &name.ident),
            syn::UseTree::Rename(rename) => (&rename.rename, &rename.ident),
        };
        prefix.extend((last != "self").then(|| last.to_string()));
        let name = if name == "self" { prefix.last().unwrap().clone() } else { name.to_string() };
        self.imports.push((name, prefix));
    }
}

impl Visit<'_> for Source {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// `pub(in path)` names a module without using it.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    /// A macro's arguments are mostly expressions.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let arguments =
            call.parse_body_with(syn::punctuated::Punctuated::<syn::Expr, syn::Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
        visit::visit_macro(self, call);
    }

    /// [`Crate::add`] visits each module by itself.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

#[derive(Default)]
pub struct Crate(BTreeMap<Module, Source>);

impl Crate {
    pub fn read(root_file: &Path) -> Self {
        let mut all = Self::default();
        all.add(Vec::new(), root_file.parent().unwrap(), &parse(root_file));
        all
    }

    pub fn from_text(text: &str) -> Self {
        let mut all = Self::default();
        all.add(Vec::new(), Path::new(""), &syn::parse_file(text).unwrap().items);
        all
    }

    fn add(&mut self, module: Module, folder: &Path, items: &[syn::Item]) {
        let mut source = Source::default();
        for item in items {
            source.visit_item(item);
            if let syn::Item::Mod(child) = item
                && !is_for_tests(&child.attrs)
            {
                let (path, folder) = (
                    [&module[..], &[child.ident.to_string()]].concat(),
                    folder.join(child.ident.to_string()),
                );
                let file = [folder.join("mod.rs"), folder.with_extension("rs")]
                    .into_iter()
                    .find(|file| file.exists());
                // One with a `#[path]` belongs to another package, and counts as empty.
                let items = child
                    .content
                    .as_ref()
                    .map(|(_, items)| items.clone())
                    .or(file.map(|file| parse(&file)))
                    .unwrap_or_default();
                self.add(path, &folder, &items);
            }
        }
        self.0.insert(module, source);
    }

    /// The module that defines what `path` names in `from`. For another crate's item, it is `from`.
    fn resolve(&self, from: &Module, path: &[String]) -> Module {
        let mut module = from.clone();
        for segment in path {
            let child = [&module[..], std::slice::from_ref(segment)].concat();
            match segment.as_str() {
                "crate" => module.clear(),
                "super" => _ = module.pop(),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ => {
                    // `use tokio_uring;` and `use macro_name;` import a name under itself.
                    let is_source =
                        |(name, path): &&(String, Vec<String>)| name == segment && path[0] != *segment;
                    let Some((_, source)) = self.0[&module].imports.iter().find(is_source) else { break };
                    module = self.resolve(&module, source);
                    if module.last() != source.last() {
                        break;
                    }
                }
            }
        }
        module
    }

    /// Each module with every module that it uses.
    pub fn uses(&self) -> BTreeSet<(Module, Module)> {
        self.paths().map(|(module, path)| (module.clone(), self.resolve(module, path))).collect()
    }

    /// Each module with every path that it names, as written.
    pub fn paths(&self) -> impl Iterator<Item = (&Module, &Vec<String>)> {
        self.0.iter().flat_map(|(module, source)| {
            source.imports.iter().map(|(_, path)| path).chain(&source.paths).map(move |path| (module, path))
        })
    }

    /// The uses between siblings that lie on a circle. A module stands for all that is inside it.
    pub fn circles(&self) -> BTreeSet<String> {
        let between_siblings = |(from, to): (Module, Module)| {
            let depth = from.iter().zip(&to).position(|(from, to)| from != to)?;
            Some((from[..=depth].join("::"), to[..=depth].join("::")))
        };
        let mut edges: BTreeSet<(String, String)> =
            self.uses().into_iter().filter_map(between_siblings).collect();
        loop {
            let before = edges.clone();
            edges.retain(|(from, to)| {
                before.iter().any(|edge| edge.1 == *from) && before.iter().any(|edge| edge.0 == *to)
            });
            if edges.len() == before.len() {
                return edges.into_iter().map(|(from, to)| format!("{from} uses {to}")).collect();
            }
        }
    }
}

fn parse(file: &Path) -> Vec<syn::Item> {
    syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items
}
