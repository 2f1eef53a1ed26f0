//! Validates hints against the formats that Cluster Autoscaler parses. It silently ignores most invalid ones.

use super::{EFFECTS, LABEL, OPTION, PREFIX, RESOURCE, TAINT};
use crate::model::text::{format_suggestion, quote};
use crate::model::validation_error::ValidationError;

type Validator = fn(&str) -> bool;
const OPTIONS: [(&str, Validator, &str); 5] = [
    (
        "scaledownutilizationthreshold",
        is_float,
        "a number, such as `0.5`",
    ),
    (
        "scaledowngpuutilizationthreshold",
        is_float,
        "a number, such as `0.5`",
    ),
    (
        "scaledownunneededtime",
        is_duration,
        "a duration, such as `10m` or `1h30m`",
    ),
    (
        "scaledownunreadytime",
        is_duration,
        "a duration, such as `10m` or `1h30m`",
    ),
    ("ignoredaemonsetsutilization", is_bool, "`true` or `false`"),
];

/// Validates any `key` to be set: the autoscaler can also misinterpret a key that is not a hint.
pub fn validate_key(key: &str) -> Result<(), ValidationError> {
    if key.ends_with("eks:cluster-name") || key.ends_with("eks:nodegroup-name") {
        let message = format!(
            "Cluster Autoscaler would read {} as the name of the cluster or node group",
            quote(key)
        );
        return Err(ValidationError::new(message, "choose another key"));
    }
    let Some(hint) = key.strip_prefix(PREFIX) else {
        return Ok(());
    };
    let (family, name) = hint.split_once('/').unwrap_or((hint, ""));
    let families = [LABEL, TAINT, RESOURCE, OPTION];
    if !families.contains(&family) {
        let message = format!(
            "Cluster Autoscaler has no hints of the family {}",
            quote(family)
        );
        return Err(ValidationError::new(
            message,
            format_suggestion(family, &families),
        ));
    }
    if name.is_empty() {
        return Err(ValidationError::new(
            format!("the `{family}` hint has no name"),
            format!("write `{family}/NAME`"),
        ));
    }
    if matches!(family, LABEL | TAINT) && name.matches('/').count() > 1 {
        let message = format!(
            "no node can have the {family} {}: it has more than one `/`",
            quote(name)
        );
        return Err(ValidationError::new(
            message,
            "write `name` or `prefix/name`",
        ));
    }
    Ok(())
}

pub fn validate_value(key: &str, value: &str) -> Result<(), ValidationError> {
    let Some((family, name)) = key
        .strip_prefix(PREFIX)
        .and_then(|hint| hint.split_once('/'))
    else {
        return Ok(());
    };
    let effects = EFFECTS.map(|(_, effect)| effect);
    let taint = value
        .split_once(':')
        .filter(|(_, effect)| effects.contains(effect));
    let help = match (family, OPTIONS.iter().find(|(option, ..)| *option == name)) {
        (LABEL, _) if taint.is_some() => {
            "that is a taint's value: declare it under `taints`, or as `taint/`".into()
        }
        (LABEL, _) if !is_label_value(value) => {
            "write up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end"
                .into()
        }
        (TAINT, _) if !taint.is_some_and(|(value, _)| is_label_value(value)) => {
            format!(
                "write `VALUE:EFFECT` or `:EFFECT`, where the effect is one of: {}",
                effects.join(", ")
            )
        }
        (RESOURCE, _) if !is_quantity(value) => {
            "write a Kubernetes quantity, such as `5`, `100m`, `20G` or `80Gi`".into()
        }
        (OPTION, Some((_, is_valid, expected_format))) if !is_valid(value) => {
            format!("write {expected_format}")
        }
        _ => return Ok(()),
    };
    Err(ValidationError::new(
        format!(
            "Cluster Autoscaler cannot use {} for {}",
            quote(value),
            quote(&key[PREFIX.len()..])
        ),
        help,
    ))
}

