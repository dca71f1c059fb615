//! A stand-in for a kubelet, since the lab has no container runtime. The API server in front of it is real.
//!
//! `exec` runs a local process in a scratch folder. `attach` and every forwarded port echo. A log has the lines that a
//! test gives it.

mod spdy;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;

use self::spdy::{Frame, Session};
use crate::{Cluster, crypto, objects, paths};

type Stream = BufReader<tokio_rustls::server::TlsStream<TcpStream>>;

pub struct Kubelet {
    node: String,
    shared: Arc<Shared>,
    _runtime: Runtime,
}

struct Shared {
    folder: PathBuf,
    /// The only container that it serves. Other users of the machine cannot guess it, and so cannot run commands.
    container: String,
    logs: watch::Sender<Logs>,
}

#[derive(Default)]
struct Logs {
    by_pod: BTreeMap<String, Vec<(Timestamp, String)>>,
    previous: BTreeMap<String, Vec<(Timestamp, String)>>,
    cuts: usize,
}

impl Kubelet {
    /// Registers the node `node`.
    pub fn start(cluster: &Cluster, node: &str) -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
        let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
        let tls = rustls::ServerConfig::builder_with_provider(crypto())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![identity.cert.der().clone()], key.into())?;
        let acceptor = TlsAcceptor::from(Arc::new(tls));
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let status = json!({
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": listener.local_addr()?.port()}},
        });
        cluster
            .api()
            .create("/api/v1/nodes", &json!({"metadata": {"name": node}, "status": status}))?;
        let shared = Arc::new(Shared {
            folder: paths::scratch("container")?,
            container: format!("app-{:016x}", rand::random::<u64>()),
            logs: watch::Sender::default(),
        });
        let served = shared.clone();
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (handshake, served) = (acceptor.accept(socket), served.clone());
                tokio::spawn(async move { served.answer(BufReader::new(handshake.await?)).await });
            }
        });
        Ok(Self { node: node.to_owned(), shared, _runtime: runtime })
    }

    /// Creates a pod that runs here.
    pub fn run_pod(&self, cluster: &Cluster, namespace: &str, name: &str) -> Result<()> {
        let pods = format!("/api/v1/namespaces/{namespace}/pods");
        let mut pod = objects::pod(name);
        pod["spec"]["nodeName"] = self.node.as_str().into();
        pod["spec"]["containers"][0]["name"] = self.container().into();
        pod["spec"]["containers"][0]["stdin"] = true.into();
        cluster.api().create(&pods, &pod)?;
        let container = json!({
            "name": self.container(), "image": "", "imageID": "", "ready": true, "restartCount": 0,
            "state": {"running": {}},
        });
        let status = json!({"status": {"phase": "Running", "containerStatuses": [container]}});
        cluster.api().patch(&format!("{pods}/{name}/status"), &status).map(drop)
    }

    pub fn container(&self) -> &str {
        &self.shared.container
    }

    /// Where commands run.
    pub fn folder(&self) -> &std::path::Path {
        &self.shared.folder
    }

    /// Adds lines, which all get the same time.
    pub fn log(&self, pod: &str, lines: &[&str]) {
        let now = Timestamp::now();
        let lines = lines.iter().map(|line| (now, line.to_string()));
        self.shared
            .logs
            .send_modify(|logs| logs.by_pod.entry(pod.into()).or_default().extend(lines));
    }

    /// Begins a new log. The earlier one ends with `unsent`, which no follower has got.
    pub fn restart(&self, pod: &str, unsent: &[&str]) {
        self.shared.logs.send_modify(|logs| {
            let mut lines = logs.by_pod.remove(pod).unwrap_or_default();
            lines.extend(unsent.iter().map(|line| (Timestamp::now(), line.to_string())));
            logs.previous.insert(pod.into(), lines);
            logs.cuts += 1;
        });
    }

    /// Ends every log that is being followed.
    pub fn cut_logs(&self) {
        self.shared.logs.send_modify(|logs| logs.cuts += 1);
    }
}

