//! Builds the container image as an OCI archive, and a variant of it with kustomize and Helm.

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use moorline_tests::{paths, stdout_of, tools};

use crate::dist::{self, VERSION};

/// Where Debian, Fedora and SUSE keep them. `SSL_CERT_FILE` is passed over, as it often names a company's own.
const ROOTS: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
];
/// Before 2.34, glibc loads these to look up a name, so `ldd` does not show them.
const RESOLVERS: [&str; 3] = ["libnss_dns.so.2", "libnss_files.so.2", "libresolv.so.2"];

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    dist: dist::Options,
    /// Build only this one
    #[arg(long)]
    only: Option<Variant>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Variant {
    Plain,
    Tools,
}

pub fn run(options: &Options) -> Result<()> {
    let is_installed = |name: &&str| {
        env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .any(|dir| dir.join(name).is_file())
    };
    let builder = ["buildah", "podman", "docker"].into_iter().find(is_installed);
    let builder = builder.context("an image needs buildah, podman or docker; install one")?;
    let host = ("moorline", options.dist.host.resolve()?);
    for variant in options.only.map_or(vec![Variant::Plain, Variant::Tools], |only| vec![only]) {
        let mut programs = vec![host.clone()];
        let suffix = match variant {
            Variant::Plain => "",
            Variant::Tools => {
                programs.push(("helm", tools::program("helm", "kubernetes-helm")?));
                programs.push(("kustomize", tools::program("kustomize", "kustomize")?));
                "-tools"
            }
        };
        let context = paths::scratch("image")?;
        stage(&programs, &context)?;
        let archive = path::absolute(options.dist.file(&format!("oci{suffix}.tar"))?)?;
        build(builder, &context, &format!("localhost/moorline:{VERSION}{suffix}"), &archive)?;
        dist::publish(&archive)?;
    }
    Ok(())
}

fn stage(programs: &[(&str, PathBuf)], context: &Path) -> Result<()> {
    let root = context.join("rootfs");
    let add = |from: &Path, to: &Path, mode| {
        let to = root.join(to.strip_prefix("/")?);
        fs::create_dir_all(to.parent().unwrap_or(&root))?;
        fs::copy(from, &to).with_context(|| format!("copying {}", from.display()))?;
        // The builder's umask must not decide what the image's user can read.
        for dir in to.ancestors().skip(1).take_while(|dir| dir.starts_with(&root)) {
            fs::set_permissions(dir, Permissions::from_mode(0o755))?;
        }
        anyhow::Ok(fs::set_permissions(to, Permissions::from_mode(mode))?)
    };
    for (name, program) in programs {
        add(program, &Path::new("/usr/bin").join(name), 0o755)?;
        for library in libraries(program)? {
            add(&library, &library, 0o755)?;
        }
    }
    let roots = ROOTS.iter().map(Path::new).find(|file| file.is_file());
    add(
        roots.context("no CA roots were found; install ca-certificates")?,
        ROOTS[0].as_ref(),
        0o644,
    )?;
    add(&paths::workspace().join("LICENSE"), "/usr/share/doc/moorline/LICENSE".as_ref(), 0o644)?;
    let lookup = context.join("nsswitch.conf");
    fs::write(&lookup, "hosts: files dns\n")?;
    add(&lookup, "/etc/nsswitch.conf".as_ref(), 0o644)?;
    Ok(fs::create_dir_all(context.join("volume/data"))?)
}

/// The loader and the shared libraries that `program` needs.
fn libraries(program: &Path) -> Result<Vec<PathBuf>> {
    // It fails for a program that is linked statically, and then lists nothing.
    let listing = Command::new("ldd").arg(program).env_remove("LD_LIBRARY_PATH").output();
    let listing = String::from_utf8(listing.context("running ldd")?.stdout)?;
    ensure!(!listing.contains("not found"), "{} lacks a library:\n{listing}", program.display());
    let mut found: Vec<_> = listing
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
        .map(PathBuf::from)
        .collect();
    if let Some(libc) = found.iter().find(|file| file.ends_with("libc.so.6")) {
        let resolvers = RESOLVERS.map(|name| libc.with_file_name(name));
        found.extend(resolvers.into_iter().filter(|file| file.is_file()));
    }
    Ok(found)
}

fn build(builder: &str, context: &Path, tag: &str, archive: &Path) -> Result<()> {
    let archive = archive.display();
    let file = paths::workspace().join("deploy/Containerfile");
    let recipe = |mut command: Command| {
        stdout_of(command.args(["--tag", tag, "--file"]).arg(&file).arg(context))
    };
    if builder == "docker" {
        let mut docker = Command::new(builder);
        docker.args(["buildx", "build", "--output", &format!("type=oci,dest={archive}")]);
        return recipe(docker).map(drop);
    }
    // A store of its own leaves nothing behind, and these drivers also work inside a container.
    let store = paths::scratch("store")?;
    let tool = |args: &[&str]| {
        let mut command = Command::new(builder);
        command.arg("--root").arg(store.join("root")).arg("--runroot").arg(store.join("run"));
        command.args(["--storage-driver", "vfs"]).args(args);
        command
    };
    recipe(tool(&["build", "--isolation", "chroot", "--format", "oci", "--layers=false"]))?;
    stdout_of(&mut tool(&["push", tag, &format!("oci-archive:{archive}:{tag}")]))?;
    stdout_of(&mut tool(&["rmi", tag])).map(drop)
}
