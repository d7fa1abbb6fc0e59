//! The role of a page's server, and of each of its series.

use std::sync::Arc;

use super::Schema;
use crate::model::Role;
use crate::prom::Inventory;

#[derive(Debug, Default, Clone)]
pub struct Roles {
    /// `None` also for a page that holds servers of several roles.
    pub of_page: Option<Role>,
    /// Labels whose value may give a series another role than the page's.
    labels: Vec<String>,
}

impl Roles {
    /// Takes the role from the setting, or else from a sign, or else from a role label that has one value
    /// all over the page. A page without any role label keeps the `previous` role.
    pub(super) fn of(
        schemas: &[&Arc<Schema>],
        page: &Inventory,
        setting: Option<Role>,
        previous: Option<Role>,
    ) -> Self {
        let signs = schemas.iter().flat_map(|schema| &schema.facts.signs);
        let stated = setting.or_else(|| signs.filter(|sign| sign.is_on(page)).find_map(|sign| sign.role));
        if stated.is_some() {
            return Self { of_page: stated, labels: Vec::new() };
        }
        let labels: Vec<String> =
            schemas.iter().flat_map(|schema| schema.facts.role_labels.clone()).collect();
        let mut is_labelled = false;
        let mut found = None;
        for label in &labels {
            let mut values = page.samples().filter_map(|sample| sample.label(label));
            let Some(first) = values.next() else { continue };
            is_labelled = true;
            if values.all(|value| value == first) {
                found = found.or(Role::named(&first));
            }
        }
        Self { of_page: if is_labelled { found } else { previous }, labels }
    }

    /// The page's role, if it comes from labels.
    pub(super) fn of_labels(&self) -> Option<Role> {
        if self.labels.is_empty() { None } else { self.of_page }
    }

    /// `label` gives the values of the series' labels.
    pub fn of_series<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> Option<Role> {
        self.labels.iter().find_map(|name| Role::named(label(name)?)).or(self.of_page)
    }
}
