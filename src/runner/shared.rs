//! What the cases of one run share: the backends, the storage and the other ranks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::scratch::Scratch;
use super::{CaseRun, Program, Task};
use crate::base::error::Result;
use crate::formats::Registry;
use crate::model::record::Record;
use crate::storage::Storage;
use crate::sys::cluster::World;
use crate::sys::interrupt;
use crate::sys::machine::RunInfo;

pub(crate) struct Runner<'a> {
    backends: &'a Registry,
    world: Option<&'a World>,
    /// Each is made on first need.
    scratches: RefCell<Vec<(Storage, Result<Rc<Scratch>>)>>,
    set_up: RefCell<HashMap<String, Result<()>>>,
    /// Whether workers may be other builds, which this one cannot answer for.
    other_builds: bool,
    info: RunInfo,
}

impl<'a> Runner<'a> {
    pub(crate) fn new(backends: &'a Registry, order: &str) -> Self {
        Self {
            backends,
            world: None,
            scratches: RefCell::default(),
            set_up: RefCell::default(),
            other_builds: false,
            info: RunInfo::detect(order),
        }
    }

    pub(crate) fn for_other_builds(self) -> Self {
        Self { other_builds: true, ..self }
    }

    pub(crate) fn across(mut self, world: Option<&'a World>) -> Self {
        self.info.nodes = world.map(|world| world.ranks.nodes);
        Self { world, ..self }
    }

    /// Has a backend fetch what it needs, once in the run.
    pub(crate) fn set_up(&self, name: &str) -> Result<()> {
        let mut done = self.set_up.borrow_mut();
        let set_up = || self.backends.peer(name).map_or_else(|| self.backends.get(name)?.setup(), |_| Ok(()));
        let result = done.entry(name.to_owned()).or_insert_with(set_up);
        interrupt::check().and(result.clone())
    }

    fn scratch(&self, storage: &Storage) -> Result<Rc<Scratch>> {
        let mut scratches = self.scratches.borrow_mut();
        match scratches.iter().find(|(known, _)| known == storage) {
            Some((_, scratch)) => scratch.clone(),
            None => scratches.push_mut((storage.clone(), Scratch::new(storage).map(Rc::new))).1.clone(),
        }
    }

    fn check(&self, task: &Task) -> Result<()> {
        let (case, set_up) = (&task.case, self.set_up(&task.case.backend));
        if self.other_builds {
            return Ok(());
        }
        self.backends
            .check(&case.backend, &case.params.spec(&task.storage.address()?, &task.input.fields()))
            .and(set_up)
    }

    /// Starts a case's workers and runs their warm-up trial. It fails only when interrupted: any
    /// other error ends the session and becomes its record.
    pub(crate) fn start(&self, task: &Task, program: &Program) -> Result<CaseRun<'a>> {
        let mut record = Record::new(task.case.clone(), task.storage.describe(self.info.clone()));
        record.section.clone_from(&task.section);
        record.format = self.backends.peer(&task.case.backend).map(|peer| peer.format.name().to_owned());
        let mut run = CaseRun::new(task, record);
        let scratch = self.check(task).and_then(|()| self.scratch(&task.storage));
        let started = scratch.and_then(|scratch| run.launch(task, program, scratch, self.world));
        run.absorb(started)?;
        Ok(run)
    }
}
