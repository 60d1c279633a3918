//! Blocks made with the builder alone: how they print, and what the verifier makes of them.

use indicial_ir::{
    Block, Bounds, Builder, Call, Composite, ElementType, Extent, Function, IndexId, NoDerivative,
    NodeId, Op, Passes, Reducer, Tensor, TensorId, Update, split,
};

fn local(builder: &mut Builder, name: &str, axes: Vec<Vec<IndexId>>, body: NodeId) -> TensorId {
    builder.tensor(Tensor::Local { name: name.to_owned(), axes, body, step: false, derived: false })
}

/// `let y[i] = sum[j](square(x[i, j])); y`
fn row_norms() -> Block {
    let mut builder = Builder::default();
    let (x, ty) = builder.operand("x", 2);
    let axes = builder.axes_of(x);
    builder.block.indices.iter_mut().zip(["i", "j"]).for_each(|(index, n)| index.name = n.into());
    let element = builder.read_all(x, &axes, ty);
    let body = builder.block.push(Op::Map(Function::Square, vec![element]), ty);
    let sum = Op::Reduce { reducer: Reducer::Sum, over: axes[1].clone(), body };
    let sum = builder.block.push(sum, ty);
    builder.block.results = vec![local(&mut builder, "y", vec![axes[0].clone()], sum)];
    builder.finish()
}

/// `row_norms` over the lower triangle, and then `for t in (..).rev() { y[t] *= y[t]; }`.
fn with_control_flow() -> Block {
    let mut builder = Builder::resume(row_norms());
    let (y, i, j) = (builder.block.results[0], IndexId::new(0), IndexId::new(1));
    let (zero, one, ty) = (builder.sizes.literal(0), builder.sizes.literal(1), Default::default());
    let end = Some(builder.affine_position(vec![(i, one)], one).coordinate);
    builder.block.indices[j.get()].bounds = Bounds { end, ..Bounds::default() };
    let t = builder.index("t", builder.size_of(i));
    builder.block.indices[t.get()].is_step = true;
    builder.open_loop(t, true);
    let positions = vec![builder.affine_position(vec![(t, one)], zero)];
    let (value, operator) = (builder.read_at(y, positions.clone(), ty), Some(Function::Mul));
    let update = Update { base: y, indices: vec![], positions, operator, value, derived: false };
    let last = builder.tensor(Tensor::Update(update));
    builder.close_loop();
    builder.block.results = vec![last];
    builder.finish()
}

#[test]
fn ranges_and_loops_survive_encoding() {
    let block = Block::decode(&with_control_flow().encode()).unwrap();
    assert_eq!(block.verify(), Ok(()));
    let text = "\
operand x.0, of rank 2
let y.1[i] = sum[j in ..i + 1](square(x.0[i, j]))
for t, descending {
    let y.2 = for [] y.1[t] *= y.1[t]
}
return (y.2)
";
    assert_eq!(block.to_string(), text);
    assert_eq!(passes(&block, ElementType::F32).unwrap().backward.verify(), Ok(()));
}

fn passes(block: &Block, element: ElementType) -> Result<Passes, NoDerivative> {
    let sizes = &|_| Extent::Known(100);
    let (types, variables) = (&[element], &[0]);
    split(block, &Call { types, sizes, sweeps: false, variables, targets: &[], aliases: &[] })
}

#[test]
fn a_finished_block_has_a_backward_pass() {
    let Passes { forward, backward, residuals, operands } =
        passes(&row_norms(), ElementType::F32).unwrap();
    assert_eq!((forward.verify(), backward.verify()), (Ok(()), Ok(())));
    assert_eq!(
        (forward.to_string(), residuals, operands),
        (row_norms().to_string(), vec![], vec![0])
    );
    let text = backward.to_string();
    assert!(text.contains("= 2 * (x.1[i, j] as wide(type(x)))"), "{text}");
    assert_eq!(passes(&row_norms(), ElementType::ComplexF32).err(), Some(NoDerivative::Complex));
}

#[test]
fn a_composite_becomes_core_operations() {
    let mut builder = Builder::default();
    let (x, ty) = builder.operand("x", 1);
    let axes = builder.axes_of(x);
    builder.block.indices[0].name = "i".to_owned();
    let element = builder.read_all(x, &axes, ty);
    let total = builder.decompose(Composite::LogSumExp, &axes[0], element);
    builder.block.results = vec![local(&mut builder, "y", vec![], total)];
    let block = builder.finish();
    assert_eq!(block.verify(), Ok(()));
    assert!(block.to_string().contains("= exp(logsumexp.1[i] - logsumexp.2[])"), "{block}");
}

#[test]
fn the_verifier_rejects_each_kind_of_fault() {
    type Fault = fn(&mut Block);
    let faults: [(&str, Fault); 8] = [
        ("size 0 refers to nothing", |block| block.operands[0].rank = 0),
        ("node 1 lacks an argument", |block| block.nodes[1].op = Op::Cast(NodeId::new(1))),
        ("node 1 lacks an argument", |block| block.nodes[1].op = Op::Map(Function::Add, vec![])),
        ("index `t` is not bound", |block| block.nesting.fill(None)),
        ("index `j` is not bound", |block| block.nodes[2].op = Op::Cast(NodeId::new(1))),
        ("index `i` is not bound", |block| block.indices[0].bounds = block.indices[1].bounds),
        ("loop 0 lacks its index", |block| block.loops[0].index = IndexId::new(0)),
        ("a result is not the last", |block| block.results[0] = TensorId::new(1)),
    ];
    for (message, seed) in faults {
        let mut block = with_control_flow();
        seed(&mut block);
        let fault = block.verify().unwrap_err();
        assert!(fault.contains(message), "{message}: {fault}");
    }
}
