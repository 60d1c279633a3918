//! Uses every macro without a dependency on indicial. `tools/check_packages.sh` also builds this
//! outside the checkout.

use indicial_renamed::{self as library, Column, Tensor};

library::dims! { Row; }

library::formula! {
    fn unit[k](x[k]) -> [k] { x[k] / library::length![n](x[n]) }
}

#[derive(library::Parameters)]
#[parameters(crate = "library")]
struct Net<D: library::Device>(Tensor<(Column,), f32, D>);

fn main() {
    let x = Tensor::<(Row, Column)>::ones([3, 2]);
    let (mut out, halves) = ([1.0_f32; 2], [0.5_f32; 2]);
    library::tensor!(out[j] += sum[i](x[i, j]));
    library::tensor!(out[j] *= halves[j]);
    assert_eq!(out, [2.0; 2]);
    assert_eq!(library::totals(&x).to_vec(), [3.0; 2]);
    assert_eq!(library::tensor!(let y = out[j] * out[j]; grad(y, out)).to_vec(), [4.0; 2]);
    assert!(library::try_tensor!([j: Column] = x[3, j]).is_err());
    assert_eq!(library::view!([j, i] = x[i, j]).shape(), [2, 3]);
    assert!(library::try_view!([(i, j)] = x[i, j]).is_ok());
    assert_eq!(library::explain!([i] = x[i, j] * out[j]).multiply_adds(), 6);
    assert_eq!(library::tensor!([.., j] = unit![j](x[.., j])).shape(), [3, 2]);
    let (value, slopes) = library::gradient(&Net(Tensor::ones([2])), |Net(w), _| {
        library::tensor!([] = indicial_renamed::quadrance![j](w[j]))
    });
    assert_eq!((value, slopes.0.to_vec()), (2.0, vec![2.0; 2]));
}

#[test]
fn every_macro_works_renamed_and_reexported() {
    main();
}
