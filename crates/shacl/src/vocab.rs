pub(crate) const SH: &str = "http://www.w3.org/ns/shacl#";

/// The local names of SHACL, its Advanced Features and the supported part of 1.2, components apart.
const TERMS: &str = "
    AbstractResult BlankNode BlankNodeOrIRI BlankNodeOrLiteral ByTypes ConstraintComponent Debug Function IRI
    IRIOrLiteral Info Literal NodeKind NodeShape Parameter Parameterizable PrefixDeclaration PropertyGroup
    PropertyShape ResultAnnotation Rule Rules SPARQLAskExecutable SPARQLAskValidator SPARQLConstraint
    SPARQLConstructExecutable SPARQLExecutable SPARQLFunction SPARQLRule SPARQLSelectExecutable
    SPARQLSelectValidator SPARQLTarget SPARQLTargetType SPARQLUpdateExecutable Severity Shape ShapeClass Target
    TargetType Trace TripleRule ValidationReport ValidationResult Validator Violation Warning
    alternativePath and annotationProperty annotationValue annotationVarName ask class closed condition conforms
    construct datatype deactivated declare defaultValue description detail disjoint entailment equals expression
    filterShape flags focusNode group hasValue ignoredProperties in intersection inversePath labelTemplate
    languageIn lessThan lessThanOrEquals maxCount maxExclusive maxInclusive maxLength memberShape message minCount
    minExclusive minInclusive minLength name namespace node nodeByExpression nodeKind nodeValidator nodes not object
    oneOrMorePath optional or order parameter path pattern predicate prefix prefixes property propertyValidator
    qualifiedMaxCount qualifiedMinCount qualifiedValueShape qualifiedValueShapesDisjoint reificationRequired
    reifierShape result resultAnnotation resultMessage resultPath resultSeverity returnType rootClass rule select
    severity shapesGraph shapesGraphWellFormed singleLine someValue sourceConstraint sourceConstraintComponent
    sourceShape sparql subject suggestedShapesGraph target targetClass targetNode targetObjectsOf targetSubjectsOf
    targetWhere this union uniqueLang uniqueValuesFor update validator value xone zeroOrMorePath zeroOrOnePath";

/// Properties that would change a verdict, and that this engine does not evaluate.
pub(crate) const UNSUPPORTED: &[&str] = &[
    "js",
    "jsFunctionName",
    "values",
    "minListLength",
    "maxListLength",
    "uniqueMembers",
    "subsetOf",
];

pub(crate) fn terms() -> impl Iterator<Item = &'static str> {
    TERMS.split_whitespace()
}

/// Cognite's data-quality vocabulary.
pub(crate) const DQS: &str = "http://purl.org/cognite/dqs#";
pub(crate) const RESULT: &str = "http://purl.org/cognite/dqs#RuleEngineResult";
pub(crate) const FOCUS_NODE: &str = "http://purl.org/cognite/dqs#focusNode";
pub(crate) const RULE_ID: &str = "http://purl.org/cognite/dqs#ruleId";
