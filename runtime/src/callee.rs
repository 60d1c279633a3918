//! The Rust functions that a block calls, each in a loop that rustc compiles for it.

use std::marker::PhantomData;

use indicial_ir::ElementType;

use crate::Element;
use crate::cpu::isa::vectorised;

/// One strip of calls: each pointer is to `count` lanes.
pub(crate) struct Strip<'a> {
    pub arguments: &'a [*const u8],
    /// Lanes in a branch not taken are 0 here, and are not passed to the function.
    pub taken: *const u8,
    pub results: *mut u8,
    pub count: usize,
}

/// A borrowed Rust function that is `Sync`.
pub struct Callee<'a> {
    function: *const (),
    apply: unsafe fn(*const (), &Strip<'_>),
    /// The types of the parameters, then of the result.
    signature: &'static [ElementType],
    borrow: PhantomData<&'a ()>,
}

// SAFETY: it stands for a reference to a `Sync` function.
unsafe impl Send for Callee<'_> {}

impl Callee<'_> {
    pub(crate) fn signature(&self) -> &'static [ElementType] {
        self.signature
    }

    /// # Safety
    ///
    /// The strip's pointers are to lanes of the signature's types, and the results overlap none.
    pub(crate) unsafe fn apply(&self, strip: &Strip<'_>) {
        // SAFETY: `apply` was made for this function; the caller vouches for the strip.
        unsafe { (self.apply)(self.function, strip) }
    }
}

macro_rules! callees {
    ($($name:ident($($n:tt $A:ident)*);)*) => {$(
        /// The function, and the types of its parameters and result.
        #[allow(clippy::type_complexity, reason = "the tuple mirrors the signature")]
        pub fn $name<F, $($A: Element,)* R: Element>(
            function: &F,
        ) -> (Callee<'_>, ($(PhantomData<$A>,)* PhantomData<R>))
        where
            F: Fn($($A),*) -> R + Sync,
        {
            // The function is inlined into a loop for each instruction set, where it may vectorise.
            let apply = vectorised!(<F: Fn($($A),*) -> R, $($A: Element,)* R: Element>
                |function: *const (), strip: &Strip<'_>| {
                let (function, results) = (&*function.cast::<F>(), strip.results.cast::<R::Compute>());
                let arguments = ($(strip.arguments[$n].cast::<$A::Compute>(),)*);
                let call = |lane: usize| function($($A::from_compute(arguments.$n.add(lane).read())),*);
                let taken = std::slice::from_raw_parts(strip.taken, strip.count);
                if taken.iter().fold(true, |all, &own| all & (own != 0)) {
                    for lane in 0..taken.len() {
                        results.add(lane).write(call(lane).to_compute());
                    }
                } else {
                    for (lane, &own) in taken.iter().enumerate() {
                        results.add(lane).write(if own == 0 { R::default() } else { call(lane) }.to_compute());
                    }
                }
            });
            let signature = const { &[$($A::ELEMENT_TYPE,)* R::ELEMENT_TYPE] };
            let function = std::ptr::from_ref(function).cast();
            (Callee { function, apply, signature, borrow: PhantomData }, Default::default())
        }
    )*};
}

callees! {
    callee1(0 A);
    callee2(0 A 1 B);
    callee3(0 A 1 B 2 C);
    callee4(0 A 1 B 2 C 3 D);
    callee5(0 A 1 B 2 C 3 D 4 E);
    callee6(0 A 1 B 2 C 3 D 4 E 5 G);
}
