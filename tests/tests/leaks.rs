//! Memory that calls leave behind. This binary has its own allocator, so its tests take turns.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Barrier, Mutex};

use indicial::{Dyn, Tensor, explain, gradient, tensor};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

/// Of all allocations so far.
static TOTAL_BYTES: AtomicIsize = AtomicIsize::new(0);
static TURN: Mutex<()> = Mutex::new(());

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        TOTAL_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: as the caller promises.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn calls_inside_a_busy_pool_leave_nothing_behind() {
    let _turn = TURN.lock();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    let both = Barrier::new(2);
    let growth = pool.broadcast(|thread| {
        let mut x = vec![0.5_f32; 1 << 16];
        let plan = explain!(x[i] = tanh(x[i]);).to_string();
        let mut call = |_| tensor!(x[i] = tanh(x[i]););
        (0..10).for_each(&mut call);
        both.wait();
        let before = LIVE_BYTES.load(Relaxed);
        if thread.index() == 0 {
            (0..2000).for_each(&mut call);
        }
        let growth = LIVE_BYTES.load(Relaxed) - before;
        // The other thread is kept from helping until now.
        both.wait();
        assert!(plan.contains("2 threads"), "{plan}");
        growth
    });
    assert!(growth[0] < 2000, "{} bytes more are in use after 2000 calls", growth[0]);
}

#[test]
fn a_small_gradient_does_not_cost_a_tape_its_large_values_at_each_step() {
    let _turn = TURN.lock();
    let (x, w) = (vec![0.5_f32; 32], Tensor::<(Dyn,)>::ones([1 << 15]));
    let step = |_| {
        gradient(&w, |w, _| {
            let h = tensor!([b, i] = x[b] * w[i]);
            tensor!([] = sum[b, i](square(h[b, i])))
        });
    };
    (0..4).for_each(step);
    let before = TOTAL_BYTES.load(Relaxed);
    (0..4).for_each(step);
    let (allocated, hidden) = (TOTAL_BYTES.load(Relaxed) - before, 4 << 20);
    assert!(allocated < hidden, "{allocated} bytes were allocated in 4 steps");
}

#[test]
fn a_tape_keeps_a_layer_only_after_its_relu() {
    let _turn = TURN.lock();
    let (x, w) = (Tensor::<(Dyn, Dyn)>::ones([5000, 8]), Tensor::<(Dyn, Dyn)>::ones([8, 1001]));
    let (mut growth, hidden) = (0, 5000 * 1001 * 4);
    let (_, slope) = gradient(&w, |w, tape| {
        let (x, before) = (x.to_device(tape), LIVE_BYTES.load(Relaxed));
        let h = tensor!([b, o] = relu(x[b, i] * w[i, o] - (b % 2 * 8) as f32));
        growth = LIVE_BYTES.load(Relaxed) - before;
        tensor!([] = sum[b, o](h[b, o]))
    });
    assert!((hidden / 2..hidden * 3 / 2).contains(&growth), "{growth} bytes");
    assert_eq!(slope.to_vec(), vec![2500.0; 8008]);
}
