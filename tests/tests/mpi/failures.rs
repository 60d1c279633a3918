//! An error on one process is the same error on all, and a process that ends takes the job with it.

use indicial::{Cluster, Tensor, gradient, tensor, try_gradient, try_tensor};
use mpi::traits::{Communicator, CommunicatorCollectives};

use crate::support::{Column, Row, launch, on_rows, random, text};

#[test]
fn a_data_error_is_that_of_one_machine_and_stops_every_write() {
    on_rows(&[2, 3, 5], |cluster, _, _| {
        for bad in [0, 4, 6] {
            let ids = Tensor::<(Row,), i32>::from_fn([7], |[r]| if r == bad { 9 } else { 1 });
            macro_rules! outcomes {
                ($device:expr) => {{
                    let (ids, table) = (ids.to_device($device), [1.0f32, 2.0]);
                    let mut y = Tensor::<(Row,), f32, _>::zeros_on($device, [7]);
                    let mut bins = [0; 2];
                    let errors = [
                        try_tensor!([r] = table[ids[r]]).map(drop),
                        try_tensor!([] = sum[r](1 / (ids[r] - 9))).map(drop),
                        try_tensor!(y[r] += 1; y[r] = table[ids[r]]; y[r] += 1;),
                        try_tensor!(bins[ids[r]] += 1;),
                        try_tensor!(<s = 3> [r, s] = softmax[s](table[ids[r]] * s as f32)).map(drop),
                    ];
                    assert!(try_tensor!([] = sum[r](if ids[r] < 2 { table[ids[r]] } else { 0 })).is_ok());
                    (errors.map(Result::unwrap_err), y.to_vec(), bins)
                }};
            }
            assert_eq!(outcomes!(cluster), outcomes!(&indicial::Cpu));
        }
    });
}

#[test]
fn earlier_steps_keep_their_writes() {
    on_rows(&[3], |cluster, _, _| {
        let ids =
            Tensor::<(Row, Column), u8>::from_fn([6, 4], |at| if at == [5, 2] { 7 } else { 0 });
        let (ids, mut y) =
            (ids.to_device(cluster), Tensor::<(Row,), f32, _>::zeros_on(cluster, [6]));
        let table = [1.0];
        let error = try_tensor!(for t in .. { y[r] += table[ids[r, t]]; }).unwrap_err().to_string();
        assert!(error.contains("position 7, at r = 5,") && error.ends_with("t = 2"), "{error}");
        assert_eq!(y.to_vec(), [2.0; 6]);
    });
}

