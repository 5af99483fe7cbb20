//! The policy file's format. Its JSON Schema is made from these types and their comments.

use std::collections::{BTreeMap, BTreeSet, HashSet};

#[cfg(test)]
use schemars::JsonSchema;
use serde::Deserialize;
use serde_saphyr::Spanned;

use super::fields::{
    KindName, LabelKey, NamespaceName, RuleName, Span, SpanOrNever, TaintKey, filled, if_written,
    some,
};
use crate::{
    model::{
        Requirement, Selector, UNSCHEDULABLE,
        written_selector::{ApiRequirement, SelectorOperator},
    },
    policy::{Match, Pattern, Policy, Rule, Value},
};

pub const EMPTY: &str = "it is empty; a policy with no rules is {apiVersion: taint-evictor/v1, kind: Policy, rules: []}";

/// The rules of taint-evictor. For each setting, the first matching rule that sets it wins.
#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(rename = "Policy"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(deserialize_with = "filled")]
    #[cfg_attr(test, schemars(with = "Vec<WireRule>", length(max = super::MAX_RULES)))]
    pub rules: WrittenRules,
}

/// A rule, and the line on which it begins.
pub type RuleOnLine = (Rule, u64);

#[derive(Default, Deserialize)]
#[serde(transparent)]
pub struct WrittenRules(Vec<Spanned<WireRule>>);

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
enum ApiVersion {
    #[serde(rename = "taint-evictor/v1")]
    V1,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema))]