/// Returns a warning for an unknown option. It is still written, since a newer autoscaler may support it.
pub fn warn_unknown_option(key: &str) -> Option<ValidationError> {
    let (family, name) = key.strip_prefix(PREFIX)?.split_once('/')?;
    let known_options = OPTIONS.map(|(name, ..)| name);
    (family == OPTION && !known_options.contains(&name)).then(|| {
        let message = format!(
            "{} is not a known option, and Cluster Autoscaler may ignore it",
            quote(name)
        );
        ValidationError::new(
            message,
            format!(
                "unless your version knows it, {}",
                format_suggestion(name, &known_options)
            ),
        )
    })
}

fn is_label_value(text: &str) -> bool {
    let separators = ['-', '_', '.'];
    text.len() <= 63
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || separators.contains(&c))
        && text.trim_matches(separators) == text
}

fn strip_sign(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn is_decimal_char(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

/// Returns `text` without its leading decimal number, or `None` if it has none.
fn strip_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(is_decimal_char);
    is_float(&text[..text.len() - rest.len()]).then_some(rest)
}

fn is_quantity(text: &str) -> bool {
    const SUFFIXES: [&str; 16] = [
        "", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei",
    ];
    strip_number(strip_sign(text)).is_some_and(|suffix| {
        SUFFIXES.contains(&suffix)
            || suffix
                .strip_prefix(['e', 'E'])
                .is_some_and(|exponent| exponent.parse::<i32>().is_ok())
    })
}

/// Whether Go's `time.ParseDuration` accepts `text`.
fn is_duration(text: &str) -> bool {
    const UNITS: [&str; 8] = ["ns", "us", "µs", "μs", "ms", "s", "m", "h"];
    let mut rest = strip_sign(text);
    if rest == "0" {
        return true;
    }
    while let Some(suffix) = strip_number(rest) {
        let (unit, remainder) =
            suffix.split_at(suffix.find(is_decimal_char).unwrap_or(suffix.len()));
        if !UNITS.contains(&unit) || remainder.is_empty() {
            return UNITS.contains(&unit);
        }
        rest = remainder;
    }
    false
}

fn is_float(text: &str) -> bool {
    text.parse().is_ok_and(f64::is_finite)
}

fn is_bool(text: &str) -> bool {
    matches!(
        text,
        "1" | "t" | "T" | "true" | "True" | "TRUE" | "0" | "f" | "F" | "false" | "False" | "FALSE"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn validate_value_accepts_only_autoscaler_formats() {
        let cases: [(&str, &[&str], &[&str]); 6] = [
            ("label/a", &["", "a-b_c.d"], &["x:NoSchedule", "-a", "a b"]),
            (
                "taint/a",
                &[":NoExecute", "v:PreferNoSchedule"],
                &["", "NoSchedule", "a:b:NoSchedule", "v:NO_SCHEDULE"],
            ),
            (
                "resources/a",
                &["5", "100m", "20G", "1.5Gi", "1e3", "2E"],
                &["", "20GB", "GG", "1K", "1.2.3", "1 Gi", "1e"],
            ),
            (
                "autoscaling-options/scaledownunneededtime",
                &["0", "2m", "1h30m", "5µs", ".5s"],
                &["", "10", "1d", "m", "1m5"],
            ),
            (
                "autoscaling-options/scaledownutilizationthreshold",
                &["0.5", "1"],
                &["50%", "NaN"],
            ),
            (
                "autoscaling-options/ignoredaemonsetsutilization",
                &["true", "0"],
                &["yes"],
            ),
        ];
        for (hint, valid_values, invalid_values) in cases {
            let key = format!("{PREFIX}{hint}");
            assert_eq!(
                valid_values
                    .iter()
                    .find(|value| validate_value(&key, value).is_err()),
                None,
                "{hint}"
            );
            assert_eq!(
                invalid_values
                    .iter()
                    .find(|value| validate_value(&key, value).is_ok()),
                None,
                "{hint}"
            );
        }
    }
}
