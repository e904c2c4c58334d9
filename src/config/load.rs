//! Applies the file, then the environment, then the flags, and checks the result as a whole.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use super::directive::{Directive, Error, Origin, read_arguments, read_flags, read_lines};
use super::foreign::{self, Treatment};
use super::settings::{Declaration, Settings};
use super::syntax::TlsAuthClients;
use crate::glob;

const VARIABLE_PREFIX: &str = "MILLRACE_";
/// Holds flags that everything else beats. The image sets its defaults so, since plain variables
/// would silently beat a `dir` or `bind` in the user's file.
const DEFAULTS_VARIABLE: &str = "MILLRACE_DEFAULTS";
const MAX_INCLUDE_DEPTH: usize = 16;

/// The settings, and what the log should say about them once there is a log.
#[derive(Default)]
pub struct Loaded {
    pub settings: Settings,
    /// Redis directives and stray variables that were given and have no effect.
    pub ignored: Vec<String>,
}

/// Reads the settings from `[config-file] --flags` and the environment.
pub fn load(
    arguments: &[String],
    environment: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<Loaded, Error> {
    let (file, flags) = read_arguments(arguments)?;
    let mut variables = read_variables(environment)?;
    let mut loaded = Loaded::default();
    if let Some(defaults) = variables.remove(DEFAULTS_VARIABLE) {
        let origin = Origin::Variable(DEFAULTS_VARIABLE.into());
        let words: Vec<_> = defaults.split_whitespace().map(str::to_owned).collect();
        loaded.apply_all(&read_flags(&words, &origin)?, 0)?;
    }
    if let Some(file) = file {
        loaded.apply_all(&read_lines(file)?, 0)?;
    }
    // An included file goes first, so that the other variables beat it.
    let include = variables.remove_entry("MILLRACE_INCLUDE");
    for (variable, value) in include.into_iter().chain(variables) {
        loaded.apply_variable(variable, value)?;
    }
    loaded.apply_all(&flags, 0)?;
    if let Some(file) = &loaded.settings.requirepass_file {
        loaded.settings.requirepass = Some(read_password(file)?);
    }
    check_together(&loaded.settings).map_err(|reason| Error(reason.into()))?;
    Ok(loaded)
}

impl Loaded {
    fn apply_all(&mut self, directives: &[Directive], depth: usize) -> Result<(), Error> {
        for directive in directives {
            if directive.name == "include" {
                self.include(directive, depth)?;
            } else {
                self.apply(directive)
                    .map_err(|reason| directive.error(reason))?;
            }
        }
        Ok(())
    }

    fn apply(&mut self, directive: &Directive) -> Result<(), String> {
        let name = directive.name.as_str();
        if let Some(setting) = Declaration::find(name) {
            // Of the two ways to give the password, the later one wins.
            if name == "requirepass" {
                self.settings.requirepass_file = None;
            }
            return (setting.assign)(&mut self.settings, directive);
        }
        match foreign::treatment(name) {
            Some(Treatment::Refuse { unless, because })
                if !unless
                    .is_some_and(|off| directive.words.join(" ").eq_ignore_ascii_case(off)) =>
            {
                Err(format!("{because}; remove this setting"))
            }
            Some(_) => {
                self.ignore(name);
                Ok(())
            }
            None => Err(match nearest_name(name) {
                Some(near) => format!("unknown setting; did you mean {near}?"),
                None => "unknown setting; `millrace --help` lists them".into(),
            }),
        }
    }

    fn ignore(&mut self, name: &str) {
        if !self.ignored.iter().any(|known| known == name) {
            self.ignored.push(name.to_owned());
        }
    }

    fn include(&mut self, directive: &Directive, depth: usize) -> Result<(), Error> {
        if depth == MAX_INCLUDE_DEPTH {
            return Err(directive.error("files include each other without end"));
        }
        let pattern = directive.only_word().map_err(|why| directive.error(why))?;
        for file in files_matching(Path::new(pattern)).map_err(|why| directive.error(why))? {
            let directives = read_lines(&file).map_err(|why| directive.error(why))?;
            self.apply_all(&directives, depth + 1)?;
        }
        Ok(())
    }

    fn apply_variable(&mut self, variable: String, value: String) -> Result<(), Error> {
        let name = variable.trim_start_matches(VARIABLE_PREFIX);
        let name = name.to_ascii_lowercase().replace('_', "-");
        // Kubernetes sets MILLRACE_PORT=tcp://..., MILLRACE_SERVICE_HOST and more for a service of
        // this name, so only what is or resembles a setting is taken for one. An empty value is
        // usually an unset ${VARIABLE}, which must not clear the file's password.
        let is_service_link = name == "port" && value.starts_with("tcp://");
        if value.is_empty() || is_service_link || nearest_name(&name).is_none() {
            self.ignore(&variable);
            return Ok(());
        }
        let directive = Directive::new(&name, vec![value], Origin::Variable(variable));
        self.apply_all(&[directive], 0)
    }
}

fn read_variables(
    environment: impl IntoIterator<Item = (OsString, OsString)>,
) -> Result<BTreeMap<String, String>, Error> {
    let mut variables = BTreeMap::new();
    for (name, value) in environment {
        let name = name.to_string_lossy().into_owned();
        if name.starts_with(VARIABLE_PREFIX) {
            let not_text = |_| Error::at(&Origin::Variable(name.clone()), "not UTF-8 text");
            let value = value.into_string().map_err(not_text)?;
            variables.insert(name, value);
        }
    }
    Ok(variables)
}

/// The directive that `name` is, or is a slip of the finger away from.
fn nearest_name(name: &str) -> Option<&'static str> {
    let own = Declaration::all().iter().map(|setting| setting.name);
    (own.chain(foreign::names()).chain(["include"]))
        .map(|known| (strsim::damerau_levenshtein(name, known), known))
        .filter(|&(distance, known)| distance <= (known.len() / 4).min(2))
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, known)| known)
}

