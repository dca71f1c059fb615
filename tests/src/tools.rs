//! Finds or installs the programs that the lab runs.
//!
//! The Kubernetes programs come as a set from the first place that has all three, so that a stray kubectl of another
//! version is not mixed in: `KUBEBUILDER_ASSETS`, PATH, conda-forge if there is micromamba, else their makers' releases.

mod releases;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub use self::releases::Releases;
use crate::{paths, stdout_of};

/// The release that is installed when none is found.
pub const KUBERNETES: &str = "1.34.3";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Programs {
    pub etcd: PathBuf,
    pub apiserver: PathBuf,
    pub kubectl: PathBuf,
}

impl Programs {
    fn find(dirs: &[PathBuf]) -> Option<Self> {
        let apiserver = find("kube-apiserver", dirs)?;
        let dirs = [&[apiserver.parent()?.to_owned()], dirs].concat();
        Some(Self { etcd: find("etcd", &dirs)?, kubectl: find("kubectl", &dirs)?, apiserver })
    }

    fn all_in(dir: PathBuf) -> Result<Self> {
        let missing = format!("{} lacks etcd, kube-apiserver or kubectl", dir.display());
        Self::find(&[dir]).context(missing)
    }
}

/// The Kubernetes programs, at whatever version this machine has.
pub fn kubernetes() -> Result<Programs> {
    Sources::from_env()?.kubernetes()
}

/// The Kubernetes programs at exactly this version, such as `1.31.4`.
pub fn kubernetes_at(version: &str) -> Result<Programs> {
    Sources::from_env()?.install_kubernetes(version)
}

/// From beside kube-apiserver, or else from an installed release: envtest's folders lack it.
pub fn controller_manager() -> Result<PathBuf> {
    let beside = |programs: Programs| {
        Some(programs.apiserver.with_file_name("kube-controller-manager"))
            .filter(|path| path.is_file())
    };
    match beside(kubernetes()?) {
        Some(found) => Ok(found),
        None => beside(kubernetes_at(KUBERNETES)?)
            .context("put kube-controller-manager beside kube-apiserver"),
    }
}

/// Any other program: from PATH, or else from the conda-forge `package`, such as `k9s` or `go=1.25`.
pub fn program(name: &str, package: &str) -> Result<PathBuf> {
    let sources = Sources::from_env()?;
    if let Some(found) = find(name, &sources.path) {
        return Ok(found);
    }
    let dir = sources
        .conda(&[package])
        .with_context(|| format!("{name} is not on PATH, and installing it failed"))?;
    find(name, &[dir]).with_context(|| format!("the package {package} has no program {name}"))
}

/// ChromeDriver, which finds Chromium by itself. On Debian, root gets both installed.
pub fn chromedriver() -> Result<PathBuf> {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
    let path = Sources::from_env()?.path;
    if find("chromedriver", &path).is_none()
        && nix::unistd::geteuid().is_root()
        && find("apt-get", &path).is_some()
    {
        let apt = |args: &[&str]| {
            stdout_of(Command::new("apt-get").env("DEBIAN_FRONTEND", "noninteractive").args(args))
        };
        apt(&["update", "-qq"])?;
        apt(&[
            "install",
            "-qq",
            "--no-install-recommends",
            "chromium",
            "chromium-driver",
            "fonts-dejavu-core",
        ])?;
    }
    find("chromedriver", &path).context(
        "chromedriver is not on PATH; install it and Chromium, such as Debian's chromium-driver",
    )
}

/// The console's folder, with the npm packages that its tests use.
pub fn console_packages() -> Result<PathBuf> {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _turn = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
    let dir = paths::workspace().join("host/console");
    let changed = |file| dir.join(file).metadata().and_then(|it| it.modified()).ok();
    if changed("node_modules/.package-lock.json") < changed("package-lock.json") {
        stdout_of(Command::new("npm").args(["ci", "--no-audit", "--no-fund"]).current_dir(&dir))
            .context("the console's tests need Node.js and npm")?;
    }
    Ok(dir)
}

/// A Go that can build plugins. The one on PATH may be too old.
pub fn go() -> Result<PathBuf> {
    Ok(environment(&["go-nocgo=1.26"])?.join("go"))
}

/// Gives a command that Go, with a build cache that lasts.
pub fn with_go(command: &mut Command) -> Result<&mut Command> {
    let cache = paths::target_dir()?.join("lab/go-cache");
    Ok(command.env("PATH", path_with(&[go()?])?).env("GOCACHE", cache))
}

/// A `PATH` on which these programs come first.
pub fn path_with(programs: &[PathBuf]) -> Result<OsString> {
    let own = env::var_os("PATH").unwrap_or_default();
    let folders = programs.iter().filter_map(|program| program.parent()).map(PathBuf::from);
    Ok(env::join_paths(folders.chain(env::split_paths(&own)))?)
}

/// A `PATH` with kubectl and Helm, for a host that renders.
pub fn rendering_path() -> Result<OsString> {
    path_with(&[kubernetes()?.kubectl, program("helm", "kubernetes-helm")?])
}

