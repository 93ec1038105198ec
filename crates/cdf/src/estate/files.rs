//! `settings.yaml`, and the files of views and listeners, as `cognite-data-quality` has them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plimsoll_contract::Parsed;
use plimsoll_quality::binding::{Binding, Recording};
use plimsoll_rdf::{Format, Source};
use plimsoll_runtime::{Document, Expansion, OneOrMany, ProjectError};
use plimsoll_shacl::Dialect;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::products::Published;
use crate::catalog::{Catalog, Reference};
use crate::nodes::{Validation, compile};
use crate::records::Streams;
use crate::view::{Spaces, ViewId};

/// The keys that have an effect.
const SETTINGS_KEYS: [&str; 12] = [
    "records.space",
    "records.container",
    "records.stream_id",
    "records.stream_type",
    "records.rule_engine_container",
    "records.rule_engine_stream_id",
    "shacl_rules.source_dir",
    "partition_retries",
    "config_source",
    "external_dataproducts.external_id",
    "external_dataproducts.version",
    "rule_engine_result_sync.config_dir",
];
const VIEW_KEYS: [&str; 15] = [
    "view",
    "instance_spaces",
    "instance_space",
    "shacl_rules.file",
    "shacl_rules.external_id",
    "shacl_rules.ruleset_references",
    "records.rule_set_id",
    "records.rule_set_version",
    "records.data_domain_external_id",
    "records.use_instance_space",
    "records.records_space",
    "dataproducts",
    "partition_count",
    "historic_reprocess_on_update",
    "used_for",
];
/// Those that a `listener` takes as they are.
pub(crate) const LISTENER_KEYS: [&str; 10] = [
    "listener_id",
    "stream_id",
    "source_mode",
    "page_limit",
    "initialize_cursor",
    "initial_watermark_ms",
    "include_items",
    "records_space",
    "records_container",
    "filter",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Settings {
    records: Option<SharedRecords>,
    shacl_rules: Option<Folder>,
    partition_retries: Option<u32>,
    external_dataproducts: Option<Vec<Product>>,
    rule_engine_result_sync: Option<Folder>,
}

#[derive(Default, Deserialize)]
struct Folder {
    #[serde(alias = "source_dir")]
    config_dir: Option<PathBuf>,
}

#[derive(Default, Deserialize)]
struct SharedRecords {
    space: Option<String>,
    container: Option<String>,
    stream_id: Option<String>,
    stream_type: Option<String>,
    rule_engine_container: Option<String>,
    rule_engine_stream_id: Option<String>,
}

#[derive(Deserialize)]
struct Product {
    external_id: String,
    version: Option<String>,
}

#[derive(Deserialize)]
struct ViewFile {
    view: ViewId,
    instance_spaces: Option<OneOrMany<String>>,
    instance_space: Option<String>,
    shacl_rules: Option<Rules>,
    records: Option<OwnRecords>,
    dataproducts: Option<Vec<Product>>,
    partition_count: Option<u32>,
    historic_reprocess_on_update: Option<Parsed<Flag>>,
    used_for: Option<UsedFor>,
}

#[derive(Deserialize)]
struct Rules {
    file: Option<PathBuf>,
    external_id: Option<String>,
    ruleset_references: Option<Vec<Reference>>,
}

#[derive(Clone, Default, Deserialize)]
struct OwnRecords {
    rule_set_id: Option<String>,
    rule_set_version: Option<String>,
    data_domain_external_id: Option<String>,
    use_instance_space: Option<Parsed<Flag>>,
    records_space: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum UsedFor {
    Node,
    Edge,
}

/// As Python reads one from YAML.
#[derive(Clone, Copy)]
struct Flag(bool);

impl std::str::FromStr for Flag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(Self(true)),
            "false" | "no" | "off" | "0" => Ok(Self(false)),
            _ => Err(format!("expected true or false, found `{text}`")),
        }
    }
}

