"""Reads a host through the official client, and prints what it saw as JSON."""

import json
import sys
from collections.abc import Callable

import yaml
from kubernetes import client, config, watch


def connect(context: str) -> client.ApiClient:
    return config.new_client_from_config(sys.argv[1], context)


def failure(request: Callable[[], object]) -> int | None:
    try:
        request()
    except client.ApiException as error:
        return int(error.status)
    return None


def page_sizes(core: client.CoreV1Api) -> list[int]:
    page = core.list_pod_for_all_namespaces(limit=7)
    sizes = [len(page.items)]
    while token := page.metadata._continue:
        page = core.list_pod_for_all_namespaces(limit=7, _continue=token)
        sizes.append(len(page.items))
    return sizes


def watched(core: client.CoreV1Api, version: str) -> list[str]:
    events = watch.Watch().stream(
        core.list_namespaced_pod, "infra", resource_version=version, timeout_seconds=1
    )
    return [f"{event['type']} {event['object'].metadata.name}" for event in events]


def yaml_equals_json(api: client.ApiClient, path: str) -> bool:
    def read(media_type: str) -> bytes:
        answer = api.call_api(
            path,
            "GET",
            header_params={"Accept": media_type},
            auth_settings=["BearerToken"],
            _preload_content=False,
            _return_http_data_only=True,
        )
        return bytes(answer.data)

    as_yaml = yaml.safe_load(read("application/yaml"))
    return bool(as_yaml == json.loads(read("application/json")))


def main() -> None:
    fleet = connect("fleet")
    everywhere, m2 = client.CoreV1Api(fleet), client.CoreV1Api(connect("cluster/m2"))
    selected = everywhere.list_pod_for_all_namespaces(
        label_selector="app=web,search.clusterpedia.io/clusters=m2",
        field_selector="spec.nodeName=node-3",
    )
    widgets = client.CustomObjectsApi(fleet).list_cluster_custom_object(
        "example.com", "v1", "widgets"
    )
    review = client.AuthorizationV1Api(fleet).create_self_subject_access_review(
        {"spec": {"resourceAttributes": {"verb": "list", "resource": "pods"}}}
    )
    seen = {
        "pages": page_sizes(everywhere),
        "selected": [pod.metadata.name for pod in selected.items],
        "got": m2.read_namespaced_pod("web-1", "shop").status.pod_ip,
        "missing": failure(lambda: m2.read_namespaced_pod("absent", "shop")),
        "watched": watched(m2, "0"),
        "expired": failure(lambda: watched(m2, "1")),
        "widgets": len(widgets["items"]),
        "allowed": review.status.allowed,
        "yaml": yaml_equals_json(fleet, "/apis/example.com/v1/widgets"),
    }
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