/// The folder of PostgreSQL's programs: the first usable one from PATH or Debian's layout, else conda-forge's.
pub(crate) fn postgres(is_usable: impl Fn(&Path) -> bool) -> Result<PathBuf> {
    let mut sources = Sources::from_env()?;
    let on_path = find("postgres", &sources.path)
        .and_then(|found| Some(found.canonicalize().ok()?.parent()?.to_owned()));
    let debian = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path().join("bin"));
    if let Some(found) = on_path.into_iter().chain(debian).find(|dir| is_usable(dir)) {
        return Ok(found);
    }
    if nix::unistd::geteuid().is_root() {
        // It will run as another user, who cannot reach root's home.
        sources.cache = "/var/cache/moorline-lab".into();
    }
    sources
        .conda(&["postgresql"])
        .context("PostgreSQL 15 or later is not installed, and installing it failed")
}

/// A program that conda-forge lacks: from PATH, or else from the Debian package of its name. The package is only
/// unpacked, which needs no root and starts no service.
pub(crate) fn debian_program(name: &str) -> Result<PathBuf> {
    let sources = Sources::from_env()?;
    if let Some(found) = find(name, &sources.path) {
        return Ok(found);
    }
    let dir = sources.cache.join("debian").join(name);
    let unpack = || {
        fs::create_dir_all(&dir)?;
        // With an index of its own, since a new machine may have none.
        let script = r#"set -e; mkdir -p index/partial
            apt="apt-get -qq -o Dir::State::lists=$PWD/index -o Dir::Cache=$PWD/index"
            $apt update; $apt download "$1"; dpkg-deb --extract ./*.deb .; rm -r index ./*.deb"#;
        stdout_of(Command::new("sh").args(["-c", script, "sh", name]).current_dir(&dir)).map(drop)
    };
    install_once(&dir, unpack)
        .with_context(|| format!("{name} is not on PATH, and fetching it failed; install it"))?;
    Ok(dir.join("usr/bin").join(name))
}

/// The folder of programs of a conda-forge environment that has these packages.
pub fn environment(packages: &[&str]) -> Result<PathBuf> {
    Sources::from_env()?.conda(packages)
}

/// The places that programs may come from.
pub struct Sources {
    pub assets: Option<PathBuf>,
    pub path: Vec<PathBuf>,
    pub cache: PathBuf,
    pub releases: Releases,
}

impl Sources {
    fn from_env() -> Result<Self> {
        Ok(Self {
            assets: env::var_os("KUBEBUILDER_ASSETS")
                .filter(|dir| !dir.is_empty())
                .map(PathBuf::from),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect(),
            cache: paths::cache_dir()?,
            releases: Releases::default(),
        })
    }

    pub fn kubernetes(&self) -> Result<Programs> {
        if let Some(assets) = &self.assets {
            return Programs::all_in(assets.clone())
                .context("KUBEBUILDER_ASSETS is wrong; correct or unset it");
        }
        Programs::find(&self.path).map_or_else(|| self.install_kubernetes(KUBERNETES), Ok)
    }

    fn install_kubernetes(&self, version: &str) -> Result<Programs> {
        let downloaded = self.cache.join("releases").join(version);
        if is_installed(&downloaded) {
            return Programs::all_in(downloaded);
        }
        let dir = if find("micromamba", &self.path).is_some() {
            let [server, client] =
                ["server", "client"].map(|part| format!("kubernetes-{part}={version}"));
            self.conda(&[&server, &client, "etcd"])
        } else {
            install_once(&downloaded, || self.releases.download(version, &downloaded))
                .map(|()| downloaded)
        };
        let dir = dir.with_context(|| {
            format!(
                "cannot install Kubernetes {version}; put etcd, kube-apiserver and kubectl on PATH or in \
                 KUBEBUILDER_ASSETS"
            )
        })?;
        Programs::all_in(dir)
    }

    /// Installs `packages` into an environment of their own, and returns its folder of programs.
    fn conda(&self, packages: &[&str]) -> Result<PathBuf> {
        let name = packages
            .join("_")
            .replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '.', "-");
        let prefix = self.cache.join("conda").join(name);
        install_once(&prefix, || {
            let mut create =
                Command::new(find("micromamba", &self.path).context("micromamba is not on PATH")?);
            eprintln!(
                "Installing {} from conda-forge into {}",
                packages.join(", "),
                prefix.display()
            );
            create.args([
                "create",
                "--yes",
                "--quiet",
                "--override-channels",
                "--channel",
                "conda-forge",
                "--prefix",
            ]);
            stdout_of(create.arg(&prefix).args(packages)).map(drop)
        })?;
        Ok(prefix.join("bin"))
    }
}

fn find(name: &str, dirs: &[PathBuf]) -> Option<PathBuf> {
    dirs.iter().map(|dir| dir.join(name)).find(|path| path.is_file())
}

fn is_installed(dir: &Path) -> bool {
    dir.join(".installed").exists()
}

/// Lets one program at a time fill `dir`. An install that was interrupted is done again from nothing.
fn install_once(dir: &Path, install: impl FnOnce() -> Result<()>) -> Result<()> {
    if is_installed(dir) {
        return Ok(());
    }
    let _lock = paths::lock(dir.parent().context("the cache has no parent folder")?)?;
    if !is_installed(dir) {
        let _ = fs::remove_dir_all(dir);
        install()?;
        ensure!(dir.is_dir(), "nothing was installed in {}", dir.display());
        fs::write(dir.join(".installed"), "")?;
    }
    Ok(())
}
