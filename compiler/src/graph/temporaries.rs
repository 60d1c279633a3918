//! Turns an expression into a temporary, which equal stages share.

use indicial_ir::{ElementType, TensorId};
use smallvec::SmallVec;

use super::{
    Action, ComputeType, ExprId, Graph, Home, Positions, Range, Ranges, Reduction, Sizes, Stage,
    Value, ValueId, Var, VarSet, ranges_of,
};

impl Graph {
    /// Makes a temporary of `body`, whose variables have these `ranges`, and returns its load.
    /// `action` applies along the `reduced` variables, or along the variable that it names.
    pub fn define(
        &mut self,
        ranges: &[Range],
        mut action: Action,
        reduced: VarSet,
        mut body: ExprId,
        element: ElementType,
        statement: TensorId,
    ) -> ExprId {
        let mut kept = self.exprs[body].vars.without(reduced);
        if let Action::Scan(_, along) = &mut action {
            kept.insert(*along);
            *along = kept.iter().take_while(|var| var != along).count();
        }
        let order: SmallVec<[Var; 8]> = kept.iter().chain(reduced.iter()).collect();
        let own: Ranges = order
            .iter()
            .map(|&var| Range { start: 0, end: ranges[var].len(), ..ranges[var] })
            .collect();
        let target: Positions = (0..kept.len()).map(|var| self.exprs.var(var, &own)).collect();
        if order.iter().enumerate().any(|(new, &old)| new != old) {
            body = self.renumbered(body, &order, ranges.len(), &own);
        }
        let key = (Stage { kept: kept.len(), ..Stage::new(&own, action, body, target) }, element);
        let id = self.known.get(&key).copied().unwrap_or_else(|| {
            let shape = key.0.extents[..kept.len()].into();
            let id = self.push(Value {
                shape,
                element,
                home: Home::Temporary,
                stage: Some(key.0.clone()),
                statement,
            });
            match action {
                Action::Map => self.exprs.hold(id, body, None),
                Action::Reduce(reduction) => {
                    let points = key.0.volume_of(key.0.reduced_vars());
                    self.exprs.hold(id, body, Some((reduction, points)));
                }
                _ => {}
            }
            self.known.insert(key, id);
            id
        });
        let positions = kept.iter().map(|var| self.exprs.var(var, ranges)).collect();
        self.load(id, positions)
    }

    /// A temporary that holds `body` as it is computed.
    pub fn store(&mut self, ranges: &[Range], body: ExprId, statement: TensorId) -> ExprId {
        let element = self.exprs[body].ty.element();
        self.store_as(ranges, body, element, statement)
    }

    /// A temporary that holds `body`, whose values all fit `element`.
    pub fn store_as(
        &mut self,
        ranges: &[Range],
        body: ExprId,
        element: ElementType,
        statement: TensorId,
    ) -> ExprId {
        self.define(ranges, Action::Map, VarSet::EMPTY, body, element, statement)
    }

    /// A temporary that holds `body`, with its axes ordered like those of its largest input.
    pub fn store_as_read(&mut self, ranges: &[Range], body: ExprId, statement: TensorId) -> ExprId {
        let exprs = &self.exprs;
        let largest = self
            .loads(&[body])
            .max_by_key(|load| self.value(load.0).shape.iter().product::<usize>());
        let mut order: Vec<Var> = exprs[body].vars.iter().collect();
        order.sort_by_key(|&var| {
            largest.and_then(|(_, at)| at.iter().position(|&at| exprs[at].vars.contains(var)))
        });
        self.store_in_order(ranges, body, &order, statement)
    }

    /// A temporary that holds `body`, with an axis for each of its variables in this `order`.
    pub fn store_in_order(
        &mut self,
        ranges: &[Range],
        body: ExprId,
        order: &[Var],
        statement: TensorId,
    ) -> ExprId {
        let own: Ranges = order.iter().map(|&var| ranges[var]).collect();
        let body = self.renumbered(body, order, ranges.len(), &own);
        let copy = self.store(&own, body, statement);
        let back: Positions = order.iter().map(|&var| self.exprs.var(var, ranges)).collect();
        self.exprs.substitute(copy, &back, ranges)
    }

    /// A temporary that holds `body` reduced along those variables.
    pub fn reduce(
        &mut self,
        ranges: &[Range],
        reduction: Reduction,
        reduced: VarSet,
        body: ExprId,
        statement: TensorId,
    ) -> ExprId {
        let element = self.exprs[body].ty.element();
        self.define(ranges, Action::Reduce(reduction), reduced, body, element, statement)
    }

    /// A temporary of its own, which holds one number everywhere.
    pub fn filled(
        &mut self,
        shape: Sizes,
        ty: ComputeType,
        number: f64,
        statement: TensorId,
    ) -> ValueId {
        let (ranges, body) = (ranges_of(&shape), self.exprs.number(ty, number));
        let stage = Some(Stage::new(&ranges, Action::Map, body, self.exprs.each_var(&ranges)));
        self.push(Value { shape, element: ty.element(), home: Home::Temporary, stage, statement })
    }

    /// The version of a tensor after `stage`, which is an update of it.
    pub fn updated(&mut self, stage: Stage, statement: TensorId) -> ValueId {
        let Action::Update(base, _) = stage.action else { unreachable!("it is an update") };
        let (Value { shape, element, .. }, home) =
            (self.value(base).clone(), Home::Version(self.storage(base)));
        self.push(Value { shape, element, home, stage: Some(stage), statement })
    }

    /// `body`, which is over `count` variables, with each numbered by its place in `order`.
    /// The new variables have these `ranges`.
    fn renumbered(
        &mut self,
        body: ExprId,
        order: &[Var],
        count: usize,
        ranges: &[Range],
    ) -> ExprId {
        // The entries of variables that `body` lacks are never read.
        let mut renamed: Positions = smallvec::smallvec![body; count];
        for (new, &old) in order.iter().enumerate() {
            renamed[old] = self.exprs.var(new, ranges);
        }
        self.exprs.substitute(body, &renamed, ranges)
    }
}
