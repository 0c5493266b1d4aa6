//! Reads a command of `npx` or `uvx`, which would fetch a package each time that it runs.

use std::path::Path;

use anyhow::{Context, bail, ensure};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ecosystem {
    Npm,
    Python,
}

#[derive(Debug, PartialEq)]
pub struct PackageCommand {
    pub(super) ecosystem: Ecosystem,
    /// These are to be installed, each with any constraint on its version. The server's own comes first.
    pub(super) requirements: Vec<String>,
    /// Without this, the package's own program is meant.
    pub(super) program: Option<String>,
    /// Says which Python is wanted.
    pub(super) python: Option<String>,
    pub arguments: Vec<String>,
}

const IGNORED_FLAGS: [&str; 10] = [
    "-y",
    "--yes",
    "-q",
    "--quiet",
    "--silent",
    "--prefer-online",
    "--prefer-offline",
    "--refresh",
    "--no-cache",
    "--isolated",
];

impl PackageCommand {
    /// Gives `None` for any other command.
    pub fn parse(command: &[String]) -> anyhow::Result<Option<Self>> {
        let words = Vec::from_iter(command.iter().map(String::as_str));
        let name = words.first().and_then(|program| Path::new(program).file_stem()?.to_str());
        let (ecosystem, rest) = match (name, words.get(1..).unwrap_or_default()) {
            (Some("npx"), rest) => (Ecosystem::Npm, rest),
            (Some("uvx"), rest) | (Some("uv"), ["tool", "run", rest @ ..]) => (Ecosystem::Python, rest),
            // Clients' files on Windows start npx in this way.
            (Some("cmd"), ["/c" | "/C", ..]) => return Self::parse(&command[2..]),
            _ => return Ok(None),
        };
        let mut parsed =
            Self { ecosystem, requirements: Vec::new(), program: None, python: None, arguments: Vec::new() };
        let mut extras = Vec::new();
        let mut rest = rest.iter().copied();
        let first_word = loop {
            let word = rest.next().with_context(|| format!("{} names no package.", words[0]))?;
            let (flag, attached) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
            let mut value = || {
                attached.or_else(|| rest.next()).map(str::to_owned).with_context(|| format!("{flag} needs a value."))
            };
            match (ecosystem, flag) {
                (Ecosystem::Npm, "-p" | "--package") | (Ecosystem::Python, "--from") => {
                    parsed.requirements.push(value()?)
                }
                (Ecosystem::Python, "-w" | "--with") => extras.push(value()?),
                (Ecosystem::Python, "-p" | "--python") => parsed.python = Some(value()?),
                _ if word == "--" || IGNORED_FLAGS.contains(&flag) => {}
                _ if word.starts_with('-') => {
                    bail!("The option {flag} of {} is not supported. Leave it out.", words[0])
                }
                _ => break word.to_owned(),
            }
        };
        if parsed.requirements.is_empty() {
            parsed.requirements.push(first_word);
        } else {
            parsed.program = Some(first_word);
        }
        parsed.requirements.extend(extras);
        parsed.arguments = rest.map(str::to_owned).collect();
        for requirement in &mut parsed.requirements {
            *requirement = in_registry(ecosystem, requirement)?;
        }
        Ok(Some(parsed))
    }

    pub fn package_name(&self) -> &str {
        name_in(self.ecosystem, &self.requirements[0])
    }

    /// Asks for `version` in place of what the command asks for.
    pub(super) fn require_version(&mut self, version: &str) -> anyhow::Result<()> {
        let name = self.package_name();
        let extras = self.requirements[0].find(']').map_or("", |end| &self.requirements[0][name.len()..=end]);
        self.requirements[0] = in_registry(self.ecosystem, &format!("{name}{extras}@{version}"))?;
        Ok(())
    }
}

fn name_in(ecosystem: Ecosystem, requirement: &str) -> &str {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let start = match requirement.find('/') {
        Some(slash) if ecosystem == Ecosystem::Npm && requirement.starts_with('@') => slash + 1,
        _ => 0,
    };
    let length = requirement[start..].find(|c| !is_in_name(c)).map_or(requirement.len(), |length| start + length);
    &requirement[..length]
}

/// Returns the requirement as the installer spells it. It fails for an address or a path, which no registry has.
fn in_registry(ecosystem: Ecosystem, requirement: &str) -> anyhow::Result<String> {
    let name = name_in(ecosystem, requirement);
    let constraint = &requirement[name.len()..];
    let begins_well = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
    ensure!(
        name.trim_start_matches('@').split('/').all(begins_well) && !constraint.contains([':', '/', '\\']),
        "{requirement} is no package of a registry's. Install it yourself, and give the program that it installs."
    );
    Ok(match requirement.split_once('@') {
        Some((name, "latest")) if ecosystem == Ecosystem::Python => name.to_owned(),
        Some((name, version)) if ecosystem == Ecosystem::Python => format!("{name}=={version}"),
        _ => requirement.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn parse(line: &str) -> Result<Option<PackageCommand>, String> {
        PackageCommand::parse(&Vec::from_iter(line.split(' ').map(str::to_owned))).map_err(|error| error.to_string())
    }

    fn summary(line: &str) -> String {
        let command = parse(line).unwrap().unwrap();
        let program = command.program.as_deref().unwrap_or("its own");
        format!(
            "{}: {}; {program}; {}",
            command.package_name(),
            command.requirements.join(" "),
            command.arguments.join(" ")
        )
    }

    #[test]
    fn the_package_is_told_from_the_options_before_it_and_the_arguments_after_it() {
        let cases = [
            ("npx -y @scope/files@^1.2 -y /data", "@scope/files: @scope/files@^1.2; its own; -y /data"),
            ("/opt/bin/npx --package=a -p b -- serve x", "a: a b; serve; x"),
            ("uvx time@latest --zone=UTC", "time: time; its own; --zone=UTC"),
            ("uv tool run --with b --from a[cli]@1.0 -p 3.12 serve", "a: a[cli]==1.0 b; serve; "),
            ("cmd /c npx -y a x", "a: a; its own; x"),
            ("uvx a==1.0", "a: a==1.0; its own; "),
        ];
        for (line, expected) in cases {
            assert_eq!(summary(line), expected);
        }
        assert_eq!([parse("node npx"), parse("uv run a")], [Ok(None), Ok(None)]);
    }

    #[test]
    fn only_a_registrys_package_is_taken() {
        for line in [
            "npx github:a/b",
            "npx a/b",
            "npx ./a",
            "npx a@npm:b",
            "uvx --from git+https://a.example/b b",
            "npx -p -g a",
        ] {
            assert!(parse(line).unwrap_err().contains("no package of a registry's"), "{line}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9315), failure_persistence: None, ..Default::default() })]

        #[test]
        fn no_requirement_is_an_option_or_leaves_its_folder(tool in "npx -p|uvx --from", requirement in "[-a.@/=é]{0,8}") {
            if let Ok(Some(command)) = parse(&format!("{tool} {requirement} serve")) {
                prop_assert!(!command.requirements[0].starts_with('-'));
                prop_assert!(command.package_name().split('/').all(|part| !part.is_empty() && !part.starts_with('.')));
            }
        }
    }
}