#[derive(Deserialize)]
struct ListenerFile {
    name: String,
    schedule: Option<Schedule>,
    limit: Option<u32>,
    max_records: Option<u32>,
}

#[derive(Deserialize)]
struct Schedule {
    cron: Option<String>,
}

pub(super) struct Listener {
    pub(super) document: Document,
    pub(super) id: String,
    pub(super) cron: String,
    pub(super) limit: u32,
}

pub(super) struct Files {
    settings: Settings,
    /// The folder of the rules.
    rules: PathBuf,
    recording: Recording,
    views: Vec<(Document, ViewFile)>,
    pub(super) streams: Streams,
    pub(super) stream_type: Option<String>,
    pub(super) listeners: Vec<Listener>,
}

fn load<T: DeserializeOwned>(
    expansion: &mut Expansion<'_>,
    file: &Path,
    used: &[&str],
) -> Result<(Document, T), ProjectError> {
    let document = expansion.document(file)?;
    for key in document.keys_beyond(used) {
        expansion.warn(document.error(&key, format!("`{key}` has no effect")));
    }
    document.read().map(|content| (document, content))
}

impl Files {
    pub(super) fn read(
        expansion: &mut Expansion<'_>,
        settings: Option<&Path>,
        views: Option<&Path>,
    ) -> Result<Self, ProjectError> {
        let section = expansion.section.clone();
        let [file, folder] = [settings, views]
            .map(|path| path.map(|path| section.file().with_file_name("").join(path)));
        let (document, mut settings) = file
            .as_ref()
            .map_or(Ok((section.clone(), Settings::default())), |file| {
                load(expansion, file, &SETTINGS_KEYS)
            })?;
        let home = file
            .as_ref()
            .or(folder.as_ref())
            .map_or(section.file(), PathBuf::as_path)
            .with_file_name("");
        let (shared, mut recording) = (
            settings.records.take().unwrap_or_default(),
            Recording::default(),
        );
        (
            recording.records_space,
            recording.records_container,
            recording.stream_id,
        ) = (shared.space, shared.container, shared.stream_id);
        (
            recording.rule_engine_container,
            recording.rule_engine_stream_id,
        ) = (shared.rule_engine_container, shared.rule_engine_stream_id);
        let streams = Streams::new(&recording, shared.stream_type.as_deref())
            .map_err(|cause| document.error("records", cause))?;

        // A folder that nobody has named need not be there.
        let list = |expansion: &mut Expansion<'_>,
                    named: Option<PathBuf>,
                    usual: &str,
                    (document, key): (&Document, &str)| {
            let folder = named.clone().unwrap_or_else(|| home.join(usual));
            let mut files = match expansion.files(&folder) {
                _ if named.is_none() && file.is_none() => Ok(Vec::new()),
                Err(cause) if named.is_none() && cause.kind() == std::io::ErrorKind::NotFound => {
                    Ok(Vec::new())
                }
                listed => listed
                    .map_err(|cause| document.error(key, format!("{}: {cause}", folder.display()))),
            }?;
            for stray in
                files.extract_if(.., |file| file.extension().is_none_or(|own| own != "yaml"))
            {
                expansion.warn(format!(
                    "{}: only a file that ends in `.yaml` has an effect",
                    stray.display()
                ));
            }
            Ok::<Vec<PathBuf>, ProjectError>(files)
        };
        let views = list(expansion, folder, "views", (&section, "views"))?
            .iter()
            .map(|file| load(expansion, file, &VIEW_KEYS))
            .collect::<Result<_, _>>()?;
        let named = settings
            .rule_engine_result_sync
            .as_ref()
            .and_then(|own| Some(home.join(own.config_dir.as_ref()?)));
        let (used, mut listeners) = (
            [
                &LISTENER_KEYS[..],
                &[
                    "name",
                    "description",
                    "schedule.cron",
                    "limit",
                    "max_records",
                ],
            ]
            .concat(),
            Vec::new(),
        );
        for file in list(
            expansion,
            named,
            "rule_engine_result_sync",
            (&document, "rule_engine_result_sync"),
        )? {
            let (document, own): (_, ListenerFile) = load(expansion, &file, &used)?;
            listeners.push(Listener {
                document,
                id: own.name,
                cron: own
                    .schedule
                    .and_then(|own| own.cron)
                    .unwrap_or("0 6 * * *".into()),
                limit: own.limit.or(own.max_records).unwrap_or(1000),
            });
        }
        let rules = home.join(
            settings
                .shacl_rules
                .as_ref()
                .and_then(|own| own.config_dir.as_deref())
                .unwrap_or(Path::new("shacl_rules")),
        );
        Ok(Self {
            settings,
            rules,
            recording,
            views,
            streams,
            stream_type: shared.stream_type,
            listeners,
        })
    }

