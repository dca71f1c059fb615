//! A scripted aggregated API behind a real API server, since every resource of that has `deletecollection`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use anyhow::{Context, Result};
use moorline_tests::content::wait_gone;
use moorline_tests::{Authority, Cluster, aggregation, eventually};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use super::{bare_host, namespace_path, requests_in};

const ROOT: &str = "/apis/toys.example.com/v1";

/// It has `kites`, without `deletecollection`, and `drums`, with it.
#[derive(Default)]
pub struct Toys {
    /// Each as `NAMESPACE/RESOURCE/NAME`.
    pub objects: BTreeSet<String>,
    /// Each of these, a method and `NAMESPACE/RESOURCE`, is answered once with 405.
    strays: BTreeSet<(String, String)>,
}

impl Toys {
    fn answer(&mut self, method: &str, path: &str) -> (u16, Value) {
        let Some(key) = path.strip_prefix(&format!("{ROOT}/namespaces/")) else {
            let resource = |name, kind, verbs| json!({"name": name, "singularName": "", "kind": kind, "namespaced": true, "verbs": verbs});
            let resources = [
                resource("kites", "Kite", json!(["list", "delete"])),
                resource("drums", "Drum", json!(["list", "delete", "deletecollection"])),
            ];
            let document = json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": "toys.example.com/v1", "resources": resources});
            return if path == ROOT { (200, document) } else { (404, json!({})) };
        };
        if self.strays.remove(&(method.into(), key.into()))
            || (method == "DELETE" && key.ends_with("kites"))
        {
            return (405, json!({}));
        }
        if method == "DELETE" {
            self.objects.retain(|object| !object.starts_with(key));
        }
        let item = |object: &String| {
            let namespace = object.split('/').next();
            let name = object.rsplit('/').next();
            json!({"metadata": {"namespace": namespace, "name": name, "uid": object}})
        };
        let items: Value =
            self.objects.iter().filter(|object| object.starts_with(key)).map(item).collect();
        (200, json!({"metadata": {"resourceVersion": "1"}, "items": items}))
    }
}

fn serve(toys: &Mutex<Toys>, tls: Arc<ServerConfig>, client: TcpStream) -> Result<()> {
    let mut stream = BufReader::new(StreamOwned::new(ServerConnection::new(tls)?, client));
    let head: Vec<_> =
        stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    stream.read_exact(&mut vec![0; length.unwrap_or(0)])?;
    let mut words = head.first().context("no request")?.split([' ', '?']);
    let (method, path) = words.next().zip(words.next()).context("no path")?;
    let (status, body) = toys.lock().unwrap().answer(method, path);
    let body = body.to_string();
    let headers = "connection: close\r\ncontent-type: application/json";
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} \r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )?;
    Ok(stream.get_mut().flush()?)
}

/// Starts the server and adds its APIService, which is dead until [`connect`].
#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which the lab does not need")]
pub fn register(hub: &Cluster) -> Result<Arc<Mutex<Toys>>> {
    let identity = Authority::new("toys")?.loopback_server()?;
    let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes())?];
    let tls = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?)?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let tls = Arc::new(tls);
    let toys = Arc::<Mutex<Toys>>::default();
    let service =
        json!({"namespace": "default", "name": "toys", "port": listener.local_addr()?.port()});
    let served = toys.clone();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let toys = served.clone();
            let tls = tls.clone();
            thread::spawn(move || serve(&toys, tls, client));
        }
    });
    let spec = json!({
        "group": "toys.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "service": service, "insecureSkipTLSVerify": true,
    });
    let api_service = json!({"metadata": {"name": "v1.toys.example.com"}, "spec": spec});
    hub.api().create("/apis/apiregistration.k8s.io/v1/apiservices", &api_service)?;
    Ok(toys)
}

pub fn connect(hub: &Cluster) -> Result<()> {
    let service = json!({"metadata": {"name": "toys"}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
    hub.api().create("/api/v1/namespaces/default/services", &service)?;
    eventually("the aggregated API answers", || hub.api().get(ROOT).map(drop))
}

#[test]
fn a_resource_without_deletecollection_goes_item_by_item_and_a_stray_405_is_forgotten() -> Result<()>
{
    let hub = aggregation::aggregating_hub("toys")?;
    let toys = register(&hub)?;
    connect(&hub)?;
    let _host = bare_host(&hub)?;
    for (namespace, strays, want) in [
        (
            "stray",
            &[("DELETE", "drums"), ("GET", "kites")][..],
            &["drums", "drums/a", "drums/b", "kites/a", "kites/b"][..],
        ),
        ("later", &[], &["drums", "kites/a", "kites/b"]),
    ] {
        hub.create_namespace(namespace)?;
        *toys.lock().unwrap() = Toys {
            objects: ["kites/a", "kites/b", "drums/a", "drums/b"]
                .map(|toy| format!("{namespace}/{toy}"))
                .into(),
            strays: strays
                .iter()
                .map(|(method, resource)| (method.to_string(), format!("{namespace}/{resource}")))
                .collect(),
        };
        hub.api().delete(&namespace_path(namespace))?;
        wait_gone(&hub, &namespace_path(namespace))?;

        assert!(toys.lock().unwrap().objects.is_empty());
        let deletions = requests_in(&hub, namespace)?
            .into_iter()
            .filter(|event| event.verb.starts_with("delete"));
        let mut deleted: Vec<_> = deletions
            .map(|event| event.uri.replace(&format!("{ROOT}/namespaces/{namespace}/"), ""))
            .collect();
        deleted.sort();
        assert_eq!(deleted, want, "{namespace}");
    }
    Ok(())
}
