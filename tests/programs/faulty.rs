//! The command line with backends that go wrong on purpose, for tests/cli and scripts/calibrate-gate,
//! and one that does nothing, for scripts/check-overhead.
//! With `FAULTY_SUITE` set to a suite's text, it is a Criterion bench of them.
//! `FAULTY_READS` names a file in which they log each process's reads, row by row.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use arraybench::{ArrayBackend, Batch, BatchMut, Harness, Reader, Result, Spec, Writer};

/// A file per field, with the fault that its name says. `FAULT` gives `sound` one too.
#[derive(Clone, Copy)]
struct Faulty(&'static str);

impl Faulty {
    fn has(self, fault: &str) -> bool {
        self.0 == fault || (self.0 == "sound" && std::env::var("FAULT").is_ok_and(|named| named == fault))
    }
}

/// The files, and the time spent on them.
struct Files(Faulty, Vec<File>, Pace);

struct Pace {
    began: Instant,
    /// The share of the working time that is to be wasted on top of it, and how much has been.
    waste: f64,
    wasted: Duration,
}

impl Pace {
    fn of(backend: Faulty) -> Self {
        Self { began: Instant::now(), waste: if backend.has("slow") { 0.05 } else { 0.0 }, wasted: Duration::ZERO }
    }

    fn dawdle(&mut self) {
        let worked = self.began.elapsed().saturating_sub(self.wasted);
        self.wasted = worked.mul_f64(self.waste);
        while self.began.elapsed() < worked + self.wasted {
            std::hint::spin_loop();
        }
    }
}

impl ArrayBackend for Faulty {
    fn name(&self) -> &str {
        self.0
    }

    fn version(&self) -> Result<String> {
        Ok("1".to_owned())
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        let pace = Pace::of(*self);
        let folder = spec.path()?;
        std::fs::create_dir(folder)?;
        let files = spec.fields().iter().map(|field| File::create(folder.join(field.name())));
        Ok(Box::new(Files(*self, files.collect::<Result<_, _>>()?, pace)))
    }

    fn open(&self, spec: &Spec) -> Result<Box<dyn Reader>> {
        let (pace, folder) = (Pace::of(*self), spec.path()?);
        let files = spec.fields().iter().map(|field| File::open(folder.join(field.name())));
        Ok(Box::new(Files(*self, files.collect::<Result<_, _>>()?, pace)))
    }
}

impl Writer for Files {
    fn append(&mut self, batch: &Batch) -> Result<()> {
        if self.0.has("crash") {
            eprintln!("free(): invalid pointer");
            std::process::abort();
        }
        assert!(!self.0.has("panic"), "a bug in the backend");
        if self.0.has("hang") {
            std::thread::sleep(Duration::from_hours(1));
        }
        if self.0.has("chatty") {
            println!("{}", "C libraries print. ".repeat(10_000));
        }
        for (file, column) in self.1.iter_mut().zip(batch.columns()) {
            let piece = if self.0.has("piecemeal") { 100 } else { usize::MAX };
            column.bytes().chunks(piece).try_for_each(|piece| file.write_all(piece))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        // Syncing here leaves the harness next to nothing to add, so a share of this is that share of the trial.
        self.1.iter().try_for_each(File::sync_all)?;
        self.2.dawdle();
        Ok(())
    }
}

impl Files {
    fn log(rows: impl Iterator<Item = u64>) -> Result<()> {
        if let Some(log) = std::env::var_os("FAULTY_READS") {
            let lines: Vec<_> = rows.map(|row| format!("{} {row}\n", std::process::id())).collect();
            File::options().create(true).append(true).open(log)?.write_all(lines.concat().as_bytes())?;
        }
        Ok(())
    }
}

impl Reader for Files {
    fn read(&mut self, rows: Range<u64>, out: &mut BatchMut) -> Result<()> {
        Self::log(rows.clone())?;
        for (file, column) in self.1.iter().zip(out.columns_mut()).filter(|_| !self.0.has("idle")) {
            let offset = rows.start * column.field().row_size().unwrap_or(0) as u64;
            file.read_exact_at(column.bytes_mut(), offset)?;
            if self.0.has("liar") && rows.contains(&17) {
                let size = column.field().row_size().unwrap_or(0);
                column.bytes_mut()[(17 - rows.start) as usize * size] ^= 1;
            }
        }
        Ok(())
    }

    fn gather(&mut self, rows: &[u64], out: &mut BatchMut) -> Result<()> {
        Self::log(rows.iter().copied())?;
        for (file, column) in self.1.iter().zip(out.columns_mut()).filter(|_| !self.0.has("idle")) {
            let (size, lies) = (column.field().row_size().unwrap_or(0), self.0.has("liar"));
            for (&row, place) in rows.iter().zip(column.bytes_mut().chunks_mut(size)) {
                file.read_exact_at(place, row * size as u64)?;
                place[0] ^= u8::from(lies && row == 17);
            }
        }
        self.2.dawdle();
        Ok(())
    }
}

/// Stores no data and reads zeros, so on data that is all zeros it passes with no work of its own.
struct Null;

impl ArrayBackend for Null {
    fn name(&self) -> &'static str {
        "null"
    }

    fn version(&self) -> Result<String> {
        Ok("1".to_owned())
    }

    fn create(&self, spec: &Spec) -> Result<Box<dyn Writer>> {
        // A store needs a page, to be proven warm.
        std::fs::write(spec.path()?, [0])?;
        Ok(Box::new(Self))
    }

    fn open(&self, _: &Spec) -> Result<Box<dyn Reader>> {
        Ok(Box::new(Self))
    }
}

impl Writer for Null {
    fn append(&mut self, _: &Batch) -> Result<()> {
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

impl Reader for Null {
    fn read(&mut self, _: Range<u64>, out: &mut BatchMut) -> Result<()> {
        self.gather(&[], out)
    }

    fn gather(&mut self, _: &[u64], out: &mut BatchMut) -> Result<()> {
        out.columns_mut().iter_mut().for_each(|column| column.bytes_mut().fill(0));
        Ok(())
    }
}

fn main() -> ExitCode {
    let names = ["sound", "crash", "panic", "hang", "chatty", "idle", "liar"];
    let harness = names.into_iter().map(Faulty).fold(Harness::new().backend(Null), Harness::backend);
    match std::env::var("FAULTY_SUITE") {
        Ok(suite) => harness.bench(&suite),
        Err(_) => harness.main(),
    }
}