    fn own_products(&self) -> impl Iterator<Item = &Product> {
        self.views
            .iter()
            .flat_map(|(_, own)| own.dataproducts.iter().flatten())
    }

    /// Whether a view's file is for that data product, and so stands in for it until it is published.
    pub(super) fn publishes(&self, id: &str) -> bool {
        self.own_products().any(|own| own.external_id == id)
    }

    /// The data products to read, each with the version that it is held to.
    pub(super) fn followed(&self, more: &[String]) -> BTreeMap<String, Option<String>> {
        let latest = more
            .iter()
            .chain(self.own_products().map(|own| &own.external_id))
            .map(|id| (id.clone(), None));
        let external = self.settings.external_dataproducts.iter().flatten();
        latest
            .chain(external.map(|own| {
                (
                    own.external_id.clone(),
                    own.version.clone().filter(|own| own != "latest"),
                )
            }))
            .collect()
    }

    /// A published view takes its rules from its data product, and the rest from its file if it has one.
    pub(super) fn validations(
        &self,
        expansion: &mut Expansion<'_>,
        mut published: Vec<Published>,
        catalog: &mut Catalog,
    ) -> Result<Vec<Validation>, ProjectError> {
        let mut pairs = Vec::new();
        for (document, file) in &self.views {
            let is_same = |own: &mut Published| {
                (&own.view.space, &own.view.external_id)
                    == (&file.view.space, &file.view.external_id)
                    && file
                        .dataproducts
                        .iter()
                        .flatten()
                        .any(|product| product.external_id == own.product.0)
            };
            let own = Vec::from_iter(published.extract_if(.., is_same));
            if let Some(Published {
                product: (id, version),
                ..
            }) = own.first().filter(|_| file.shacl_rules.is_some())
            {
                expansion.warn(document.error("shacl_rules", format!("`shacl_rules` has no effect, since version {version} of the data product `{id}` is published with rules")));
            }
            pairs.extend(own.is_empty().then_some((Some((document, file)), None)));
            pairs.extend(
                own.into_iter()
                    .map(|own| (Some((document, file)), Some(own))),
            );
        }
        pairs.extend(published.into_iter().map(|own| (None, Some(own))));
        pairs
            .into_iter()
            .filter_map(|(file, published)| {
                self.validation(expansion, file, published, catalog)
                    .transpose()
            })
            .collect()
    }