/// The files that an `include` names, in order. Only the last part may have wildcards.
fn files_matching(pattern: &Path) -> Result<Vec<PathBuf>, Error> {
    let name = pattern.file_name().unwrap_or_default().as_encoded_bytes();
    if !name.iter().any(|byte| b"*?[".contains(byte)) {
        return Ok(vec![pattern.to_owned()]);
    }
    let folder = pattern.with_file_name(".");
    let unreadable = |cause| Error::unreadable(&folder, cause);
    let mut files = Vec::new();
    for entry in fs::read_dir(&folder).map_err(unreadable)? {
        let found = entry.map_err(unreadable)?.file_name();
        let bytes = found.as_encoded_bytes();
        if !bytes.starts_with(b".") && glob::matches(name, bytes) {
            files.push(pattern.with_file_name(found));
        }
    }
    files.sort();
    Ok(files)
}

fn read_password(file: &Path) -> Result<String, Error> {
    let text = fs::read_to_string(file).map_err(|cause| Error::unreadable(file, cause))?;
    let password = (text.trim_start_matches('\u{feff}')).trim_end_matches(['\r', '\n']);
    if password.is_empty() || password.contains('\n') {
        let file = file.display();
        return Err(Error(format!(
            "requirepass-file: {file} must hold the password, on one line"
        )));
    }
    Ok(password.to_owned())
}

fn check_together(settings: &Settings) -> Result<(), &'static str> {
    let tls = settings.tls_port != 0;
    let tcp = (tls || settings.port != 0) && !settings.bind.is_empty();
    let verifies_clients = settings.tls_auth_clients != TlsAuthClients::No;
    if !tcp && settings.unixsocket.is_none() {
        Err("there is nowhere to listen: set bind and port or tls-port, or unixsocket")
    } else if settings.tls_cert_file.is_some() != settings.tls_key_file.is_some() {
        Err("tls-cert-file and tls-key-file must be set together")
    } else if settings.tls_client_cert_file.is_some() != settings.tls_client_key_file.is_some() {
        Err("tls-client-cert-file and tls-client-key-file must be set together")
    } else if tls && settings.tls_cert_file.is_none() {
        Err("tls-port needs tls-cert-file and tls-key-file")
    } else if tls && verifies_clients && settings.tls_ca_cert_file.is_none() {
        Err("tls-port needs tls-ca-cert-file to verify clients, or else tls-auth-clients no")
    } else {
        Ok(())
    }
}
