//! Our results and contraction orders against the reference's.

use indicial_conformance::{EINSUM, PATHS};

#[test]
#[cfg_attr(not(has_reference), ignore = "needs INDICIAL_REFERENCE")]
fn every_einsum_case_is_exact() {
    let wrong = EINSUM.iter().filter(|(_, case)| {
        let (ours, expected) = case();
        let expected = expected.split(['[', ',', ']']).filter(|number| !number.is_empty());
        let expected: Vec<f64> = expected.map(|number| number.parse().unwrap()).collect();
        ours.iter().any(|own| *own != expected)
    });
    assert_eq!(wrong.map(|case| case.0).collect::<Vec<_>>(), [""; 0]);
    assert_ne!(EINSUM.len(), 0, "there are no cases");
}

#[test]
#[cfg_attr(not(has_reference), ignore = "needs INDICIAL_REFERENCE")]
fn every_order_is_within_five_percent_of_the_best() {
    let ratios = PATHS.iter().map(|(name, case)| {
        let start = std::time::Instant::now();
        let (plan, best) = case();
        let ratio = plan.multiply_adds() as f64 / best as f64;
        println!("{name}: {ratio:.4} of the best, planned in {:.1?}", start.elapsed());
        (name, ratio)
    });
    assert_eq!(ratios.filter(|(_, ratio)| !(1.0..=1.05).contains(ratio)).collect::<Vec<_>>(), []);
    assert_ne!(PATHS.len(), 0, "there are no cases");
}
