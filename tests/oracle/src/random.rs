//! `uniform` and `normal`, as the language reference defines them.

use indicial::ElementType;
pub use indicial_ir::Distribution;

fn threefry(key: u64, counter: u64) -> u64 {
    let (k0, k1) = (key as u32, (key >> 32) as u32);
    let keys = [k0, k1, 0x1bd1_1bda ^ k0 ^ k1];
    let mut x = [(counter as u32).wrapping_add(k0), ((counter >> 32) as u32).wrapping_add(k1)];
    for round in 0..20 {
        x[0] = x[0].wrapping_add(x[1]);
        x[1] = x[1].rotate_left([13, 15, 26, 6, 17, 29, 16, 24][round % 8]) ^ x[0];
        if round % 4 == 3 {
            let n = round / 4 + 1;
            x[0] = x[0].wrapping_add(keys[n % 3]);
            x[1] = x[1].wrapping_add(keys[(n + 1) % 3]).wrapping_add(n as u32);
        }
    }
    u64::from(x[0]) | u64::from(x[1]) << 32
}

/// The value for these arguments, in the real float type `element`.
pub fn draw(distribution: Distribution, keys: &[i128], element: ElementType) -> f64 {
    let first = u64::from(distribution == Distribution::Normal);
    let bits = keys.iter().fold(first, |key, &counter| threefry(key, counter as u64));
    if distribution == Distribution::Normal {
        let whole = (bits >> 24) + 1;
        let whole = if element == ElementType::F64 { whole as f64 } else { (whole as f32).into() };
        let turns = libm::scalbn((bits & 0xff_ffff) as f64, -24);
        return (-2.0 * libm::scalbn(whole, -40).ln()).sqrt()
            * (std::f64::consts::TAU * turns).cos();
    }
    let (digits, least) = match element {
        ElementType::F16 => (11, -24),
        ElementType::Bf16 => (8, -133),
        ElementType::F32 => (24, -149),
        _ => (53, -1074),
    };
    let exact = libm::scalbn((bits >> 11) as f64, -53);
    let unit = libm::scalbn(1.0, libm::ilogb(exact).saturating_sub(digits - 1).max(least));
    (exact / unit).floor() * unit
}
