//! A schedule as text: each kernel with its tile, and each stage with where its value lives.

use std::fmt::{self, Display, Formatter};

use super::{Member, Placement, Scheduled, StepPlan};
use crate::explain::{counted, list};
use crate::graph::Home;

impl Display for Scheduled {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let schedule = &self.schedule;
        for (number, (group, steps)) in schedule.groups.iter().zip(&schedule.steps).enumerate() {
            let (loops, threads) = (list(&group.loops), counted(group.workers, "thread"));
            write!(
                f,
                "kernel {number} over {loops}, in tiles of {:?} on {threads}",
                &group.tile[..]
            )?;
            if let Some(slicing) = schedule.slicings.iter().find(|own| own.groups.contains(&number))
            {
                write!(f, ", in slices of {}", slicing.size)?;
            }
            writeln!(f)?;
            for (member, step) in group.members.iter().zip(steps).rev() {
                self.fmt_step(f, member, step)?;
                let carried = group.carried_by(&self.graph, member);
                writeln!(
                    f,
                    "{}",
                    carried.map_or(String::new(), |var| format!("; carried along i{var}"))
                )?;
            }
        }
        Ok(())
    }
}

impl Scheduled {
    fn fmt_step(&self, f: &mut Formatter<'_>, member: &Member, step: &StepPlan) -> fmt::Result {
        let (id, value) = (member.value, self.graph.value(member.value));
        write!(f, "  {id}: ")?;
        match (&self.schedule.allocation.placements[id.get()], value.home) {
            (Some(Placement::Shared(room)), _) => {
                write!(f, "stored whole, {} {:?}", value.element, &room.shape[..])
            }
            (Some(Placement::Slice(room, _)), _) => {
                write!(f, "a slice, {} {:?}", value.element, &room.shape[..])
            }
            (Some(Placement::Tile(room)), _) => {
                write!(f, "a tile, {} {:?}", value.element, &room.shape[..])
            }
            (Some(Placement::Draft(result)), _) => write!(f, "drafted in {result}"),
            (None, Home::Version(owner)) => write!(f, "written into {owner}"),
            (None, _) => f.write_str("a result"),
        }?;
        if let Some(gemm) = &step.gemm {
            write!(f, "; a GEMM in blocks of {:?}", &gemm.blocking.lengths[..])?;
            for (name, _) in ["A", "B"].iter().zip(&gemm.packs).filter(|(_, pack)| pack.is_some()) {
                write!(f, ", which packs {name}")?;
            }
        }
        let guard = self.schedule.guards[id.get()].as_ref();
        let tests = guard.map(|guard| list(&guard.conditions));
        tests.map_or(Ok(()), |tests| write!(f, "; only where {tests}"))?;
        let keys = guard.and_then(|guard| guard.keys).filter(|keys| !keys.is_empty());
        keys.map_or(Ok(()), |keys| {
            write!(f, ", for each {}", list(keys.iter().map(|key| format!("i{key}"))))
        })
    }
}
