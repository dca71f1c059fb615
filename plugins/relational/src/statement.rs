//! The parameters of one statement, and the pieces of SQL that choose rows called `v` by their keys.

use moorline_sdk::sql::Value;
use moorline_sdk::storage::Scope;

use crate::Dialect;
use crate::plan::{self, Range};

pub const KEY_ORDER: &str = "v.member, v.namespace, v.name";

/// Each method returns a piece of SQL, and binds what that piece needs.
#[derive(Clone)]
pub struct Statement<'a> {
    dialect: &'a dyn Dialect,
    pub parameters: Vec<Value>,
}

impl<'a> Statement<'a> {
    pub fn new(dialect: &'a dyn Dialect) -> Self {
        Self { dialect, parameters: Vec::new() }
    }

    pub fn bind(&mut self, value: impl Into<Value>) -> String {
        self.parameters.push(value.into());
        format!("?{}", self.parameters.len())
    }

    pub fn bounds(&mut self, range: &Range<'_>) -> String {
        match range {
            Range::After(None) => "TRUE".into(),
            Range::After(Some(key)) => {
                let [member, namespace, name] =
                    [&key.member, &key.namespace, &key.name].map(|text| self.bind(&**text));
                format!("({KEY_ORDER}) > ({member}, {namespace}, {name})")
            }
            Range::RestOfNamespace(key) => {
                let [member, namespace, name] =
                    [&key.member, &key.namespace, &key.name].map(|text| self.bind(&**text));
                format!("v.member = {member} AND v.namespace = {namespace} AND v.name > {name}")
            }
            Range::Member(member, None) => format!("v.member = {}", self.bind(*member)),
            Range::Member(member, Some(passed)) => {
                format!(
                    "v.member = {} AND v.namespace > {}",
                    self.bind(*member),
                    self.bind(*passed)
                )
            }
            Range::Namespaces(member, namespaces) => {
                format!(
                    "v.member = {} AND {}",
                    self.bind(*member),
                    self.one_of("v.namespace", namespaces)
                )
            }
        }
    }

    /// The smallest single scope that holds all the others, in a form that the index can seek by.
    pub fn envelope(&mut self, scopes: &[Scope]) -> String {
        let members = plan::union(scopes.iter().map(|scope| &scope.members));
        let namespaces = plan::union(scopes.iter().map(|scope| &scope.namespaces));
        let members = match members {
            Some(members) => self.one_of("v.member", members),
            None if namespaces.is_some() => {
                self.dialect.in_query("v.member", "SELECT name FROM members")
            }
            None => "TRUE".into(),
        };
        format!(
            "{members} AND {}",
            namespaces.map_or_else(|| "TRUE".into(), |list| self.one_of("v.namespace", list))
        )
    }

    /// A test that an index can seek by.
    pub fn one_of(
        &mut self,
        column: &str,
        list: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> String {
        self.among(column, list, true)
    }

    pub fn among(
        &mut self,
        column: &str,
        list: impl IntoIterator<Item = impl AsRef<str>>,
        seeks: bool,
    ) -> String {
        let list: Vec<_> = list.into_iter().collect();
        match list.iter().map(AsRef::as_ref).collect::<Vec<_>>().as_slice() {
            [only] => format!("{column} = {}", self.bind(*only)),
            list => self.dialect.in_list(column, &self.bind(self.dialect.list(list)), seeks),
        }
    }
}
