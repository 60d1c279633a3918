//! Types that cannot derive `Parameters`.

use indicial::{Device, Dyn, Parameters, Tensor};

#[derive(Parameters)]
struct NoDevice(Tensor<(Dyn,)>);

#[derive(Parameters)]
struct TwoDevices<D: Device, E: Device>(Tensor<(), f32, D>, Tensor<(), f32, E>);

#[derive(Parameters)]
enum Either<D: Device> {
    Only(Tensor<(), f32, D>),
}

#[derive(Parameters)]
struct Unskipped<D: Device> {
    w: Tensor<(), f32, D>,
    dropout: f32,
}

#[derive(Parameters)]
struct Misspelt<D: Device> {
    #[parameters(frozen)]
    w: Tensor<(), f32, D>,
}

fn main() {}
