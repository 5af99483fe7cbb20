//! Resource quantities, exactly.

use serde::Deserialize;
use serde_json::Value;

/// In thousandths, rounded up as the API server rounds it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "Value")]
pub struct Quantity(u128);

impl Quantity {
    /// Kubernetes caps a quantity at the largest int64.
    const MAX: u128 = i64::MAX as u128 * 1000;

    pub const fn of(units: u128, thousandths: u128) -> Self {
        Self(units * 1000 + thousandths)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn thousandths(self) -> i64 {
        self.0.try_into().unwrap_or(i64::MAX)
    }

    /// Rounded up.
    pub fn whole(self) -> i64 {
        self.0.div_ceil(1000).try_into().unwrap_or(i64::MAX)
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('+').unwrap_or(text);
        let end = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
        let (whole, fraction) = text[..end].split_once('.').unwrap_or((&text[..end], ""));
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        let (factor, exponent) = scale(&text[end..])?;
        let exponent = i64::from(exponent) + 3 - i64::try_from(fraction.len()).ok()?;
        let power = 10_u128.saturating_pow(exponent.unsigned_abs().try_into().ok()?);
        let amount = digits.saturating_mul(factor);
        let amount =
            if exponent < 0 { amount.div_ceil(power) } else { amount.saturating_mul(power) };
        Some(Self(amount.min(Self::MAX)))
    }
}

/// What a suffix stands for: a factor, and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..);
    let decimal = decimal.map(|(name, step)| (name, (1, 3 * step)));
    let binary = binary.map(|(name, step)| (name, (1024_u128.pow(step), 0)));
    let named = decimal.chain(binary).find(|(name, _)| *name == suffix);
    named.map(|it| it.1).or_else(|| Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)))
}

impl TryFrom<Value> for Quantity {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let quantity = match &value {
            Value::String(text) => Self::parse(text.trim()),
            Value::Number(number) => Self::parse(&number.to_string()),
            _ => None,
        };
        quantity
            .ok_or_else(|| format!("{value} is not a quantity of 0 or more, like 250m, 2 or 1.5Gi"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quantity_is_exact_and_rounds_up() {
        let table = [
            (json!("100m"), 100, 1),
            (json!(0.1), 100, 1),
            (json!(".5"), 500, 1),
            (json!("+2."), 2000, 2),
            (json!(3), 3000, 3),
            (json!("1u"), 1, 1),
            (json!("0"), 0, 0),
            (json!("1.5Gi"), 1_610_612_736_000, 1_610_612_736),
            (json!("0.1Ki"), 102_400, 103),
            (json!("1.1G"), 1_100_000_000_000, 1_100_000_000),
            (json!("8e9"), 8_000_000_000_000, 8_000_000_000),
            (json!(8e9), 8_000_000_000_000, 8_000_000_000),
            (json!("12E-1"), 1200, 2),
            (json!("1E"), i64::MAX, 1_000_000_000_000_000_000),
            (json!("9007199254740993"), 9_007_199_254_740_993_000, 9_007_199_254_740_993),
            (json!("1e99999"), i64::MAX, i64::MAX),
            (json!("1e-99999"), 1, 1),
        ];
        for (written, thousandths, whole) in table {
            let read = Quantity::try_from(written.clone()).unwrap();
            assert_eq!((read.thousandths(), read.whole()), (thousandths, whole), "{written}");
        }
    }

    #[test]
    fn what_kubernetes_refuses_is_no_quantity() {
        for text in ["", "Gi", "1GB", "1K", "1gi", "1 Gi", "-1", "1,5", "1.2.3", "1e", "."] {
            assert!(Quantity::try_from(json!(text)).is_err(), "{text}");
        }
    }
}
