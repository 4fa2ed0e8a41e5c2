//! What the cases of one run share: the host, the storage and the other ranks.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use super::scratch::Scratch;
use super::{Build, CaseRun, Host, Task};
use crate::base::error::Result;
use crate::formats::Backend;
use crate::formats::python::PythonBackend;
use crate::model::record::Record;
use crate::storage::Storage;
use crate::sys::cluster::World;
use crate::sys::interrupt;
use crate::sys::machine::RunInfo;

pub(crate) struct Runner<'a> {
    pub(super) own_build: Rc<dyn Build>,
    world: Option<&'a World>,
    /// The scratch folder on each storage, which is made on first need.
    scratches: RefCell<Vec<(Storage, Result<Rc<Scratch>>)>>,
    /// The result of each backend's setup, by the backend's name.
    set_up: RefCell<HashMap<String, Result<()>>>,
    info: RunInfo,
}

impl<'a> Runner<'a> {
    /// `order` names the order of the trials, such as `interleaved`, and is only copied into the records.
    pub(crate) fn new(host: &dyn Host, order: &str) -> Self {
        let (own_build, info) = (host.build(None), host.describe(order));
        Self { own_build, world: None, scratches: RefCell::default(), set_up: RefCell::default(), info }
    }

    pub(crate) fn across(mut self, world: Option<&'a World>) -> Self {
        self.info.nodes = world.map(|world| world.ranks.nodes);
        Self { world, ..self }
    }

    /// Has a backend fetch what it needs, once in the run.
    pub(crate) fn set_up(&self, backend: &Backend) -> Result<()> {
        let mut done = self.set_up.borrow_mut();
        let result = done.entry(backend.name().to_owned()).or_insert_with(|| backend.setup());
        interrupt::check().and(result.clone())
    }

    fn scratch(&self, storage: &Storage) -> Result<Rc<Scratch>> {
        let mut scratches = self.scratches.borrow_mut();
        match scratches.iter().find(|(known, _)| known == storage) {
            Some((_, scratch)) => scratch.clone(),
            None => scratches.push_mut((storage.clone(), Scratch::new(storage).map(Rc::new))).1.clone(),
        }
    }

    /// Starts a case's workers and runs their warm-up trial. It fails only when interrupted: any
    /// other error ends the case and becomes its record.
    pub(crate) fn start(&self, task: &Task) -> Result<CaseRun<'a>> {
        let set_up = self.set_up(&task.backend);
        let mut run = self.launch(&*self.own_build, task, task.check().and(set_up))?;
        run.warm_up()?;
        Ok(run)
    }

    /// As [`Runner::start`], with workers from `build`, which may be another build of the program. This build's checks
    /// are skipped and its setup errors ignored, since the other build decides for itself what it supports.
    /// The warm-up is left to the caller.
    pub(crate) fn start_in(&self, build: &dyn Build, task: &Task) -> Result<CaseRun<'a>> {
        let _ = self.set_up(&task.backend);
        self.launch(build, task, Ok(()))
    }

    /// Moves a case that [`Runner::start`] began to fresh workers.
    pub(super) fn renew(&self, task: &Task, run: &mut CaseRun<'a>) -> Result<()> {
        log::debug!("{}: starting fresh workers", task.case.id);
        let renewed = run.renew(task, &*self.own_build, self.world);
        run.absorb(renewed).map(drop)
    }

    fn launch(&self, build: &dyn Build, task: &Task, checked: Result<()>) -> Result<CaseRun<'a>> {
        log::info!("starting {}", task.case.id);
        let mut record = Record::new(task.case.clone(), task.storage.describe(self.info.clone()));
        record.run.allocator.retain(|_, _| !task.as_program);
        record.section.clone_from(&task.section);
        record.format = task.backend.as_python().map(PythonBackend::format);
        let mut run = CaseRun::new(task, record);
        let scratch = checked.and_then(|()| self.scratch(&task.storage));
        let started = scratch.and_then(|scratch| run.launch(task, build, scratch, self.world));
        run.absorb(started)?;
        Ok(run)
    }
}
