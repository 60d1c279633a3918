use crate::cpu::Target;
use crate::testing::Case;

const SCALED: &str = "[t, o] = sum[g](scale[o, g] as f32 * step[t, g] * (w[o, g, r] as i32 * x[t, g, r] as i32) as f32)";

fn scaled(rows: usize) -> Case {
    let operands = format!(
        "scale: f16 4096 128, step: f32 {rows} 128, w: i8 4096 128 32, x: i8 {rows} 128 32"
    );
    Case::new(SCALED, &operands)
}

#[test]
fn each_target_gets_the_dot_products_that_it_has() {
    let plain = "[m, n] = a[m, k] as i32 * b[n, k] as i32";
    let nibbles =
        "[m, n] = sum[k](a[m, k] as i32 * ((b[n, k / 2] >> 4 * (k % 2) & 15) as i32 - 8))";
    for (vector_bytes, source, b, dot) in [
        (64, plain, "i8 256 256", "`dot_u8_i8`"),
        (32, plain, "i8 256 256", "`dot_i16`"),
        (16, plain, "u8 256 256", "`dot_i8`"),
        (32, nibbles, "u8 256 128", "`dot_u7_i8`"),
        (64, plain, "i16 256 256", "`dot_i16`"),
    ] {
        let case =
            Case::new(source, &format!("a: i8 64 256, b: {b}")).on(Target::new(vector_bytes, 2));
        assert!(case.report().text.contains(dot), "{}", case.report().text);
    }
}

#[test]
fn only_two_bf16_factors_take_their_dot_product() {
    let plan = |a: &str| {
        Case::new("[n] = a[k] as f32 * b[n, k] as f32", &format!("a: {a} 256, b: bf16 256 256"))
            .report()
            .text
    };
    assert!(plan("bf16").contains("`dot_bf16`") && !plan("f32").contains("`dot_bf16`"));
}

#[test]
fn a_vector_reads_blocks_in_place_and_many_rows_pack_a_tile_at_a_time() {
    assert!(scaled(1).compile().to_string().contains("of 8 from slot"));
    for rows in [1, 4, 64] {
        assert!(scaled(rows).report().scratch_bytes < 1 << 20, "{}", scaled(rows).report().text);
    }
}

#[test]
fn no_unpacked_matrix_is_stored() {
    let source =
        "[t, o] = sum[k](x[t, k] * (table[w[o, k / 2] >> 4 * (k % 2) & 15] * scale[o, k / 64]))";
    for rows in [1, 8, 512] {
        let operands =
            format!("x: f32 {rows} 4096, table: f32 16, w: u8 4096 2048, scale: f32 4096 64");
        let report = Case::new(source, &operands).report();
        assert!(report.scratch_bytes < 10 << 20, "{}", report.text);
    }
}
