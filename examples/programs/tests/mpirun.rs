//! `heat` and `train_gpt` under `mpirun`, beside one process.

use indicial::{Dyn, Weights};
use indicial_programs::pictures;
use indicial_run_example::output_of_job;

#[test]
fn heat_paints_the_same_picture() {
    let folder = tempfile::tempdir().unwrap();
    let [one, three] = [1, 3].map(|processes| {
        let out = folder.path().join(format!("{processes}.png"));
        let printed = output_of_job(
            processes,
            "heat",
            &["--size", "100", "--steps", "230", "--out", out.to_str().unwrap()],
        );
        assert_eq!(printed.matches("in closed form").count(), 2, "{printed}");
        pictures::read(&out).unwrap()
    });
    assert!(one.iter().zip(&three).all(|(a, b)| (a - b).abs() < 1.5 / 255.0));
}

#[test]
fn train_gpt_takes_the_same_steps_and_resumes_on_other_processes() {
    let [one, several] = [&[(1, "8")][..], &[(3, "4"), (2, "8")]].map(|jobs| {
        let folder = tempfile::tempdir().unwrap();
        for &(processes, steps) in jobs {
            let small = ["--width", "16", "--context", "8", "--length", "4", "--batch", "5"];
            let arguments =
                [&small[..], &["--steps", steps, "--out", folder.path().to_str().unwrap()]]
                    .concat();
            assert_eq!(
                output_of_job(processes, "train_gpt", &arguments).matches("saved").count(),
                1
            );
        }
        let open = |file: &str| Weights::open(folder.path().join("step-8").join(file)).unwrap();
        let losses = open("run.safetensors").get::<(Dyn,), f32>("losses").unwrap().to_vec();
        [losses, open("model.safetensors").get::<(Dyn, Dyn), f32>("layers.0.up").unwrap().to_vec()]
            .concat()
    });
    assert!(
        one.len() == several.len() && one.iter().zip(&several).all(|(a, b)| (a - b).abs() < 1e-5)
    );
}
