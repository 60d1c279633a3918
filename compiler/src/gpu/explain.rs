//! A GPU program, described for its user.

use std::fmt::Write;

use super::Compilation;
use super::program::Step;
use crate::explain::{Explanation, counted};
use crate::{Report, Source};

impl Compilation {
    pub fn explain(&self, source: &Source, device: &str) -> Report {
        let (mut plan, program) = (Explanation::new(source, &self.graph, 0), &self.program);
        for (group, steps) in self.groups.iter().zip(&program.steps) {
            let launches: Vec<_> = steps.iter().flat_map(Step::launches).collect();
            let cubes = counted(launches.last().map_or(0, |launch| launch.cubes), "cube");
            let name = launches
                .last()
                .map_or(String::new(), |launch| launch.shader.name.replace('_', " "));
            let mut details = format!("{cubes} on {device}");
            if let [Step::Fastest(choice)] = &steps[..] {
                let rivals = counted(choice.candidates.len() - 1, "other tile");
                let _ = write!(details, ", timed at first use against {rivals}");
            }
            let members =
                group.members.iter().map(|member| member.value).filter(|&id| id != group.root);
            for id in members.chain([group.root]) {
                let _ = write!(details, "\n  {}", plan.stage(id, false, Some(&name)));
            }
            plan.add(group.root, launches.len(), &details);
        }
        self.recurrence
            .iter()
            .for_each(|recurrence| plan.add_recurrence(recurrence, &format!("on {device}")));
        plan.finish(program.buffers[program.results.len()..].iter().sum())
    }
}
