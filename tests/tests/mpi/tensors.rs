//! Tensors on a cluster: their parts, views and copies.

use indicial::{Cluster, Dyn, Tensor, dims, tensor, try_tensor, view};
use mpi::traits::Communicator;

use crate::counter::counted;
use crate::support::{Column, Row, on_processes, on_rows, random};

fn numbered(rows: std::ops::Range<usize>) -> Tensor<(Row, Column), usize> {
    Tensor::from_fn([rows.len(), 3], |[r, c]| 3 * (rows.start + r) + c)
}

#[test]
fn each_process_gets_its_rows_of_the_first_split_axis() {
    on_rows(&[1, 2, 3, 5], |cluster, process, processes| {
        for n in [0, 3, 7] {
            let own = n * process / processes..n * (process + 1) / processes;
            let (x, traffic) = counted(|| numbered(0..n).to_device(cluster).clone());
            assert_eq!((x.shape(), traffic), ([n, 3], Default::default()));
            assert_eq!(x.local(), numbered(own.clone()));
            assert_eq!(x.to_cpu(), numbered(0..n));
            assert_eq!(tensor!([c, r] = x[r, c]).local().shape(), [3, own.len()]);
            assert_eq!(tensor!([r, s] = x[r, c] * x[s, c]).local().shape(), [own.len(), n]);
            assert_eq!(
                Tensor::<(Column, Row), f32, _>::zeros_on(cluster, [2, n]).local().shape(),
                [2, own.len()]
            );
            assert_eq!(tensor!([c] = sum[r](x[r, c])).local().shape(), [3]);
        }
    });
}

#[test]
fn parts_may_be_uneven_and_are_not_copied() {
    on_rows(&[3], |cluster, process, _| {
        let rows = [0..5, 5..5, 5..6][process].clone();
        let part = numbered(rows.clone());
        let start = part.as_slice().unwrap().as_ptr();
        let (x, traffic) = counted(|| Tensor::from_local(cluster, part).unwrap());
        assert_eq!(
            (x.shape(), traffic.bytes, x.local().as_slice().unwrap().as_ptr()),
            ([6, 3], 0, start)
        );
        assert_eq!(tensor!([r, c] = x[r, c] + 0).local(), numbered(rows.clone()));
        let even = x.to_device(cluster);
        assert_eq!(even.local(), numbered(2 * process..2 * process + 2));
        assert_eq!(tensor!([r, c] = (x[r, c] + even[r, c]) / 2).to_cpu(), numbered(0..6));

        let transposed = numbered(rows).into_ndarray().reversed_axes();
        let y = Tensor::<(Column, Row), usize, _>::from_local(cluster, transposed).unwrap();
        assert_eq!(y.to_vec(), view!([c, r] = x[r, c]).to_vec());
    });
}

#[test]
fn views_and_copies_mean_what_they_do_on_one_machine() {
    on_rows(&[2, 5], |cluster, _, _| {
        let whole = numbered(0..8);
        let x = whole.to_device(cluster);
        macro_rules! same_view {
            ($gathers:literal: $left:tt = $positions:tt) => {{
                let (found, wanted) = (view!($left = x $positions), view!($left = whole $positions));
                let (sum, traffic) = counted(|| tensor!([] = sum[..](square(found[..]))).item());
                assert_eq!((sum, traffic.gathers), (tensor!([] = sum[..](square(wanted[..]))).item(), $gathers));
                assert_eq!((found.to_vec(), found.to_owned().to_vec()), (wanted.to_vec(), wanted.to_vec()));
            }};
        }
        same_view!(0: [c, r] = [r, c]);
        same_view!(0: [r, c] = [r + 3, rev(c)]);
        same_view!(0: [(r, c)] = [r, c]);
        same_view!(0: [r] = [r, 1]);
        same_view!(1: [r, c] = [rev(r), c]);
        same_view!(1: [r, c] = [3 * r, c]);

        for axis in [0, 1] {
            let joined = Tensor::concat::<(Row, Column)>(axis, &[&x, &x]).unwrap();
            assert_eq!(joined.to_cpu(), Tensor::concat(axis, &[&whole, &whole]).unwrap());
            assert!(joined.local().shape()[0] < joined.shape()[0]);
        }
        let renamed = x.clone().try_into_dims::<(Dyn, Row)>().unwrap();
        assert_eq!((renamed.local().shape()[0], renamed.to_vec()), (8, whole.to_vec()));
        assert_eq!(x.to_string(), whole.to_string());
        assert_eq!(tensor!([r] = x[r, 0] % 2 == 1).nonzero().to_vec(), [1, 3, 5, 7]);
    });
}

#[test]
fn arrays_and_rust_functions_join_a_block() {
    on_rows(&[3], |cluster, _, _| {
        let whole = random::<(Row,)>([7]);
        let (x, mut out, twice) = (whole.to_device(cluster), vec![0.0; 7], |x: f32| 2.0 * x);
        tensor!(out[r] = {twice}(x[r]););
        assert_eq!(out, tensor!([r] = 2 * whole[r]).to_vec());
    });
}

#[test]
fn a_dim_is_told_by_its_type_and_may_be_static() {
    mod other {
        indicial::dims! { pub Row; }
    }
    dims! { Six = 6; }
    on_processes(&[2], |world| {
        let plain = Cluster::new(world).unwrap();
        let (rows, sixes) = (plain.split::<Row>(), plain.split::<Six>());
        assert_eq!(random::<(other::Row,)>([4]).to_device(&rows).local().shape(), [4]);
        let x = Tensor::<(Six,), usize>::from_fn([6], |[n]| n).to_device(&sixes);
        assert_eq!(tensor!([] = sum[n](x[n])).item(), 15);
        let own = x.view().try_into_dims::<(Dyn,)>().unwrap().local();
        assert_eq!(own[[0]], 3 * world.rank() as usize);
        assert!(std::panic::catch_unwind(|| x.local().to_vec()).is_err());

        let y = x.to_device(&rows);
        assert_eq!(y.local().shape(), [6]);
        let error = try_tensor!([] = x[n] * y[n]).unwrap_err().to_string();
        assert_eq!(error, "`x` and `y` are on different clusters; move one with `to_device`");
    });
}