#[test]
fn sizes_that_differ_between_processes_are_an_error_on_all() {
    on_rows(&[3], |cluster, process, _| {
        let (mut x, is_odd) =
            (random::<(Row, Column)>([6, 2]).to_device(cluster), usize::from(process == 2));
        let before = x.to_vec();
        let (w, start) = (vec![1.0; 2 + is_odd], is_odd);
        let longer = random::<(Row,)>([6 + is_odd]).to_device(cluster);
        let dynamic = ndarray::ArrayD::<f32>::zeros(&[6, 2, 1][..2 + is_odd]);
        let errors = [
            (try_tensor!(x[r, c] *= w[c];), "index `c` is 2 in `x`"),
            (
                try_tensor!(x[r, c] *= sum[k](w[k]);),
                "`w` is f32 [2] on process 0 but f32 [3] on process 2",
            ),
            (try_tensor!([r] = x[r, {start}]).map(drop), "is 0 on process 0 but 1 on process 2"),
            (try_tensor!([] = sum[r](longer[r])).map(drop), "`longer` is f32 [6] on process 0"),
            (try_tensor!(x[..] += dynamic[..];), "`dynamic`"),
            (longer.try_to_cpu().map(drop), "is f32 [6] on process 0 but f32 [7] on process 2"),
            (
                Tensor::from_local(cluster, random::<(Row, Column)>([1, 2 + is_odd])).map(drop),
                "axis 1 of the part is 2 on process 0 but 3",
            ),
            (
                if is_odd == 0 { try_tensor!(x[r, c] += 1;) } else { try_tensor!(x[r, c] += 2;) },
                "the call is the block at",
            ),
            (
                try_gradient(&x, |x, _| try_tensor!([] = sum[r](x[r, c] * w[c]))).map(drop),
                "index `c` is 2",
            ),
        ];
        for (outcome, cause) in errors {
            let error = outcome.unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
        assert_eq!(x.to_vec(), before);
        assert_eq!(gradient(&x, |x, _| tensor!([] = sum[r, c](x[r, c]))).1.to_vec(), [1.0; 12]);
    });
}

#[test]
fn a_loop_whose_data_differs_between_processes_is_an_error() {
    on_rows(&[2], |cluster, process, _| {
        let (mut x, steps) = (random::<(Row,)>([6]).to_device(cluster), [2 + process]);
        let error =
            try_tensor!(<t = 9> for t in 0..steps[0] { x[r] += x[wrap(r + 1)]; }).unwrap_err();
        assert!(error.to_string().contains("out of step"), "{error}");
    });
}

#[test]
fn a_panic_in_a_rust_function_is_an_error_on_the_others() {
    on_rows(&[2], |cluster, process, _| {
        let x = Tensor::<(Row,), usize>::from_fn([4], |[r]| r).to_device(cluster);
        let picky = |r: usize| if r == 3 { panic!("not 3") } else { r };
        match std::panic::catch_unwind(|| try_tensor!([] = sum[r]({ picky }(x[r])))) {
            Ok(outcome) => assert_eq!(
                (process, outcome.unwrap_err().to_string()),
                (0, "process 1 panicked".into())
            ),
            Err(_) => assert_eq!(process, 1),
        }
        assert_eq!(tensor!([] = sum[r](x[r])).item(), 6);
    });
}

/// Process 1 takes the way `out`, while the others `wait`. Gives what the job printed.
fn job_that_loses_one(
    out: fn(),
    wait: fn(&Cluster, &mpi::topology::SimpleCommunicator),
) -> Option<String> {
    let output = launch(3, |world| {
        let cluster = Cluster::new(world).unwrap().split::<Row>();
        if world.rank() == 1 { out() } else { wait(&cluster, world) }
    })?;
    assert!(!output.status.success(), "{}", text(&output));
    Some(text(&output))
}

fn in_a_block(cluster: &Cluster, _: &mpi::topology::SimpleCommunicator) {
    let x = random::<(Row,)>([6]).to_device(cluster);
    tensor!([] = sum[r](x[r]));
}

#[test]
fn a_process_that_is_killed_ends_the_job() {
    job_that_loses_one(|| std::process::abort(), in_a_block);
}

#[test]
fn a_process_that_returns_early_ends_the_job() {
    let printed = job_that_loses_one(|| (), in_a_block);
    assert!(printed.is_none_or(|text| text.contains("process 1 has ended")));
}

#[test]
fn a_process_that_returns_early_from_two_clusters_ends_the_job() {
    let output = launch(2, |world| {
        let [first, _second] = [(); 2].map(|()| Cluster::new(world).unwrap().split::<Row>());
        if world.rank() == 0 {
            in_a_block(&first, world);
        }
    });
    assert!(output.is_none_or(|output| text(&output).contains("process 1 has ended")));
}

#[test]
fn a_process_that_panics_ends_the_job() {
    let printed = job_that_loses_one(|| panic!("it is gone"), in_a_block);
    assert!(printed.is_none_or(|text| text.contains("process 1 has ended")));
}

#[test]
fn a_process_that_panics_ends_the_job_though_the_others_wait_elsewhere() {
    job_that_loses_one(|| panic!("it is gone"), |_, world| world.barrier());
}

#[test]
fn a_cluster_that_outlives_mpi_gives_errors() {
    let mut kept = None;
    let output = launch(2, |world| {
        kept = Some(random::<(Row,)>([4]).to_device(&Cluster::new(world).unwrap().split::<Row>()))
    });
    match kept {
        Some(x) => assert!(x.try_to_cpu().unwrap_err().to_string().contains("finalized")),
        None => assert!(output.unwrap().status.success()),
    }
}
