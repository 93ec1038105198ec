//! IRIs of the standard vocabularies.

/// Defines a module with a constant for the full IRI of each local name in a namespace.
macro_rules! vocabulary {
    ($module:ident = $namespace:literal { $($name:ident = $local:literal),* $(,)? }) => {
        #[doc = concat!("`", $namespace, "`")]
        pub mod $module {
            /// The namespace.
            pub const NAMESPACE: &str = $namespace;
            $(
                #[doc = concat!("`", stringify!($module), ":", $local, "`")]
                pub const $name: &str = concat!($namespace, $local);
            )*
        }
    };
}

vocabulary!(rdf = "http://www.w3.org/1999/02/22-rdf-syntax-ns#" {
    TYPE = "type",
    FIRST = "first",
    REST = "rest",
    NIL = "nil",
    LANG_STRING = "langString",
    JSON = "JSON",
});

vocabulary!(rdfs = "http://www.w3.org/2000/01/rdf-schema#" {
    CLASS = "Class",
    SUB_CLASS_OF = "subClassOf",
});

vocabulary!(owl = "http://www.w3.org/2002/07/owl#" {
    CLASS = "Class",
    IMPORTS = "imports",
    ONTOLOGY = "Ontology",
    VERSION_IRI = "versionIRI",
});

vocabulary!(xsd = "http://www.w3.org/2001/XMLSchema#" {
    STRING = "string",
    BOOLEAN = "boolean",
    INTEGER = "integer",
    DECIMAL = "decimal",
    DOUBLE = "double",
    DATE = "date",
    DATE_TIME = "dateTime",
});

/// The datatype of text whose real type is unknown. SPARQL functions read such a literal as a
/// string, but it does not satisfy `sh:datatype xsd:string`.
pub const UNTYPED: &str = "urn:plimsoll:untyped";