enum Kind {
    Policy,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(rename = "Rule"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WireRule {
    name: RuleName,
    /// All that is given must hold. With no match, the rule is for every pod and taint.
    #[serde(default, deserialize_with = "if_written")]
    r#match: Option<WireMatch>,
    /// How long a PDB may hold a due pod before it is deleted.
    #[serde(default, deserialize_with = "if_written")]
    pdb_timeout: Option<SpanOrNever>,
    /// The taint removes nothing until it is this old.
    #[serde(default, deserialize_with = "if_written")]
    settle: Option<Span>,
    /// For not-ready and unreachable, in place of a missing toleration and of the API server's 300 s.
    #[serde(default, deserialize_with = "if_written")]
    default_toleration: Option<Span>,
    /// The machine is gone this long after the taint. A due pod leaves by then, less its grace period.
    #[serde(default, deserialize_with = "if_written")]
    deadline: Option<SpanOrNever>,
    /// The least time between two pods of one PDB or workload that are deleted at a time-out.
    #[serde(default, deserialize_with = "if_written")]
    delete_spacing: Option<Span>,
    /// Karpenter's do-not-disrupt and the autoscaler's safe-to-evict hold a pod as a PDB does.
    #[serde(default, deserialize_with = "if_written")]
    honor_opt_outs: Option<bool>,
    /// The taint counts as tolerated for ever.
    #[serde(default, deserialize_with = "if_written")]
    ignore: Option<bool>,
    /// Under a planned taint, a Deployment's pod leaves only once its replacement is available.
    #[serde(default, deserialize_with = "if_written")]
    replace_first: Option<bool>,
    /// How long a pod waits for its replacement.
    #[serde(default, deserialize_with = "if_written")]
    replace_timeout: Option<SpanOrNever>,
    /// Under a NoSchedule taint that the rule names, a pod that a PDB would refuse is replaced first and evicted.
    #[serde(default, deserialize_with = "if_written")]
    #[expect(clippy::doc_markdown, reason = "it is the schema's text")]
    unblock_drain: Option<bool>,
    /// The NoSchedule taints that the rule names in full make pods due. Only a deadline then passes a PDB or a replacement.
    #[serde(default, deserialize_with = "if_written")]
    #[expect(clippy::doc_markdown, reason = "it is the schema's text")]
    drain: Option<bool>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(rename = "Match"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WireMatch {
    /// The taint has one of these keys.
    #[serde(default, deserialize_with = "some")]
    taints: Option<Vec<TaintKey>>,
    /// The pod is in one of these.
    #[serde(default, deserialize_with = "some")]
    namespaces: Option<Vec<NamespaceName>>,
    /// It needs the RBAC permission to list and watch namespaces.
    #[serde(default, deserialize_with = "if_written")]
    namespace_selector: Option<WireSelector>,
    /// On the labels of the pod's node.
    #[serde(default, deserialize_with = "if_written")]
    node_selector: Option<WireSelector>,
    /// On the pod's own labels.
    #[serde(default, deserialize_with = "if_written")]
    pod_selector: Option<WireSelector>,
    /// Whether the pod mounts a volume claim.
    #[serde(default, deserialize_with = "if_written")]
    volume_claims: Option<bool>,
    /// The pod's workload is of one of these kinds, like Deployment or Job. None is for a pod with no controller.
    #[serde(default, deserialize_with = "some")]
    owner_kinds: Option<Vec<KindName>>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(rename = "LabelSelector"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WireSelector {
    #[serde(default, deserialize_with = "filled")]
    match_labels: BTreeMap<LabelKey, String>,
    #[serde(default, deserialize_with = "filled")]
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(with = "WireExpression"))]
#[serde(try_from = "WireExpression")]
struct Expression(Requirement);

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(rename = "LabelSelectorRequirement"))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WireExpression {
    key: LabelKey,
    operator: WireOperator,
    #[serde(default)]
    values: BTreeSet<String>,
}

#[derive(Deserialize)]
#[cfg_attr(test, derive(JsonSchema), schemars(rename = "Operator"))]
enum WireOperator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

impl WrittenRules {
    pub fn into_model(self) -> Vec<RuleOnLine> {
        self.0.into_iter().map(|it| (it.value.into_model(), it.referenced.line())).collect()
    }
}

/// An error comes with the position of its rule.
pub fn policy_of(rules: Vec<Rule>) -> Result<Policy, (usize, String)> {
    if let Some(fault) = rules
        .iter()
        .enumerate()
        .find_map(|(position, rule)| Some((position, fault_in_taints(rule)?)))
    {
        return Err(fault);
    }
    let mut names = HashSet::new();
    match rules.iter().position(|it| !names.insert(it.name.clone())) {
        Some(second) => {
            Err((second, format!("an earlier rule is named {:?} too", rules[second].name)))
        }
        None => Ok(Policy::new(rules)),
    }
}

/// Nodes have many `NoSchedule` taints that are no call to leave, so a rule that acts on one must name it.
fn fault_in_taints(rule: &Rule) -> Option<String> {
    let taints = rule.r#match.taints.as_deref();
    let has_wildcard =
        taints.is_some_and(|all| all.iter().any(|it| matches!(it, Pattern::Prefix(_))));
    let need = if rule.turns_on(Value::Drain) && (taints.is_none() || has_wildcard) {
        "drain needs match.taints, each in full and with no *"
    } else if rule.turns_on(Value::UnblockDrain) && taints.is_none() {
        "unblockDrain needs match.taints"
    } else {
        return None;
    };
    Some(format!("{need}; a cordon is {UNSCHEDULABLE}"))
}

impl WireRule {
    fn into_model(self) -> Rule {
        let values = [
            self.pdb_timeout.map(|it| Value::PdbTimeout(it.0.0)),
            self.settle.map(|it| Value::Settle(it.0)),
            self.default_toleration.map(|it| Value::DefaultToleration(it.0)),
            self.deadline.map(|it| Value::NodeDeadline(it.0.0)),
            self.delete_spacing.map(|it| Value::DeleteSpacing(it.0)),
            self.honor_opt_outs.map(Value::HonorOptOuts),
            self.ignore.map(Value::Ignore),
            self.replace_first.map(Value::ReplaceFirst),
            self.replace_timeout.map(|it| Value::ReplaceTimeout(it.0.0)),
            self.unblock_drain.map(Value::UnblockDrain),
            self.drain.map(Value::Drain),
        ];
        Rule {
            name: self.name.0,
            r#match: self.r#match.map(WireMatch::into_model).unwrap_or_default(),
            values: values.into_iter().flatten().collect(),
        }
    }
}

impl WireMatch {
    fn into_model(self) -> Match {
        let selector =
            |wire: Option<WireSelector>| wire.map(WireSelector::into_model).unwrap_or_default();
        Match {
            taints: self.taints.map(|list| list.into_iter().map(|it| it.0).collect()),
            namespaces: self.namespaces.map(|list| list.into_iter().map(|it| it.0).collect()),
            namespace_selector: selector(self.namespace_selector),
            node_selector: selector(self.node_selector),
            pod_selector: selector(self.pod_selector),
            volume_claims: self.volume_claims,
            owner_kinds: self.owner_kinds.map(|list| list.into_iter().map(|it| it.0).collect()),
        }
    }
}

impl WireSelector {
    fn into_model(self) -> Selector {
        let equal = self.match_labels.iter().map(|(key, value)| Requirement::equal(&key.0, value));
        Selector(equal.chain(self.match_expressions.into_iter().map(|it| it.0)).collect())
    }
}

impl TryFrom<WireExpression> for Expression {
    type Error = String;

    fn try_from(wire: WireExpression) -> Result<Self, String> {
        let operator = match wire.operator {
            WireOperator::In => SelectorOperator::In,
            WireOperator::NotIn => SelectorOperator::NotIn,
            WireOperator::Exists => SelectorOperator::Exists,
            WireOperator::DoesNotExist => SelectorOperator::DoesNotExist,
        };
        ApiRequirement::new(wire.key.0, operator, wire.values).map(|it| Self(it.0))
    }
}

/// Names the nearest of the fields that could stand there, or all of them if none is near.
pub fn unknown_field(field: &str, expected: &[&str]) -> String {
    let likeness = |it: &str| strsim::jaro_winkler(&field.to_lowercase(), &it.to_lowercase());
    let nearest = expected.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest.filter(|it| likeness(it) > 0.75) {
        Some(nearest) => format!("unknown field {field:?}; did you mean {nearest:?}?"),
        None => format!("unknown field {field:?}; the fields here are {}", expected.join(", ")),
    }
}
