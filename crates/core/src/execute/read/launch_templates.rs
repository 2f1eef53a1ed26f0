//! Reads many launch templates in few calls.
//!
//! EC2 can list the latest version of every template in the account, 200 per page, so one call can serve 200 groups. An
//! account may have thousands of unrelated templates, so the listing stops after a few pages. A template that it did
//! not return, such as an older version that an ASG references, is read by id.

use std::collections::BTreeSet;

use crate::model::{LaunchTemplate, TemplateRef};

/// If fewer templates are needed, each is read by id.
const MIN_TEMPLATES_TO_LIST: usize = 20;
const MIN_TEMPLATES_PER_PAGE: usize = 10;
const MAX_PAGES: usize = 20;

/// A launch template's latest version.
#[derive(Clone, Debug, Default)]
pub struct LatestTemplateVersion {
    pub name: String,
    pub number: i64,
    pub is_default: bool,
    pub template: LaunchTemplate,
}

impl LatestTemplateVersion {
    fn matches_template(&self, reference: &TemplateRef) -> bool {
        reference.id.as_ref() == Some(&self.template.id)
            || reference.name.as_ref() == Some(&self.name)
    }

    fn matches_version(&self, version: &str) -> bool {
        match version {
            "$Latest" => true,
            "$Default" => self.is_default,
            number => number.parse() == Ok(self.number),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct TemplatePage {
    pub versions: Vec<LatestTemplateVersion>,
    pub next_token: Option<String>,
}

#[derive(Debug, Default)]
pub(crate) struct TemplateListing {
    /// The templates that the run's ASGs reference and that a later page may still return.
    pub unlisted: BTreeSet<TemplateRef>,
    pub needed: BTreeSet<TemplateRef>,
    pub next_token: Option<String>,
    page_count: usize,
}

impl TemplateListing {
    /// Returns true to search the next page for `reference`, and false to read it by id.
    pub fn should_list(&mut self, reference: &TemplateRef) -> bool {
        self.needed.insert(reference.clone());
        let max_pages = (self.needed.len() / MIN_TEMPLATES_PER_PAGE).min(MAX_PAGES);
        let is_efficient =
            self.needed.len() >= MIN_TEMPLATES_TO_LIST && self.page_count < max_pages;
        is_efficient && self.unlisted.contains(reference)
    }

    /// Returns the versions in `page` that an ASG references.
    pub fn record_page(&mut self, page: TemplatePage) -> Vec<(TemplateRef, LaunchTemplate)> {
        let mut found = Vec::new();
        for listed in page.versions {
            let is_match = |reference: &TemplateRef| listed.matches_template(reference);
            for reference in self.unlisted.extract_if(.., is_match) {
                if listed.matches_version(&reference.version) {
                    found.push((reference, listed.template.clone()));
                }
            }
        }
        self.page_count += 1;
        self.next_token = page.next_token;
        if self.next_token.is_none() {
            self.unlisted.clear();
        }
        found
    }
}
