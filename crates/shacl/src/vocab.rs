//! The vocabularies that the engine understands: SHACL, and Cognite's data-quality terms.

/// The namespace of SHACL, usually written `sh:`.
pub(crate) const SH: &str = "http://www.w3.org/ns/shacl#";

/// The namespace of Cognite's data-quality vocabulary, usually written `dqs:`.
pub(crate) const DQS: &str = "http://purl.org/cognite/dqs#";

/// The class of the results that inference rules construct.
pub(crate) const RESULT: &str = "http://purl.org/cognite/dqs#RuleEngineResult";

/// The property that links a [`RESULT`] to the node that it is about.
pub(crate) const FOCUS_NODE: &str = "http://purl.org/cognite/dqs#focusNode";

/// The property that gives the id of an inference rule, of a [`RESULT`] or of a `dqs:` constraint.
pub(crate) const RULE_ID: &str = "http://purl.org/cognite/dqs#ruleId";

/// The local names of the `sh:` properties that this engine does not evaluate. Ignoring one could
/// change a verdict, so using one is an error.
pub(crate) const UNSUPPORTED_PROPERTIES: &[&str] = &[
    "js",
    "jsFunctionName",
    "values",
    "minListLength",
    "maxListLength",
    "uniqueMembers",
    "subsetOf",
];

/// The local names that [`shacl_terms`] returns, separated by whitespace.
const SHACL_TERMS: &str = "
    AbstractResult BlankNode BlankNodeOrIRI BlankNodeOrLiteral ByTypes ConstraintComponent Debug
    Function IRI IRIOrLiteral Info Literal NodeKind NodeShape Parameter Parameterizable
    PrefixDeclaration PropertyGroup PropertyShape ResultAnnotation Rule Rules SPARQLAskExecutable
    SPARQLAskValidator SPARQLConstraint SPARQLConstructExecutable SPARQLExecutable SPARQLFunction
    SPARQLRule SPARQLSelectExecutable SPARQLSelectValidator SPARQLTarget SPARQLTargetType
    SPARQLUpdateExecutable Severity Shape ShapeClass Target TargetType Trace TripleRule
    ValidationReport ValidationResult Validator Violation Warning

    alternativePath and annotationProperty annotationValue annotationVarName ask class closed
    condition conforms construct datatype deactivated declare defaultValue description detail
    disjoint entailment equals expression filterShape flags focusNode group hasValue
    ignoredProperties in intersection inversePath labelTemplate languageIn lessThan
    lessThanOrEquals maxCount maxExclusive maxInclusive maxLength memberShape message minCount
    minExclusive minInclusive minLength name namespace node nodeByExpression nodeKind
    nodeValidator nodes not object oneOrMorePath optional or order parameter path pattern
    predicate prefix prefixes property propertyValidator qualifiedMaxCount qualifiedMinCount
    qualifiedValueShape qualifiedValueShapesDisjoint reificationRequired reifierShape result
    resultAnnotation resultMessage resultPath resultSeverity returnType rootClass rule select
    severity shapesGraph shapesGraphWellFormed singleLine someValue sourceConstraint
    sourceConstraintComponent sourceShape sparql subject suggestedShapesGraph target targetClass
    targetNode targetObjectsOf targetSubjectsOf targetWhere this union uniqueLang uniqueValuesFor
    update validator value xone zeroOrMorePath zeroOrOnePath";

/// Returns the local names of SHACL, of its Advanced Features, and of the supported part of
/// SHACL 1.2. The names of the individual constraint components are left out.
pub(crate) fn shacl_terms() -> impl Iterator<Item = &'static str> {
    SHACL_TERMS.split_whitespace()
}

/// Returns the part of `iri` after its last `#`, `/` or `:`, or all of `iri` if that part is empty.
pub(crate) fn local_name(iri: &str) -> &str {
    match iri.rsplit_once(['#', '/', ':']) {
        Some((_, name)) if !name.is_empty() => name,
        _ => iri,
    }
}
