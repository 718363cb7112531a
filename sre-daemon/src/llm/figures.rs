//! Holds a model to the figures that it was given.

use sre_model::{Answer, Lookup, clipped};

use super::prompt::Prompt;

const MAX_CLAIMS: usize = 8;
const MAX_CLAIM_BYTES: usize = 500;

/// Each number, with the size of its last digit.
fn numbers(text: &str) -> impl Iterator<Item = (f64, f64)> {
    let runs = text
        .split(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .map(|run| run.trim_matches('.'));
    runs.filter_map(|run| {
        Some((
            run.parse().ok()?,
            0.1_f64.powi(run.split_once('.').map_or(0, |it| it.1.len() as i32)),
        ))
    })
}

/// Whether every number in the prose is in the source, if only rounded, or a share as a percentage.
pub fn keeps_to(prose: &str, source: &str) -> bool {
    let shares = numbers(source)
        .filter(|it| it.0 <= 1.0 && prose.contains('%'))
        .map(|it| it.0 * 100.0);
    let given = Vec::from_iter(numbers(source).map(|it| it.0).chain(shares));
    numbers(prose).all(|(number, digit)| given.iter().any(|it| (it - number).abs() <= digit / 2.0))
}

/// The answer without what its sources don't bear out.
pub fn supported(mut answer: Answer, prompt: &Prompt, steps: &[Lookup]) -> Answer {
    answer.claims.retain(|claim| {
        steps
            .get(claim.step.wrapping_sub(1))
            .is_some_and(|it| keeps_to(&claim.text, &it.result))
    });
    answer.claims.truncate(MAX_CLAIMS);
    answer
        .claims
        .iter_mut()
        .for_each(|it| it.text = clipped(&it.text, MAX_CLAIM_BYTES).into());
    let all = steps
        .iter()
        .fold(prompt.user.clone(), |all, step| all + &step.result);
    answer.reasoning = String::from_iter(
        answer
            .reasoning
            .split_inclusive(". ")
            .filter(|it| keeps_to(it, &all)),
    )
    .trim()
    .into();
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prose_may_round_a_figure_and_may_bring_none_of_its_own() {
        let source = r#"{"took": 12.47, "error_share": 0.833}"#;
        assert!(keeps_to("It took 12.5 s, and 83% failed.", source));
        assert!(
            !keeps_to("It cost 400 orders.", source)
                && !keeps_to("It took 12.9 s.", source)
                && !keeps_to("83 failed.", source)
        );
    }
}