    fn validation(
        &self,
        expansion: &Expansion<'_>,
        file: Option<(&Document, &ViewFile)>,
        published: Option<Published>,
        catalog: &mut Catalog,
    ) -> Result<Option<Validation>, ProjectError> {
        let (document, file) = (
            file.map_or(&expansion.section, |own| own.0),
            file.map(|own| own.1),
        );
        let Some(view) = published
            .as_ref()
            .map(|own| &own.view)
            .or(file.map(|own| &own.view))
            .cloned()
        else {
            return Ok(None);
        };
        view.verify()
            .map_err(|cause| document.error("view", cause))?;
        let spaces = file.and_then(|own| {
            own.instance_spaces
                .clone()
                .map(|own| own.0)
                .filter(|own| !own.is_empty())
                .or(own.instance_space.clone().map(|own| vec![own]))
        });
        let spaces = Spaces::of(
            spaces
                .or(published.as_ref().map(|own| own.spaces.clone()))
                .unwrap_or_default(),
        )
        .map_err(|cause| document.error("instance_spaces", cause))?;
        let rules = file.and_then(|own| own.shacl_rules.as_ref());
        let references = published.as_ref().map(|own| &own.rule_sets).or(rules
            .and_then(|own| own.ruleset_references.as_ref())
            .filter(|own| !own.is_empty()));
        let shapes = match (references, rules.and_then(|own| own.file.as_ref())) {
            (Some(references), _) => {
                let text = catalog.rules(references).map_err(|error| expansion.section.error("url", error))?;
                let name = format!("the rule set {}", Vec::from_iter(references.iter().map(|own| own.external_id.as_str())).join(" + "));
                published.as_ref().and_then(|own| own.fault.clone()).map_or(text, Err).and_then(|text| compile(Source::turtle(name, &text), Dialect::Cognite))
            }
            (None, Some(name)) => {
                let path = self.rules.join(name);
                let content = expansion.read(&path).map_err(|cause| document.error("shacl_rules.file", format!("{}: {cause}", path.display())))?;
                let format = Format::from_path(&path).unwrap_or(Format::Turtle);
                compile(Source::file(path).with_content(content).with_format(format), Dialect::Cognite)
            }
            (None, None) => return Err(document.error("shacl_rules", "a view needs `shacl_rules` with a `file` or `ruleset_references`, or a data product that is published with rules for it")),
        };
        let (own, mut binding) = (
            file.and_then(|own| own.records.clone()).unwrap_or_default(),
            Binding::default(),
        );
        // A file's rules would be published under these names.
        let (bound, product) = (
            references.and_then(|all| all.first()),
            file.and_then(|own| own.dataproducts.as_ref()?.first()),
        );
        let rule_set = bound
            .map(|own| own.external_id.clone())
            .or(product.and(rules).and_then(|own| own.external_id.clone()));
        let version = bound
            .map(|own| own.version.clone())
            .or(product.map(|own| own.version.clone().unwrap_or("1.0.0".into())));
        let recording = &mut binding.recording;
        recording.clone_from(&self.recording);
        (recording.rule_set_id, recording.rule_set_version) =
            match published.is_some() && bound.is_some() {
                true => (rule_set, version),
                false => (
                    own.rule_set_id
                        .or(rule_set)
                        .or_else(|| Some(format!("{}SHACL", view.external_id))),
                    own.rule_set_version.or(version),
                ),
            };
        recording.data_domain_external_id = own.data_domain_external_id.or(product
            .filter(|_| published.is_none())
            .map(|own| own.external_id.clone()));
        (recording.use_instance_space, recording.record_space) = (
            own.use_instance_space.is_some_and(|own| own.0.0),
            own.records_space,
        );
        (binding.partitions, binding.max_retries) = (
            file.and_then(|own| own.partition_count),
            self.settings.partition_retries,
        );
        binding.keeps_older_verdicts = file.is_some_and(|own| {
            own.historic_reprocess_on_update
                .as_ref()
                .is_some_and(|own| !own.0.0)
        });
        binding.product = published.map(|own| own.product);
        let streams = Streams::new(&binding.recording, self.stream_type.as_deref())
            .map_err(|cause| document.error("records", cause))?;
        let is_edge = file
            .and_then(|own| own.used_for)
            .map(|own| own == UsedFor::Edge);
        Ok(Some(Validation {
            view,
            is_edge,
            spaces,
            filter: None,
            shapes,
            binding,
            streams: Some(streams),
        }))
    }
}
