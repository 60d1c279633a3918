//! `optim`. The figures are from PyTorch, in `f64`.

use indicial::Weights;
use indicial::optim::{AdamW, Sgd, clip_norm};

use crate::parameters::{Net, net, stored};
use crate::support::{Vector, assert_fails, assert_mentions, assert_near, panic_text, vector};

/// Three steps from `[1, -2, 3]`. The last weight has no gradient.
macro_rules! trajectory {
    ($optimiser:expr, $ty:ty) => {{
        let (mut optimiser, mut w) = ($optimiser, vector::<$ty>(&[1.0, -2.0, 3.0]));
        for slopes in [[0.5, -1.0, 0.0], [0.25, 2.0, 0.0], [-4.0, 0.125, 0.0]] {
            optimiser.step(&mut w, &vector(&slopes));
        }
        w.to_vec()
    }};
}

fn with<T>(mut optimiser: T, change: impl FnOnce(&mut T)) -> T {
    change(&mut optimiser);
    optimiser
}

#[test]
fn adamw_agrees_with_pytorch() {
    let wanted = [0.8573811110018, -1.9626030255315, 2.991008997];
    assert_near(&trajectory!(AdamW::new(0.1), f64), &wanted, 1e-12);
    assert_near(&trajectory!(AdamW::new(0.1), f32), &wanted, 1e-6);
    let tuned = with(AdamW::new(0.1), |own| {
        (own.betas, own.eps, own.weight_decay) = ((0.5, 0.8), 0.01, 0.3)
    });
    assert_near(&trajectory!(tuned, f64), &[0.8207360565455, -1.830687922678, 2.738019], 1e-12);
}

#[test]
fn sgd_agrees_with_pytorch() {
    let cases = [
        ((0.0, 0.0, 0.0, false), [1.325, -2.1125, 3.0]),
        ((0.0, 0.0, 0.5, false), [1.1885, -1.827, 2.572125]),
        ((0.9, 0.25, 0.5, false), [0.90084375, -1.56028125, 2.2926328125]),
        ((0.9, 0.0, 0.0, true), [1.5203, -2.22185, 3.0]),
    ];
    for (settings, wanted) in cases {
        let sgd = with(Sgd::new(0.1), |own| {
            (own.momentum, own.dampening, own.weight_decay, own.nesterov) = settings
        });
        assert_near(&trajectory!(sgd, f64), &wanted, 1e-12);
    }
}

#[test]
fn only_the_floats_that_are_not_skipped_are_stepped() {
    let (mut stepped, Net { mask, label, r#type: (integers, _), .. }, wanted) =
        (net(5), net(5), net(3));
    Sgd::new(2).step(&mut stepped, &net(1));
    assert_eq!(stepped, Net { mask, label, r#type: (integers, wanted.r#type.1.clone()), ..wanted });
}

/// The square of this gradient, and `eps`, are 0 in `f16`.
#[test]
fn halves_have_wide_moments() {
    let [mut w, slopes] =
        [1.0, 1e-4].map(|own| vector(&[half::f16::from_f32(own), half::f16::ZERO]));
    AdamW::new(0.25).step(&mut w, &slopes);
    assert_near(&w.to_vec(), &[0.7475, 0.0], 1e-3);
}

#[test]
fn clip_norm_scales_all_gradients_together() {
    let mut slopes = (vector(&[3.0f32, 0.0]), vector(&[-4.0f64]), vector(&[9]));
    assert_eq!(clip_norm(&mut slopes, 6.0), 5.0);
    assert_eq!(slopes.1.to_vec(), [-4.0]);
    assert_eq!(clip_norm(&mut slopes, 1.0), 5.0);
    assert_near(&slopes.0.to_vec(), &[3.0 / 5.000_001, 0.0], 1e-7);
    assert_near(&slopes.1.to_vec(), &[-4.0 / 5.000_001], 1e-15);
    assert_eq!(slopes.2.to_vec(), [9]);
    let mut spoilt = vector(&[f32::NAN, 1.0]);
    assert!(clip_norm(&mut spoilt, 1.0).is_nan() && spoilt[[1]].is_nan());
    assert_mentions(&panic_text(|| clip_norm(&mut spoilt, -1)), &["`max_norm`"]);
}

/// Takes two steps, and then one more in each of the ways that it could go on.
macro_rules! assert_resumes {
    ($new:expr, $name:literal, $keys:expr) => {
        let (folder, mut first, mut model) = (tempfile::tempdir().unwrap(), $new, net(9));
        (1..3).for_each(|slope| first.step(&mut model, &net(slope)));
        first.save(folder.path().join("state")).unwrap();
        let mut wanted = model.clone();
        first.step(&mut wanted, &net(7));
        for weights in [Weights::open(folder.path().join("state")).unwrap(), stored($name)] {
            assert_eq!(weights.names()[..$keys.len()], $keys);
            let (mut second, mut found) = ($new, model.clone());
            second.load(&weights).unwrap();
            second.step(&mut found, &net(7));
            assert_eq!(found, wanted);
        }
    };
}

/// The settings make the moments exact, and so alike on every processor.
#[test]
fn a_saved_state_resumes_to_the_same_bits() {
    let keys = ["embed.weight.exp_avg", "embed.weight.exp_avg_sq", "embed.weight.step"];
    assert_resumes!(with(AdamW::new(0.5), |own| own.betas = (0.5, 0.75)), "adamw", keys);
    let keys = ["embed.weight.momentum_buffer", "embed.weight.step"];
    assert_resumes!(with(Sgd::new(0.5), |own| own.momentum = 0.5), "sgd", keys);
}

#[test]
fn a_step_that_cannot_be_taken_changes_nothing() {
    let (mut adam, mut w) = (AdamW::new(0.1), (vector(&[1.0f32]), vector(&[1.0f32; 2])));
    let (before, short) = (w.clone(), (vector(&[1.0]), vector(&[1.0])));
    assert_mentions(
        &panic_text(|| adam.step(&mut w, &short)),
        &["`1` is [2] in one value but [1]"],
    );
    adam.step(&mut short.clone(), &short);
    assert_mentions(
        &panic_text(|| adam.step(&mut w, &before)),
        &["state for `1` is f32 [1]", "f32 [2]"],
    );
    assert_mentions(&panic_text(|| adam.step(&mut w.0, &before.0)), &["state for `0`", "lack"]);
    assert_mentions(&panic_text(|| AdamW::new(-1).step(&mut w, &before)), &["`lr`", "-1"]);
    let mut sgd = with(Sgd::new(0.1), |own| own.nesterov = true);
    assert_mentions(&panic_text(|| sgd.step(&mut w, &before)), &["`nesterov`"]);
    assert_eq!(w, before);
    assert_fails(adam.load(&stored("sgd")), &["`embed.weight.momentum_buffer` is no part"]);
    assert_fails(sgd.load(&stored("adamw")), &["`embed.weight.exp_avg` is no part"]);
    AdamW::new(0.1).step(&mut Vec::<Vector>::new(), &Vec::new());
}
