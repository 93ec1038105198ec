//! Decides which checks an estate has, from its view files and its published data products.
//!
//! A view may have a file, be published in a data product, or both. A published view takes its
//! rules from the data product, and the rest from its file if it has one.
//!
//! An *estate* is all that a team has set up for Cognite's package `cognite-data-quality`: its
//! configuration files, and the data products that it has published in Cognite Data Fusion (CDF).

use std::sync::Arc;

use plimsoll_handler::{Expansion, ProjectError, YamlDocument};
use plimsoll_quality::binding::{Binding, Recording};
use plimsoll_rdf::{Format, Source};
use plimsoll_shacl::{Dialect, Shapes};

use super::files::{EstateFiles, Rules, ViewConfig};
use super::products::PublishedView;
use crate::catalog::Catalog;
use crate::nodes::ViewCheck;
use crate::records::Streams;
use crate::rules::{CheckError, RuleSetId, compile};
use crate::selection::Spaces;
use crate::view::ViewId;

const DEFAULT_PRODUCT_VERSION: &str = "1.0.0";

/// Returns the estate's checks: first those with a file, then those that are only published.
pub(super) fn view_checks(
    files: &EstateFiles,
    mut published_views: Vec<PublishedView>,
    expansion: &mut Expansion<'_>,
    catalog: &mut Catalog,
) -> Result<Vec<ViewCheck>, ProjectError> {
    let section = expansion.section.clone();
    let mut declarations = Vec::new();
    for file in &files.views {
        let config = &file.config;
        let declare = |view: &ViewId, published| Declaration {
            view: view.clone(),
            document: &file.document,
            config: Some(config),
            published,
        };
        let matching: Vec<_> = published_views
            .extract_if(.., |published| is_file_for(config, published))
            .collect();

        match matching.first() {
            None => declarations.push(declare(&config.view, None)),
            Some(first) if config.shacl_rules.is_some() => {
                let message = format!(
                    "`shacl_rules` has no effect, since version {} of the data product `{}` is \
                     published with rules",
                    first.product_version, first.product_id
                );
                expansion.warn(file.document.error("shacl_rules", message));
            }
            Some(_) => {}
        }
        for published in matching {
            declarations.push(declare(&published.view.clone(), Some(published)));
        }
    }
    for published in published_views {
        declarations.push(Declaration {
            view: published.view.clone(),
            document: &section,
            config: None,
            published: Some(published),
        });
    }

    declarations
        .iter()
        .map(|declaration| declaration.to_check(files, expansion, catalog))
        .collect()
}

/// Returns whether a file is about a published view, in whichever version.
fn is_file_for(config: &ViewConfig, published: &PublishedView) -> bool {
    published.view.space == config.view.space
        && published.view.external_id == config.view.external_id
        && config.is_for_product(&published.product_id)
}

/// All that an estate says about one check. It has a `config`, is `published`, or both.
struct Declaration<'a> {
    view: ViewId,
    /// The document that errors point to: the view's file, or else the `cdf` section.
    document: &'a YamlDocument,
    config: Option<&'a ViewConfig>,
    published: Option<PublishedView>,
}

