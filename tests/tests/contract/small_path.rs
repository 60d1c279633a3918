//! Small blocks over static sizes allocate nothing, and mean what any block means.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;

use indicial::{Fixed, Tensor, tensor, try_tensor};

use crate::support::*;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(start, layout) }
    }
}

fn allocations(work: impl FnOnce()) -> usize {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}

#[test]
fn a_small_product_allocates_nothing_even_at_first() {
    assert_eq!(allocations(|| drop(black_box(vec![1]))), 1);
    each!(T in [f32, f64, i32] {
        let a = [0, 1, 2, 3].map(|i| [0, 1, 2, 3].map(|j| T::of(i + j)));
        let mut c = [[T::of(9); 4]; 4];
        assert_eq!(allocations(|| tensor!(c[i, j] = a[i, k] * a[k, j];)), 0);
        assert_eq!(c.as_flattened(), table(4, 4, |i, j| T::of(4 * i * j + 6 * (i + j) + 14)));
    });
}

#[test]
fn locals_scalars_and_static_tensors_allocate_nothing() {
    let (x, mut y, gain) = (Tensor::<(Fixed<2>,)>::full([2], 3.0), [1.0_f32; 2], 2.0_f32);
    let work = || tensor!(let norm = x[k] * x[k]; y[i] += gain * x[i] + norm;);
    assert_eq!((allocations(work), y), (0, [25.0; 2]));
}

#[test]
fn small_blocks_keep_the_rules() {
    let mut a = [[1, 2], [3, 4]];
    tensor!(let old[i, j] = a[i, j]; a[i, j] = a[j, i]; a[i, j] = a[i, k] * old[k, j];);
    assert_eq!(a, [[10, 14], [14, 20]]);
    let (mut x, d) = ([i32::MAX, 1], [1, 0]);
    tensor!(x[i] += x[rev(i)];);
    assert_fails(try_tensor!(x[i] = 5 / d[i];), &["zero"]);
    assert_eq!(x, [i32::MIN; 2]);
    let mut x = [f32::NAN, -1.0];
    tensor!(x[i] = max(x[i], 0););
    assert_near(&x, &[f64::NAN, 0.0], 0.0);
}

#[test]
fn small_tensors_keep_their_strides() {
    for array in layouts(2, 2, |i, j| (2 * i + j) as f32) {
        let mut a = Tensor::<(Fixed<2>, Fixed<2>)>::try_from(array).unwrap();
        tensor!(a[i, j] = a[i, k] * a[k, j];);
        assert_eq!(a.to_vec(), [2.0, 3.0, 6.0, 11.0]);
    }
}
