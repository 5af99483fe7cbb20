//! `ResourceQuota`s, as they are written.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    forecast::{
        admission::quota::{Quota, QuotaScope},
        input::fields::field,
        pod_spec::amounts::Amounts,
        scheduler::ClaimPhase,
        snapshot::Snapshot,
    },
    model::written_selector::{ApiRequirement, SelectorOperator},
};

/// By namespace and name.
#[derive(Default)]
pub struct WrittenQuotas(BTreeMap<(Arc<str>, String), Quota>);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec {
    hard: Amounts,
    scopes: Vec<String>,
    scope_selector: ScopeSelector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Vec<ScopeRequirement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScopeRequirement {
    scope_name: String,
    operator: SelectorOperator,
    #[serde(default)]
    values: BTreeSet<String>,
}

impl WrittenQuotas {
    pub fn add(&mut self, namespace: &str, name: &str, object: &Value) -> Result<(), String> {
        let QuotaSpec { hard, scopes, scope_selector } = field(object, "spec")?;
        let plain = scopes.into_iter().map(|scope_name| ScopeRequirement {
            scope_name,
            operator: SelectorOperator::Exists,
            values: BTreeSet::new(),
        });
        let scopes = plain.chain(scope_selector.match_expressions).map(ScopeRequirement::model);
        let quota = Quota {
            name: name.to_owned(),
            hard: in_units(hard),
            used: in_units(field(object, "status.used")?),
            scopes: scopes.collect::<Result<_, _>>()?,
        };
        self.0.insert((namespace.into(), name.to_owned()), quota);
        Ok(())
    }

    /// Each of `applied` takes the place of one with its name, and keeps what that has counted.
    pub fn apply(&mut self, applied: Self) {
        for (key, quota) in applied.0 {
            let used = self.0.remove(&key).map(|it| it.used).unwrap_or_default();
            self.0.insert(key, Quota { used, ..quota });
        }
    }

    /// Where no controller has said what is used, the snapshot's pods and claims are counted.
    pub fn finish(self, snapshot: &Snapshot) -> HashMap<Arc<str>, Vec<Quota>> {
        let mut quotas: HashMap<Arc<str>, Vec<Quota>> = HashMap::new();
        for ((namespace, _), mut quota) in self.0 {
            let pods = snapshot.pods.iter().chain(&snapshot.pending);
            let pods = pods.filter(|it| it.pod.namespace == namespace && !it.finished);
            let claims = snapshot.storage.claims.iter();
            let claims =
                claims.filter(|(key, it)| key.0 == namespace && it.phase != ClaimPhase::New);
            quota.count(&pods.map(|it| &it.present), &claims.map(|(_, it)| &it.spec));
            quotas.entry(namespace).or_default().push(quota);
        }
        quotas
    }
}

impl ScopeRequirement {
    fn model(self) -> Result<QuotaScope, String> {
        Ok(match &*self.scope_name {
            "Terminating" => QuotaScope::Terminating,
            "NotTerminating" => QuotaScope::NotTerminating,
            "BestEffort" => QuotaScope::BestEffort,
            "NotBestEffort" => QuotaScope::NotBestEffort,
            "CrossNamespacePodAffinity" => QuotaScope::CrossNamespacePodAffinity,
            "PriorityClass" => QuotaScope::PriorityClass(
                ApiRequirement::new(self.scope_name, self.operator, self.values)?.0.test,
            ),
            _ => QuotaScope::Other,
        })
    }
}

fn in_units(amounts: Amounts) -> BTreeMap<String, i64> {
    let is_cpu = |name: &str| matches!(name, "cpu" | "requests.cpu" | "limits.cpu");
    let amounts = amounts.0.into_iter();
    amounts
        .map(|(name, it)| (name.clone(), if is_cpu(&name) { it.thousandths() } else { it.whole() }))
        .collect()
}
