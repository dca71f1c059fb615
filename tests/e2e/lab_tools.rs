//! The lab finds or installs its programs, and trusts no download that fails its checksum.

use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use moorline_tests::tools::{KUBERNETES, Releases, Sources};
use moorline_tests::{paths, stdout_of};
use sha2::{Digest, Sha256};

type Files = Arc<Mutex<HashMap<String, Vec<u8>>>>;

const ALL: [&str; 3] = ["etcd", "kube-apiserver", "kubectl"];
const ETCD_ARCHIVE: &str = "/etcd/v3.0.0/etcd-v3.0.0-linux-amd64.tar.gz";

fn script(name: &str) -> Vec<u8> {
    format!("#!/bin/sh\necho {name}\n").into_bytes()
}

fn kubernetes_file(name: &str) -> String {
    format!("/kubernetes/v{KUBERNETES}/bin/linux/amd64/{name}")
}

/// Files laid out as the makers publish them.
fn published() -> Result<Files> {
    let mut files = HashMap::new();
    for name in ["kube-apiserver", "kube-controller-manager", "kubectl"] {
        files.insert(
            kubernetes_file(name) + ".sha256",
            hex::encode(Sha256::digest(script(name))).into_bytes(),
        );
        files.insert(kubernetes_file(name), script(name));
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for name in ["etcdctl", "etcd"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(script(name).len() as u64);
        archive.append_data(
            &mut header,
            format!("etcd-v3.0.0-linux-amd64/{name}"),
            script(name).as_slice(),
        )?;
    }
    let archive = archive.into_inner()?.finish()?;
    let other = "0".repeat(64);
    let sum = hex::encode(Sha256::digest(&archive));
    let sums =
        format!("{other}  etcd-v3.0.0-linux-arm64.tar.gz\n{sum}  etcd-v3.0.0-linux-amd64.tar.gz\n");
    files.insert("/etcd/v3.0.0/SHA256SUMS".to_owned(), sums.into_bytes());
    files.insert(ETCD_ARCHIVE.to_owned(), archive);
    Ok(Arc::new(Mutex::new(files)))
}

/// A machine with nothing installed, whose releases come from a local server of `files`.
fn bare_machine(files: &Files) -> Result<Sources> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}", listener.local_addr()?);
    let files = files.clone();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&client)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let file = head
                .first()
                .and_then(|line| files.lock().unwrap().get(line.split(' ').nth(1)?).cloned());
            let (status, body) =
                file.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            let head = format!(
                "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            let _ = client.write_all(&[head.as_bytes(), &body].concat());
        }
    });
    let releases = Releases {
        kubernetes_url: format!("{url}/kubernetes"),
        etcd_url: format!("{url}/etcd"),
        etcd_version: "3.0.0".to_owned(),
        architecture: "amd64".to_owned(),
    };
    Ok(Sources { assets: None, path: Vec::new(), cache: paths::scratch("cache")?, releases })
}

fn folder_with(names: &[&str]) -> Result<PathBuf> {
    let dir = paths::scratch("programs")?;
    names.iter().try_for_each(|name| fs::write(dir.join(name), script(name)))?;
    Ok(dir)
}

fn output_of(script: &Path) -> Result<String> {
    assert_eq!(
        fs::metadata(script)?.permissions().mode() & 0o100,
        0o100,
        "{} is executable",
        script.display()
    );
    stdout_of(Command::new("sh").arg(script))
}

#[test]
fn releases_are_downloaded_once_when_nothing_else_has_the_programs() -> Result<()> {
    let files = published()?;
    let mut sources = bare_machine(&files)?;
    sources.path = vec![folder_with(&["kubectl"])?];
    let programs = sources.kubernetes()?;
    assert_eq!(output_of(&programs.etcd)?, "etcd\n");
    assert_eq!(output_of(&programs.apiserver)?, "kube-apiserver\n");
    assert_eq!(output_of(&programs.kubectl)?, "kubectl\n");
    assert!(programs.kubectl.starts_with(&sources.cache), "a stray kubectl is not mixed in");

    files.lock().unwrap().clear();
    assert_eq!(sources.kubernetes()?, programs);
    Ok(())
}

#[test]
fn a_download_that_fails_its_checksum_is_refused_and_tried_anew_later() -> Result<()> {
    for damaged in
        [kubernetes_file("kube-apiserver"), kubernetes_file("kubectl"), ETCD_ARCHIVE.to_owned()]
    {
        let files = published()?;
        let sources = bare_machine(&files)?;
        files.lock().unwrap().get_mut(&damaged).unwrap().push(b'#');
        let error = format!("{:#}", sources.kubernetes().unwrap_err());
        assert!(error.contains(&format!("{damaged} has the checksum")), "{error}");
        assert!(error.contains("KUBEBUILDER_ASSETS"), "{error}");

        files.lock().unwrap().get_mut(&damaged).unwrap().pop();
        assert_eq!(output_of(&sources.kubernetes()?.etcd)?, "etcd\n");
    }
    Ok(())
}

#[test]
fn kubebuilder_assets_come_before_the_path_and_the_path_before_an_install() -> Result<()> {
    let mut sources = bare_machine(&Files::default())?;
    let on_path = folder_with(&ALL)?;
    let assets = folder_with(&ALL)?;
    sources.path = vec![folder_with(&["kubectl"])?, on_path.clone()];
    assert_eq!(sources.kubernetes()?.kubectl, on_path.join("kubectl"));

    sources.assets = Some(assets.clone());
    assert_eq!(sources.kubernetes()?.apiserver, assets.join("kube-apiserver"));
    fs::remove_file(assets.join("etcd"))?;
    assert!(
        format!("{:#}", sources.kubernetes().unwrap_err()).contains("KUBEBUILDER_ASSETS is wrong")
    );
    Ok(())
}
