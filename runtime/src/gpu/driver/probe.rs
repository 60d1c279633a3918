//! Tries a small kernel on a card before anyone relies on it.

use std::sync::Arc;

use indicial_compiler::gpu::shader::{Access, Binding, Builder, Memory, Statement, THREADS, Ty};

use super::{Card, Outcome};

/// The card, without its planes unless they work too.
pub fn proved(mut card: Card) -> Outcome<Card> {
    swaps(&card, 0)
        .map_err(|cause| format!("{} cannot run a kernel: {cause}", card.limits.name))?;
    // wgpu does not promise that the threads of a plane are neighbours.
    if card.limits.plane > 1 && swaps(&card, card.limits.plane / 2).is_err() {
        card.limits.plane = 1;
    }
    Ok(card)
}

/// Has each thread store the number of the one that differs from it in that `bit`, or else its own.
fn swaps(card: &Card, bit: usize) -> Outcome<()> {
    let builder = Builder::new(&card.limits);
    let output = builder.bind(Binding { ty: Ty::U32, is_packed: false, access: Access::Write });
    let number = if bit == 0 { builder.thread() } else { builder.thread().shuffled(bit) };
    builder.push(Statement::Store(Memory::Binding(output), builder.thread().id, vec![number.id]));
    let (shader, page) =
        (Arc::new(builder.finish("probe").shader), card.pool.upload(&[0; 4 * THREADS])?);
    card.driver.compile(&shader, &[&page.buffer])?;
    // SAFETY: the buffer has a word for each thread of the one cube.
    unsafe { card.driver.launch(&shader, &[&page.buffer], &[], 1) };
    let wanted = (0..THREADS).flat_map(|thread| ((thread ^ bit) as u32).to_le_bytes());
    let is_right = card.driver.download(&page.buffer, page.bytes)?.into_iter().eq(wanted);
    is_right.then_some(()).ok_or_else(|| "its results are wrong".to_owned())
}
