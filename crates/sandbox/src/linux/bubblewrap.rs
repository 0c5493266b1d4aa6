//! The sandbox of Linux. It starts a program in bubblewrap, with nothing of the host but its installed programs.

use std::{
    io,
    path::{Path, PathBuf},
    process::Command,
};

use guichet_os::process::supervised::SupervisedChild;

use super::{
    arguments::{Arguments, find_bubblewrap},
    seccomp, switch_user,
};
use crate::plan::{DeferredFile, Limits, PROGRAM_FOLDERS, Plan, WORKSPACE_FOLDER, WorkspaceMount};

const ACCOUNT_FILES: [(&str, &str); 3] = [
    ("/etc/passwd", "agent:x:1000:1000::/tmp:/bin/bash\n"),
    ("/etc/group", "agent:x:1000:\n"),
    ("/etc/hosts", "127.0.0.1 localhost sandbox\n"),
];
const VARIABLES: [(&str, &str); 4] =
    [("PATH", "/usr/local/bin:/usr/bin:/bin"), ("HOME", "/tmp"), ("LANG", "C.UTF-8"), ("USER", "agent")];

pub struct Bubblewrap {
    pub(crate) hidden_folders: Vec<PathBuf>,
}

impl Bubblewrap {
    pub(crate) fn start(
        &self,
        workspace: WorkspaceMount<'_>,
        limits: Limits,
        plan: Plan<'_>,
    ) -> io::Result<SupervisedChild> {
        let bwrap = find_bubblewrap()?;
        let extra_folders = Vec::from_iter(plan.folders.iter().map(PathBuf::as_path));
        let folders = [&[workspace.root], &extra_folders[..]].concat();
        // bubblewrap finds the host's folders here, in the same order.
        let sources: Vec<_> = match workspace.user {
            Some(_) => (0..folders.len()).map(switch_user::mount_point).collect(),
            None => folders.iter().map(PathBuf::from).collect(),
        };

        let mut arguments = Arguments { words: Vec::new(), handles: plan.handles };
        arguments.isolate(limits);
        arguments.mount_system();
        for (source, folder) in sources[1..].iter().zip(&extra_folders) {
            arguments.add(["--ro-bind"]).add([source, *folder]);
        }
        for hidden in self.hidden_in(&[&PROGRAM_FOLDERS.map(Path::new), &extra_folders[..]].concat()) {
            arguments.add(["--tmpfs"]).add([hidden]).add(["--remount-ro"]).add([hidden]);
        }
        arguments.mount_workspace(&sources[0]);
        for (path, text) in ACCOUNT_FILES.into_iter().chain(plan.files) {
            arguments.add_bytes("--file", text.as_bytes())?.add([path]);
        }
        if let Some(DeferredFile { name, path_inside, written }) = plan.deferred_file {
            arguments.add_handle("--block-fd", written.into());
            arguments.add(["--ro-bind"]).add([sources[0].join(name), path_inside.into()]);
        }
        arguments.add_bytes("--seccomp", seccomp::program()?)?;
        arguments.add(["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", WORKSPACE_FOLDER, "--"]);
        arguments.run_under_prlimit(limits, plan.limits_its_own_memory);
        arguments.add(plan.command);

        let mut command = match workspace.user {
            Some(user) => switch_user::command(user, &folders, &bwrap),
            None => Command::new(&bwrap),
        };
        command.args(arguments.words).current_dir("/");
        command.env_clear().envs(plan.variables).envs(VARIABLES);
        SupervisedChild::spawn(command, arguments.handles, limits.output_bytes)
    }

    /// Gives the outermost of the hidden folders that lie in one of `visible`.
    fn hidden_in(&self, visible: &[&Path]) -> Vec<&PathBuf> {
        let is_exposed = |hidden: &&PathBuf| visible.iter().any(|folder| hidden.starts_with(folder));
        let exposed = Vec::from_iter(self.hidden_folders.iter().filter(is_exposed));
        let is_outermost =
            |hidden: &&PathBuf| !exposed.iter().any(|other| hidden != other && hidden.starts_with(other));
        exposed.iter().copied().filter(is_outermost).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_hidden_folders_that_could_be_seen_are_covered() {
        let hidden_folders = ["/usr/home/project", "/usr/home", "/usr/homework", "/root"].map(PathBuf::from).into();
        let sandbox = Bubblewrap { hidden_folders };
        assert_eq!(sandbox.hidden_in(&[Path::new("/usr")]), [Path::new("/usr/home"), Path::new("/usr/homework")]);
    }
}