impl Declaration<'_> {
    fn to_check(
        &self,
        files: &EstateFiles,
        expansion: &Expansion<'_>,
        catalog: &mut Catalog,
    ) -> Result<ViewCheck, ProjectError> {
        let document = self.document;
        self.view
            .validate()
            .map_err(|error| document.error("view", error))?;
        let spaces = Spaces::from_names(self.space_names())
            .map_err(|error| document.error("instance_spaces", error))?;
        let shapes = match self.rule_sets() {
            Some(rule_sets) => self.compile_rule_sets(rule_sets, expansion, catalog)?,
            None => self.compile_rules_file(files, expansion)?,
        };

        let mut binding = Binding::default();
        binding.recording = self.recording(&files.recording);
        binding.max_retries = files.partition_retries;
        if let Some(config) = self.config {
            binding.partitions = config.partition_count;
            binding.keeps_older_verdicts = config.keeps_older_verdicts();
        }
        if let Some(published) = &self.published {
            let id = published.product_id.clone();
            binding.product = Some((id, published.product_version.clone()));
        }

        let streams = Streams::new(&binding.recording, files.stream_type.as_deref())
            .map_err(|error| document.error("records", error))?;
        Ok(ViewCheck {
            view: self.view.clone(),
            kind: self.config.and_then(|config| config.used_for),
            spaces,
            filter: None,
            shapes,
            binding,
            streams: Some(streams),
        })
    }

    fn space_names(&self) -> Vec<String> {
        if let Some(names) = self.config.and_then(ViewConfig::spaces) {
            return names;
        }
        match &self.published {
            Some(published) => published.spaces.clone(),
            None => Vec::new(),
        }
    }

    fn configured_rules(&self) -> Option<&Rules> {
        self.config?.shacl_rules.as_ref()
    }

    /// Returns the rule sets in CDF that have the rules, unless a local file has them.
    fn rule_sets(&self) -> Option<&[RuleSetId]> {
        if let Some(published) = &self.published {
            return Some(&published.rule_sets);
        }
        let references = self.configured_rules()?.ruleset_references.as_deref();
        references.filter(|references| !references.is_empty())
    }

    /// Compiles the rules. The outer error refuses the project, and the inner one only pauses this
    /// check.
    fn compile_rule_sets(
        &self,
        rule_sets: &[RuleSetId],
        expansion: &Expansion<'_>,
        catalog: &mut Catalog,
    ) -> Result<Result<Arc<Shapes>, CheckError>, ProjectError> {
        let turtle = catalog
            .turtle(rule_sets)
            .map_err(|error| expansion.section.error("url", error))?;
        if let Some(published) = &self.published
            && let Some(error) = &published.rules_error
        {
            return Ok(Err(error.clone()));
        }

        let ids: Vec<&str> = rule_sets.iter().map(|id| id.external_id.as_str()).collect();
        let name = format!("the rule set {}", ids.join(" + "));
        Ok(turtle.and_then(|text| compile(Source::turtle(name, &text), Dialect::Cognite)))
    }

    /// Compiles the rules. The outer error refuses the project, and the inner one only pauses this
    /// check.
    fn compile_rules_file(
        &self,
        files: &EstateFiles,
        expansion: &Expansion<'_>,
    ) -> Result<Result<Arc<Shapes>, CheckError>, ProjectError> {
        let Some(file_name) = self
            .configured_rules()
            .and_then(|rules| rules.file.as_ref())
        else {
            return Err(self.document.error(
                "shacl_rules",
                "a view needs `shacl_rules` with a `file` or `ruleset_references`, or a data \
                 product that is published with rules for it",
            ));
        };
        let path = files.rules_folder.join(file_name);
        let content = expansion.read(&path).map_err(|error| {
            let message = format!("{}: {error}", path.display());
            self.document.error("shacl_rules.file", message)
        })?;

        let format = Format::from_path(&path).unwrap_or(Format::Turtle);
        let source = Source::file(path).with_content(content).with_format(format);
        Ok(compile(source, Dialect::Cognite))
    }

    /// Adds this view's settings for records to those that all views share.
    fn recording(&self, shared: &Recording) -> Recording {
        let records = self
            .config
            .and_then(|config| config.records.clone())
            .unwrap_or_default();
        let product = self.config.and_then(|config| config.products().first());
        let first_rule_set = self.rule_sets().and_then(<[RuleSetId]>::first);

        let mut recording = shared.clone();
        recording.use_instance_space = records.uses_instance_space();
        recording.record_space = records.records_space;
        recording.data_domain_external_id = records.data_domain_external_id;
        if self.published.is_none() && recording.data_domain_external_id.is_none() {
            recording.data_domain_external_id = product.map(|product| product.external_id.clone());
        }

        let mut rule_set_id = None;
        let mut version = None;
        if let Some(rule_set) = first_rule_set {
            rule_set_id = Some(rule_set.external_id.clone());
            version = Some(rule_set.version.clone());
        } else if let Some(product) = product {
            // The rules of a file get the names under which they would be published.
            rule_set_id = self
                .configured_rules()
                .and_then(|rules| rules.external_id.clone());
            version = Some(
                product
                    .version
                    .as_deref()
                    .unwrap_or(DEFAULT_PRODUCT_VERSION)
                    .into(),
            );
        }

        // A file may override these names, unless they are those of a published rule set.
        if self.published.is_none() || first_rule_set.is_none() {
            let default_id = format!("{}SHACL", self.view.external_id);
            rule_set_id = records.rule_set_id.or(rule_set_id).or(Some(default_id));
            version = records.rule_set_version.or(version);
        }
        recording.rule_set_id = rule_set_id;
        recording.rule_set_version = version;
        recording
    }
}
