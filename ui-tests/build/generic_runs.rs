//! Runs that only the caller of a generic function makes disagree.

use indicial::{Fixed, Shape, Tensor, dims, tensor};

dims! { Batch; Seq; }

fn add<A: Shape, B: Shape>(a: &mut Tensor<A>, b: &Tensor<B>) {
    tensor!(a[..] += b[..];);
}

fn main() {
    add::<(Batch,), (Seq,)>(&mut Tensor::ones([2]), &Tensor::ones([2]));
    add::<(Batch,), ()>(&mut Tensor::ones([2]), &Tensor::ones([]));
    add::<(Fixed<2>,), (Fixed<3>,)>(&mut Tensor::ones([2]), &Tensor::ones([3]));
}
