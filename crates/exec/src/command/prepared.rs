//! Sandboxes that are set up before they are told what to run. That is most of the time that a short command takes.

use std::{
    io::{self, PipeWriter, Write},
    sync::Arc,
    time::Duration,
};

use guichet_os::{
    fs::{access::make_readable_by_all, stamp::FileId},
    process::supervised::SupervisedChild,
};
use guichet_sandbox::{DeferredFile, Limits, Plan, Sandbox};
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio::time::sleep;

use crate::supervision::Lent;

const MAX_SPARES: usize = 32;
const SPARE_TTL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Language {
    Bash,
    Python,
}

/// It serves one run.
pub(crate) struct Ready {
    process: SupervisedChild,
    program: NamedTempFile,
    signal: PipeWriter,
    /// The id is that of the workspace's folder.
    purpose: (FileId, Limits, Language),
}

/// The next one for each conversation that has lately run something.
#[derive(Default)]
pub(crate) struct Spares(Arc<Mutex<Vec<Ready>>>);

impl Ready {
    pub(crate) fn start(
        sandbox: &Sandbox,
        lent @ Lent { loan, limits, .. }: &Lent,
        language: Language,
    ) -> io::Result<Self> {
        let (interpreter, file) = match language {
            Language::Bash => ("bash", "/run/command"),
            Language::Python => ("python3", "/run/main.py"),
        };
        let program = NamedTempFile::with_prefix_in(".program", &loan.root)?;
        let (written, signal) = io::pipe()?;
        make_readable_by_all(program.as_file())?;
        let plan = Plan {
            command: vec![interpreter.into(), file.into()],
            variables: vec![("PYTHONUNBUFFERED", "1".to_owned()), ("PYTHONDONTWRITEBYTECODE", "1".to_owned())],
            deferred_file: program.path().file_name().map(|name| DeferredFile { name, path_inside: file, written }),
            ..Plan::default()
        };
        let process = sandbox.start(lent.mount(), *limits, plan)?;
        Ok(Self { process, program, signal, purpose: (loan.root_id, *limits, language) })
    }

    /// The file must outlast the start.
    pub(crate) fn run(self, text: &str) -> io::Result<(SupervisedChild, NamedTempFile)> {
        let Self { process, mut program, signal, .. } = self;
        program.write_all(text.as_bytes())?;
        drop(signal);
        Ok((process, program))
    }
}

impl Spares {
    pub(crate) fn take(&self, lent: &Lent, language: Language) -> Option<Ready> {
        let mut spares = self.0.lock();
        let place = spares.iter().position(|spare| spare.purpose == (lent.loan.root_id, lent.limits, language))?;
        Some(spares.remove(place)).filter(|spare| spare.process.id.is_alive())
    }

    pub(crate) fn keep(&self, spare: Ready) {
        let mut spares = self.0.lock();
        let shared = Arc::downgrade(&self.0);
        let path = spare.program.path().to_owned();
        spares.retain(|other| other.purpose != spare.purpose);
        if spares.len() == MAX_SPARES {
            spares.remove(0);
        }
        spares.push(spare);
        tokio::spawn(async move {
            sleep(SPARE_TTL).await;
            shared.upgrade().iter().for_each(|spares| spares.lock().retain(|spare| spare.program.path() != path));
        });
    }

    pub(crate) fn close(&self) {
        self.0.lock().clear();
    }
}
