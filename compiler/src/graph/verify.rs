//! Checks that a graph is well formed, as it must be after every pass.

use super::{Action, ComputeType, Graph, Home, ValueId, VarSet};

impl Graph {
    /// Describes the first fault, if it has one.
    pub fn verify(&self) -> Result<(), String> {
        self.verify_order(&self.order)
    }

    /// Likewise, if its stages ran in another order.
    pub fn verify_order(&self, order: &[ValueId]) -> Result<(), String> {
        // For each value that owns memory, the version that is there. Nothing computes an operand.
        let is_given = |id: &ValueId| self.value(*id).stage.is_none();
        let mut current: Vec<_> = self.ids().map(|id| Some(id).filter(is_given)).collect();
        for &id in order {
            let fault = |what: String| Err(format!("{what}, in `{}`", self.show(id)));
            let (stage, value) = (self.stage(id), self.value(id));
            let base = if let Action::Update(base, _) = stage.action { Some(base) } else { None };
            for input in self.inputs(&stage.roots()).into_iter().chain(base) {
                if current[self.storage(input).get()] != Some(input) {
                    return fault(format!("{input} is not yet computed, or has been overwritten"));
                }
            }
            let loops: VarSet = (0..stage.extents.len()).collect();
            if stage.roots().iter().any(|&root| !self.exprs[root].vars.without(loops).is_empty()) {
                return fault("a variable has no loop".to_owned());
            }
            let gives_positions =
                matches!(stage.action, Action::Scan(scan, _) if scan.gives_positions());
            if !gives_positions && self.exprs[stage.body].ty != ComputeType::of(value.element) {
                return fault(format!("the body is not of type `{}`", value.element));
            }
            let ranges = stage.ranges();
            let writes_each_once = base.is_some()
                || matches!(value.home, Home::Version(_))
                || stage.volume_of(stage.kept_vars()) == self.elements(id)
                    && self.independent_vars(&stage.target, &ranges) == stage.kept_vars();
            if stage.target.len() != value.shape.len() || !writes_each_once {
                return fault("the target does not cover the value".to_owned());
            }
            if current[self.storage(id).get()].replace(id) == Some(id) {
                return fault("it is computed twice".to_owned());
            }
        }
        let is_missing = |id: &&ValueId| {
            self.elements(**id) > 0 && current[self.storage(**id).get()] != Some(**id)
        };
        let missing = self.results.iter().find(is_missing);
        missing.map_or(Ok(()), |id| Err(format!("the result {id} is not computed last")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Case;

    #[test]
    fn each_kind_of_fault_is_found() {
        let case = Case::new("[i] = x[i, j] * w[j] + 1", "x: f32 8 9, w: f32 9");
        assert_eq!(case.graph().verify(), Ok(()));
        fn first(graph: &mut Graph) -> &mut crate::graph::Value {
            &mut graph.values[graph.order[0].get()]
        }
        type Fault = fn(&mut Graph);
        let faults: [(&str, Fault); 6] = [
            ("not yet computed", |graph| graph.order.reverse()),
            ("computed twice", |graph| graph.order.insert(0, graph.order[0])),
            ("not computed last", |graph| graph.order.truncate(1)),
            ("has no loop", |graph| first(graph).stage.as_mut().unwrap().extents.truncate(1)),
            ("not of type", |graph| first(graph).element = indicial_ir::ElementType::F64),
            ("does not cover", |graph| first(graph).shape[0] = 9),
        ];
        for (message, seed) in faults {
            let mut graph = case.graph();
            seed(&mut graph);
            assert!(graph.verify().unwrap_err().contains(message), "{message}");
        }
    }
}
