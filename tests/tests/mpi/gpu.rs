//! A cluster whose processes run their blocks on a GPU.

use indicial::{Gpu, Tensor, explain};
use indicial_oracle::{compare, compare_control_idiom, on_cluster, require_agreement};

use crate::support::{Column, Row, assert_near, on_rows, random, same};
use crate::training::model;

#[test]
fn blocks_run_there_and_their_messages_pass_through_main_memory() {
    on_rows(&[3], |cluster_on_cpu, process, _| {
        let gpu = Gpu::new().unwrap();
        let (cluster, u) = (&cluster_on_cpu.on(&gpu), random::<(Row, Column)>([8, 5]));
        assert_eq!(
            same!(cluster, [u], [r: Row, c] = u[wrap(r - 1), c] - mean[s](u[s, c])).bytes,
            40
        );
        assert_eq!(same!(cluster, [u], [r, c] = cumsum[r](u[r, c])).gathers, 1);

        let on_cpu = u.to_device(cluster_on_cpu);
        let (moved, traffic) = crate::counter::counted(|| on_cpu.to_device(cluster));
        assert!(traffic.bytes == 0 && moved.to_cpu() == u);

        let part = random::<(Row, Column)>([process, 5]).to_device(&gpu);
        let x = Tensor::from_local(cluster, part.clone()).unwrap();
        assert!(x.shape() == [3, 5] && x.local() == part);
        assert!(process == 0 || explain!([r, c] = exp(x[r, c])).to_string().contains(gpu.name()));
        assert_near(&model().to_device(cluster).train(1), &model().train(1));
    });
}

#[test]
fn generated_programs_agree() {
    on_rows(&[2], |cluster, _, processes| {
        on_cluster(&cluster.on(&Gpu::new().unwrap()), processes, || {
            require_agreement(0..24, |seed| compare(seed, 600, None));
            require_agreement(85_000..85_012, |seed| compare_control_idiom(seed, 400, None));
        });
    });
}