impl Shared {
    async fn answer(&self, mut stream: Stream) -> Result<()> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await? > 0 {}
        let target = head.split(' ').nth(1).context("no request line")?;
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let query = Query(form_urlencoded::parse(query.as_bytes()).into_owned().collect());
        match Vec::from_iter(path.split('/'))[..] {
            ["", "portForward", ..] => echo_ports(stream).await,
            [.., container] if container != self.container => bail!("no such container"),
            ["", "containerLogs", _, pod, _] => self.send_log(stream, pod, &query).await,
            ["", "exec", ..] => self.execute(stream, &query.all("command"), &query).await,
            ["", "attach", ..] => self.execute(stream, &["cat"], &query).await,
            _ => bail!("no such path"),
        }
    }

    async fn send_log(&self, mut stream: Stream, pod: &str, query: &Query) -> Result<()> {
        let mut logs = self.logs.subscribe();
        let since: Option<Timestamp> = query.parsed("sinceTime");
        let lines = |logs: &Logs| match query.is_on("previous") {
            true => logs.previous.get(pod).cloned(),
            false => Some(logs.by_pod.get(pod).cloned().unwrap_or_default()),
        };
        let (cuts, count) = {
            let logs = logs.borrow();
            (logs.cuts, lines(&logs).map(|lines| lines.len()))
        };
        let Some(count) = count else {
            stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\nno previous container").await?;
            return Ok(stream.shutdown().await?);
        };
        let mut next = count.saturating_sub(query.parsed("tailLines").unwrap_or(count));
        stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n").await?;
        loop {
            let mut text = String::new();
            {
                let logs = logs.borrow_and_update();
                if logs.cuts != cuts {
                    break;
                }
                for (time, line) in lines(&logs).iter().flatten().skip(next) {
                    next += 1;
                    match query.is_on("timestamps") {
                        _ if since.is_some_and(|since| *time < since) => {}
                        true => text += &format!("{time} {line}\n"),
                        false => text += &format!("{line}\n"),
                    }
                }
            }
            stream.write_all(text.as_bytes()).await?;
            stream.flush().await?;
            if !query.is_on("follow") {
                break;
            }
            logs.changed().await?;
        }
        Ok(stream.shutdown().await?)
    }

    async fn execute(&self, stream: Stream, command: &[&str], query: &Query) -> Result<()> {
        let (session, mut frames) = Session::accept(stream, "v4.channel.k8s.io").await?;
        // A client opens its streams in a fixed order, so their headers need not be read.
        let mut ids = [None; 4];
        let wanted = [true, query.is_on("input"), query.is_on("output"), query.is_on("error")];
        let mut missing = (0..4).filter(|&index| wanted[index]).peekable();
        while missing.peek().is_some() {
            if let Frame::Open(id) = frames.next().await? {
                ids[missing.next().unwrap_or_default()] = Some(id);
            }
        }
        let [result, input, output, errors] = ids;
        let mut child = tokio::process::Command::new(command.first().context("no command")?)
            .args(&command[1..])
            .current_dir(&self.folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let mut stdin = child.stdin.take().filter(|_| input.is_some());
        let (stdout, stderr) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
        let feed = async {
            while let Ok(frame) = frames.next().await {
                match (frame, &mut stdin) {
                    (Frame::Data(id, bytes), Some(pipe)) if Some(id) == input => {
                        _ = pipe.write_all(&bytes).await
                    }
                    (Frame::End(id), _) if Some(id) == input => stdin = None,
                    _ => {}
                }
            }
        };
        let run = async {
            tokio::try_join!(session.pipe(stdout, output), session.pipe(stderr, errors))?;
            let status = match child.wait().await?.code().unwrap_or(137) {
                0 => json!({"status": "Success"}),
                code => json!({"status": "Failure", "reason": "NonZeroExitCode", "details": {
                    "causes": [{"reason": "ExitCode", "message": code.to_string()}],
                }}),
            };
            session.pipe(status.to_string().as_bytes(), result).await?;
            std::future::pending().await
        };
        tokio::select! {
            () = feed => Ok(()),
            failure = run => failure,
        }
    }
}

async fn echo_ports(stream: Stream) -> Result<()> {
    let (session, mut frames) = Session::accept(stream, "portforward.k8s.io").await?;
    loop {
        match frames.next().await? {
            Frame::Open(_) => {}
            Frame::Data(id, bytes) => session.send(id, &bytes).await?,
            Frame::End(id) => session.end(id).await?,
        }
    }
}

struct Query(Vec<(String, String)>);

impl Query {
    fn all(&self, name: &str) -> Vec<&str> {
        self.0.iter().filter(|(key, _)| key == name).map(|(_, value)| value.as_str()).collect()
    }

    fn parsed<T: std::str::FromStr>(&self, name: &str) -> Option<T> {
        self.all(name).first()?.parse().ok()
    }

    fn is_on(&self, name: &str) -> bool {
        matches!(self.all(name)[..], ["1" | "true"])
    }
}
