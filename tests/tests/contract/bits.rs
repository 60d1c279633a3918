//! Operators on bits, and counts of them.

use indicial::tensor;

use crate::support::each;

#[test]
fn every_integer_type_agrees_with_rust() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut words: Vec<u64> = (0..70).map(|_| random.u64(..) >> random.u32(..64)).collect();
    words.extend([0, 1, u64::MAX, 1 << 63, 1 << 31, 1 << 15, 1 << 7]);
    let by: Vec<i16> = (0..words.len() as i16).map(|n| 2 * n - 70).collect();
    each!(T in integers {
        let cast = |word: &u64| T::from_le_bytes(word.to_le_bytes()[..size_of::<T>()].try_into().unwrap());
        let (a, b): (Vec<T>, Vec<T>) = (words.iter().map(cast).collect(), words.iter().rev().map(cast).collect());
        let (logic, shifts, counts) = tensor! {
            let logic[i, n] = cat[n](a[i] & b[i], a[i] | b[i], a[i] ^ b[i], !a[i]);
            let shifts[i, n] = cat[n](a[i] << by[i], a[i] >> by[i], a[i] << 67, a[i] >> 3);
            let counts[i, n] = cat[n](count_ones(a[i]), a[i].leading_zeros(), trailing_zeros(a[i]));
            (logic, shifts, counts)
        };
        let wanted = a.iter().zip(&b).flat_map(|(a, b)| [a & b, a | b, a ^ b, !a]);
        assert_eq!(logic.to_vec(), wanted.collect::<Vec<_>>());
        let wanted = a.iter().zip(&by).flat_map(|(a, &by)| {
            [a.wrapping_shl(by as u32), a.wrapping_shr(by as u32), a.wrapping_shl(67), a >> 3]
        });
        assert_eq!(shifts.to_vec(), wanted.collect::<Vec<_>>());
        let wanted = a.iter().flat_map(|a| [a.count_ones(), a.leading_zeros(), a.trailing_zeros()]);
        assert_eq!(counts.to_vec(), wanted.collect::<Vec<u32>>());
    });
}

#[test]
fn precedence_is_rusts() {
    let (a, b, c) = (0b1100_1010_i32, 0b0110_0111, 0b0101_0001);
    assert_eq!(tensor!([] = a | b ^ c & a << 1 + 1).item(), a | (b ^ (c & (a << (1 + 1)))));
    assert_eq!(tensor!([] = !a & b >> 2 * 1).item(), !a & (b >> 2));
    assert!(tensor!([] = a & 0xf == 10 && a >> 7 < 2 || a ^ 1 == a).item());
    assert_eq!(tensor!([] = a as u8 << 1).item(), 0b1001_0100);
}

#[test]
fn masks_take_the_same_operators() {
    let (p, q) = ([false, false, true, true], [false, true, false, true]);
    assert_eq!(tensor!([i] = p[i] & q[i]).to_vec(), [false, false, false, true]);
    assert_eq!(tensor!([i] = p[i] | !q[i]).to_vec(), [true, false, true, true]);
    assert_eq!(tensor!([i] = p[i] ^ (i % 2 == 1)).to_vec(), [false, true, true, false]);

    let (mut y, x) = ([0; 4], [1, 2, 3, 4]);
    tensor!(y[i] = if (x[i] > 1) & (x[i] < 4) { x[i] & 0x2 } else { !x[i] };);
    assert_eq!(y, [-2, 2, 2, -5]);
}

#[test]
fn a_shifted_literal_takes_the_type_that_it_meets() {
    let (flags, bit) = ([0b101_u8, 0b010], [2_usize, 9]);
    assert_eq!(tensor!([i] = flags[i] & 1 << bit[i]).to_vec(), [4, 2]);
    assert_eq!(tensor!([i] = 1 << bit[i]).to_vec(), [4_i64, 512]);
    assert_eq!(tensor!([i] = flags[i] & !1).to_vec(), [4, 2]);
}

#[test]
fn positions_may_be_made_of_bits() {
    let (x, bit, hashes, shift) = ([10, 11, 12, 13], 2_usize, [u64::MAX, 1 << 62], 62_u32);
    assert_eq!(tensor!(<i = 4> [i] = x[i ^ {bit}]).to_vec(), [12, 13, 10, 11]);
    assert_eq!(tensor!(<i = 6> [i] = x[i >> 1] + x[i & 1]).to_vec(), [20, 21, 21, 22, 22, 23]);
    assert_eq!(tensor!([n] = x[hashes[n] >> { shift }]).to_vec(), [13, 11]);
}

#[test]
fn hamming_distances_are_a_sum_of_counts() {
    let mut random = fastrand::Rng::with_seed(2);
    let codes: Vec<[u64; 4]> = (0..70).map(|_| [(); 4].map(|()| random.u64(..))).collect();
    let distance = |a: &[u64; 4], b: &[u64; 4]| (0..4).map(|k| (a[k] ^ b[k]).count_ones()).sum();
    let wanted: Vec<u32> =
        codes.iter().flat_map(|a| codes.iter().map(|b| distance(a, b))).collect();
    assert_eq!(tensor!([i, j] = sum[k](count_ones(codes[i, k] ^ codes[j, k]))).to_vec(), wanted);
}
