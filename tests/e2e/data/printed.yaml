# Objects that reach the branches of the printers. `status` is written after the object, through its subresource, and
# one with a finalizer is then deleted. Namespaced kinds go into `default`.
v1/pods:
  - {metadata: {name: new}, spec: &one {containers: [&a {name: a, image: "a:1"}]}}
  - {metadata: {name: gated}, spec: {containers: [*a], schedulingGates: [{name: example.com/wait}]}}
  - {metadata: {name: nominated}, spec: *one, status: {nominatedNodeName: n2}}
  - {metadata: {name: evicted}, spec: *one, status: {phase: Failed, reason: Evicted}}
  - {metadata: {name: leaving, finalizers: &held [example.com/hold]}, spec: *one}
  - {metadata: {name: lost, finalizers: *held}, spec: *one, status: {reason: NodeLost}}
  - {metadata: {name: left, finalizers: *held}, spec: *one, status: {phase: Succeeded}}
  - metadata: {name: serving}
    spec: {nodeName: n1, containers: [*a], readinessGates: [{conditionType: example.com/a}, {conditionType: example.com/b}]}
    status:
      phase: Running
      podIP: 10.0.0.1
      conditions: [{type: example.com/a, status: "True"}]
      containerStatuses:
        - {name: a, ready: true, restartCount: 3, state: &up {running: {}}, lastState: &crashed {terminated: {exitCode: 1, finishedAt: &past "2024-01-01T00:00:00Z"}}}
  - metadata: {name: crashing}
    spec: &two {containers: [*a, &b {name: b, image: "b:2"}]}
    status: {containerStatuses: [{name: a, restartCount: 2, state: &looping {waiting: {reason: CrashLoopBackOff}}}, {name: b, state: *crashed}]}
  - {metadata: {name: killed}, spec: *one, status: {containerStatuses: [{name: a, state: &killed {terminated: {exitCode: 137, signal: 9}}}]}}
  - {metadata: {name: exited}, spec: *one, status: {containerStatuses: [{name: a, state: *crashed}]}}
  - {metadata: {name: done}, spec: *one, status: {containerStatuses: [&done {name: a, state: &completed {terminated: {exitCode: 0, reason: Completed}}}]}}
  - {metadata: {name: half-done}, spec: *two, status: {containerStatuses: [*done, &b-up {name: b, ready: true, state: *up}]}}
  - {metadata: {name: half-done-ready}, spec: *two, status: {conditions: [{type: Ready, status: "True"}], containerStatuses: [*done, *b-up]}}
  - {metadata: {name: half-failed}, spec: *two, status: {containerStatuses: [*done, {name: b, state: {terminated: {exitCode: 2, reason: Error}}}]}}
  - metadata: {name: init-waiting}
    spec: &init {containers: [*b], initContainers: [*a, {name: side, image: s, restartPolicy: Always}, {name: last, image: l}]}
    status:
      initContainerStatuses:
        - {name: a, restartCount: 1, state: *completed}
        - &side {name: side, started: true, ready: true, restartCount: 2, state: *up, lastState: *crashed}
        - {name: last, state: {waiting: {reason: PodInitializing}}}
  - {metadata: {name: init-looping}, spec: *init, status: {initContainerStatuses: [{name: a, restartCount: 4, state: *looping}]}}
  - {metadata: {name: init-killed}, spec: *init, status: {initContainerStatuses: [{name: a, state: *killed}]}}
  - metadata: {name: init-done}
    spec: *init
    status: {phase: Running, initContainerStatuses: [{name: a, restartCount: 1, state: *completed}, *side, {name: last, state: *completed}], containerStatuses: [*b-up]}
  - metadata: {name: sidecar-down}
    spec: *init
    status: {conditions: [{type: Initialized, status: "True"}], initContainerStatuses: [*done, {name: side, restartCount: 5, state: *looping}], containerStatuses: [*b-up]}
v1/podtemplates:
  - {metadata: {name: t}, template: &template {metadata: {labels: &labels {app: web, tier: front}}, spec: *two}}
v1/replicationcontrollers:
  - {metadata: {name: rc}, spec: {replicas: 3, template: *template}, status: &replicas {replicas: 2, readyReplicas: 1}}
v1/configmaps:
  - {metadata: {name: both}, data: {a: b}, binaryData: {c: ZA==}}
v1/secrets:
  - {metadata: {name: s}, data: {c: ZA==}}
v1/serviceaccounts:
  - {metadata: {name: robot}, secrets: [{name: s}]}
v1/limitranges:
  - {metadata: {name: l}, spec: {limits: []}}
v1/resourcequotas:
  - {metadata: {name: empty}}
  - {metadata: {name: q}, status: {hard: {pods: "500", limits.cpu: "2", limits.memory: 1Gi, requests.cpu: 500m}, used: {pods: "3"}}}
v1/services:
  - {metadata: {name: headless}, spec: {clusterIP: None, selector: *labels}}
  - {metadata: {name: node}, spec: {type: NodePort, externalIPs: [192.0.2.1], ports: [{name: a, port: 80}, {name: b, port: 53, protocol: UDP}]}}
  - {metadata: {name: pending}, spec: {type: LoadBalancer, ports: [{port: 80}]}}
  - metadata: {name: balanced}
    spec: {type: LoadBalancer, externalIPs: [192.0.2.1], ports: [{port: 80}]}
    status: &balanced {loadBalancer: {ingress: [{hostname: a-rather-long-name.example.com}, {ip: 192.0.2.9}]}}
  - {metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com}}
v1/endpoints:
  - {metadata: {name: none}}
  - {metadata: {name: unready}, subsets: [{notReadyAddresses: [{ip: 10.0.0.1}], ports: [{port: 1}]}]}
  - {metadata: {name: portless}, subsets: [{addresses: [{ip: 10.0.0.1}]}]}
  - {metadata: {name: many}, subsets: [{addresses: [{ip: 10.0.0.1}, {ip: "2001:db8::1"}], ports: [{name: a, port: 1}, {name: b, port: 2}]}]}
v1/events:
  - metadata: {name: old}
    involvedObject: {kind: Pod, namespace: default, name: new, fieldPath: "spec.containers{a}"}
    source: {component: kubelet, host: n1}
    type: Warning
    reason: Failed
    message: " it broke\n"
    count: 4
    firstTimestamp: *past
    lastTimestamp: "2025-01-01T00:00:00Z"
  - {metadata: {name: bare}, involvedObject: {kind: Node}}
events.k8s.io/v1/events:
  - metadata: {name: series}
    regarding: {kind: Pod, namespace: default, name: new}
    eventTime: "2024-01-01T00:00:00.000000Z"
    series: {count: 7, lastObservedTime: "2025-01-01T00:00:00.000000Z"}
    reportingController: example.com/c
    reportingInstance: c-1
    action: Look
    reason: Seen
    type: Normal
    note: fine
v1/nodes:
  - {metadata: {name: bare}}
  - {metadata: {name: down, labels: {kubernetes.io/role: old}}, status: {conditions: [{type: Ready, status: Unknown}]}}
  - metadata: {name: n1, labels: {node-role.kubernetes.io/worker: "", node-role.kubernetes.io/etcd: "true"}}
    spec: {unschedulable: true}
    status:
      conditions: [{type: Ready, status: "True"}]
      addresses: [{type: ExternalIP, address: 192.0.2.1}, {type: InternalIP, address: 10.0.0.1}]
      nodeInfo: {kubeletVersion: v1.34.3, osImage: Debian, kernelVersion: "6.1", containerRuntimeVersion: "containerd://2", architecture: amd64}
v1/persistentvolumes:
  - {metadata: {name: free}, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteMany, ReadWriteOnce], hostPath: {path: /a}}}
  - metadata: {name: taken, finalizers: *held, annotations: {volume.beta.kubernetes.io/storage-class: old}}
    spec: {capacity: {storage: 1500Mi}, accessModes: [ReadWriteOncePod], csi: {driver: d.example.com, volumeHandle: h}, claimRef: {namespace: default, name: bound}, volumeAttributesClassName: fast}
    status: {phase: Failed, reason: Gone}
v1/persistentvolumeclaims:
  - {metadata: {name: pending}, spec: {accessModes: [ReadWriteOnce], resources: &size {requests: {storage: 1Gi}}}}
  - metadata: {name: bound}
    spec: {accessModes: [ReadOnlyMany], resources: *size, volumeName: taken, storageClassName: ssd, volumeMode: Block}
    status: {phase: Bound, accessModes: [ReadOnlyMany], capacity: {storage: 2Gi}}
apps/v1/deployments:
  - metadata: {name: d}
    spec: &set
      replicas: 3
      template: *template
      selector: &selector
        matchLabels: {tier: front}
        matchExpressions:
          - {key: app, operator: In, values: [web, api]}
          - {key: zone, operator: DoesNotExist}
          - {key: env, operator: NotIn, values: [dev]}
    status: {replicas: 3, readyReplicas: 2, updatedReplicas: 3, availableReplicas: 1}
apps/v1/replicasets:
  - {metadata: {name: r}, spec: *set, status: *replicas}
apps/v1/statefulsets:
  - {metadata: {name: s}, spec: *set, status: *replicas}
apps/v1/daemonsets:
  - metadata: {name: d}
    spec: {selector: *selector, template: {metadata: {labels: *labels}, spec: {nodeSelector: {os: linux}, containers: [*a]}}}
    status: {desiredNumberScheduled: 5, currentNumberScheduled: 4, numberReady: 3, updatedNumberScheduled: 2, numberAvailable: 1}
apps/v1/controllerrevisions:
  - {metadata: {name: orphan}, revision: 1, data: {}}
  - {metadata: {name: owned, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: u, controller: true}]}, revision: 2, data: {}}
batch/v1/jobs:
  - {metadata: {name: new}, spec: &job {template: &once {spec: {restartPolicy: Never, containers: [*a]}}}}
  - {metadata: {name: leaving, finalizers: *held}, spec: *job}
  - {metadata: {name: wide}, spec: {parallelism: 3, template: *once}, status: {startTime: *past, succeeded: 1}}
  - {metadata: {name: paused}, spec: {suspend: true, parallelism: 1, template: *once}, status: {conditions: [{type: Suspended, status: "True"}]}}
  - {metadata: {name: failing}, spec: *job, status: {startTime: *past, conditions: [{type: FailureTarget, status: "True"}]}}
  - {metadata: {name: ending}, spec: *job, status: {startTime: *past, conditions: [&met {type: SuccessCriteriaMet, status: "True"}]}}
  - metadata: {name: done}
    spec: *job
    status: {startTime: *past, completionTime: "2024-01-01T03:20:00Z", succeeded: 1, conditions: [*met, {type: Complete, status: "True"}]}
batch/v1/cronjobs:
  - {metadata: {name: new}, spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
  - {metadata: {name: ran}, spec: {schedule: "1 * * * *", timeZone: Etc/UTC, suspend: true, jobTemplate: {spec: *job}}, status: {lastScheduleTime: *past, active: [{name: j}]}}
autoscaling/v2/horizontalpodautoscalers:
  - {metadata: {name: plain}, spec: {scaleTargetRef: &target {apiVersion: apps/v1, kind: Deployment, name: d}, maxReplicas: 5}}
  - metadata: {name: resources}
    spec:
      scaleTargetRef: *target
      minReplicas: 2
      maxReplicas: 5
      metrics:
        - {type: Resource, resource: {name: memory, target: &average {type: AverageValue, averageValue: 1Gi}}}
        - {type: Resource, resource: {name: cpu, target: &half {type: Utilization, averageUtilization: 50}}}
    status:
      currentReplicas: 3
      currentMetrics:
        - {type: Resource, resource: {name: memory, current: &now {averageValue: 5Mi}}}
        - {type: Resource, resource: {name: cpu, current: {averageUtilization: 12, averageValue: 5m}}}
  - metadata: {name: many}
    spec:
      scaleTargetRef: *target
      maxReplicas: 5
      metrics:
        - {type: Pods, pods: {metric: &metric {name: m}, target: *average}}
        - {type: External, external: {metric: *metric, target: *average}}
        - {type: External, external: {metric: *metric, target: &ten {type: Value, value: "10"}}}
    status: {currentMetrics: [{type: Pods, pods: {metric: *metric, current: *now}}, {type: External, external: {metric: *metric, current: *now}}]}
  - metadata: {name: others}
    spec:
      scaleTargetRef: *target
      maxReplicas: 5
      metrics:
        - {type: Object, object: {describedObject: *target, metric: *metric, target: *ten}}
        - {type: ContainerResource, containerResource: {name: cpu, container: a, target: *half}}
    status: {currentMetrics: [{type: Object, object: {describedObject: *target, metric: *metric, current: {value: "4"}}}]}
policy/v1/poddisruptionbudgets:
  - {metadata: {name: least}, spec: {minAvailable: 2}, status: {disruptionsAllowed: 1}}
  - {metadata: {name: most}, spec: {maxUnavailable: 10%}}
networking.k8s.io/v1/ingresses:
  - {metadata: {name: any}, spec: {defaultBackend: {service: {name: s, port: {number: 80}}}}}
  - {metadata: {name: three}, spec: {rules: [{}, {host: a.example}, {host: b.example}, {host: c.example}]}}
  - metadata: {name: many}
    spec: {ingressClassName: c, tls: [{hosts: [a.example]}], rules: [{host: a.example}, {}, {host: b.example}, {host: c.example}, {host: d.example}]}
    status: *balanced
networking.k8s.io/v1/ingressclasses:
  - {metadata: {name: plain}, spec: {controller: example.com/c}}
  - {metadata: {name: tuned}, spec: {controller: example.com/c, parameters: {apiGroup: example.com, kind: Tuning, name: t}}}
  - {metadata: {name: default, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: example.com/c}}
networking.k8s.io/v1/networkpolicies:
  - {metadata: {name: all}, spec: {podSelector: {}}}
  - {metadata: {name: some}, spec: {podSelector: {matchExpressions: [{key: a, operator: Exists}]}}}
networking.k8s.io/v1/ipaddresses:
  - {metadata: {name: 192.0.2.7}, spec: {parentRef: {group: example.com, resource: gateways, name: g}}}
discovery.k8s.io/v1/endpointslices:
  - {metadata: {name: empty}, addressType: IPv4}
  - metadata: {name: many}
    addressType: IPv4
    ports: [{name: a, port: 1}, {name: b}, {name: c, port: 3}, {name: d, port: 4}]
    endpoints: [{addresses: [10.0.0.1, 10.0.0.2]}, {addresses: [10.0.0.3, 10.0.0.4, 10.0.0.5]}]
rbac.authorization.k8s.io/v1/rolebindings:
  - metadata: {name: mixed}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: view}
    subjects: [{kind: User, name: a}, {kind: User, name: b}, {kind: Group, name: g}, {kind: ServiceAccount, name: robot}]
certificates.k8s.io/v1/certificatesigningrequests:
  - {metadata: {name: pending}, spec: {signerName: example.com/s, usages: [client auth], request: &request LS0tLS1CRUdJTiBDRVJUSUZJQ0FURSBSRVFVRVNULS0tLS0KTUlHUk1FVUNBUUF3RWpFUU1BNEdBMVVFQXd3SFpYaGhiWEJzWlRBcU1BVUdBeXRsY0FNaEFQV0dVNExzZTVCNgo3TVp2K1NsaG5XQnNHTm81bC9hQU9FUXkyMytnMVhubW9BQXdCUVlESzJWd0EwRUFaYzhZVkQycUc0MlluSFdJCkJiaHBmYUZINTdTRjZzK2VTQ2VIdkpoQ3lYSjExNGNXUGpPVHJ0bnBaZnpsUXkxbThObkg5QnJ0bDZadmIxcVoKalFwSUNRPT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUgUkVRVUVTVC0tLS0tCg==}}
  - metadata: {name: failed}
    spec: {signerName: example.com/s, usages: [client auth], expirationSeconds: 90000, request: *request}
    status: {conditions: [{type: Failed, status: "True"}]}
storage.k8s.io/v1/storageclasses:
  - {metadata: {name: plain}, provisioner: example.com/p}
  - {metadata: {name: ssd, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: example.com/p, reclaimPolicy: Retain, allowVolumeExpansion: true}
storage.k8s.io/v1/csidrivers:
  - {metadata: {name: plain}, spec: {}}
  - {metadata: {name: full}, spec: {attachRequired: false, podInfoOnMount: true, storageCapacity: true, requiresRepublish: true, tokenRequests: [{audience: a}, {audience: b}], volumeLifecycleModes: [Persistent, Ephemeral]}}
storage.k8s.io/v1/csinodes:
  - {metadata: {name: n1}, spec: {drivers: [{name: plain, nodeID: n1}]}}
storage.k8s.io/v1/csistoragecapacities:
  - {metadata: {name: c}, storageClassName: ssd}
storage.k8s.io/v1/volumeattachments:
  - {metadata: {name: a}, spec: {attacher: plain, nodeName: n1, source: {persistentVolumeName: free}}, status: {attached: true}}
storage.k8s.io/v1/volumeattributesclasses:
  - {metadata: {name: fast}, driverName: plain, parameters: {iops: "9"}}
admissionregistration.k8s.io/v1/mutatingwebhookconfigurations:
  - &hooks {metadata: {name: w}, webhooks: [{name: w.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: w}}}]}
admissionregistration.k8s.io/v1/validatingwebhookconfigurations:
  - *hooks
admissionregistration.k8s.io/v1/validatingadmissionpolicies:
  - {metadata: {name: plain}, spec: {validations: &checks [{expression: "true"}], matchConstraints: &none {resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], operations: [CREATE], resources: [things]}]}}}
  - {metadata: {name: tuned}, spec: {validations: *checks, matchConstraints: *none, paramKind: {apiVersion: v1, kind: ConfigMap}}}
admissionregistration.k8s.io/v1/validatingadmissionpolicybindings:
  - {metadata: {name: plain}, spec: {policyName: plain, validationActions: [Warn]}}
  - {metadata: {name: named}, spec: {policyName: tuned, validationActions: [Warn], paramRef: {name: both, parameterNotFoundAction: Allow}}}
  - {metadata: {name: placed}, spec: {policyName: tuned, validationActions: [Warn], paramRef: {name: both, namespace: default, parameterNotFoundAction: Allow}}}
  - {metadata: {name: chosen}, spec: {policyName: tuned, validationActions: [Warn], paramRef: {selector: *selector, parameterNotFoundAction: Allow}}}
apiregistration.k8s.io/v1/apiservices:
  - {metadata: {name: v1.dead.example.com}, spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 1, versionPriority: 1, service: {namespace: default, name: absent}}}
node.k8s.io/v1/runtimeclasses:
  - {metadata: {name: r}, handler: runc}
resource.k8s.io/v1/deviceclasses:
  - {metadata: {name: gpu}, spec: {}}
resource.k8s.io/v1/resourceclaimtemplates:
  - {metadata: {name: t}, spec: {spec: {}}}
resource.k8s.io/v1/resourceclaims:
  - {metadata: {name: pending}, spec: {}}
  - {metadata: {name: leaving, finalizers: *held}, spec: {}}
  - {metadata: {name: reserved}, spec: {}, status: {allocation: {}, reservedFor: [{resource: pods, name: new, uid: u}]}}
resource.k8s.io/v1/resourceslices:
  - {metadata: {name: s}, spec: {driver: d.example.com, nodeName: n1, pool: {name: p, generation: 1, resourceSliceCount: 1}}}
example.com/v1/plains:
  - {metadata: {name: p}}
example.com/v1/gadgets:
  - {metadata: {name: empty}}
  - {metadata: {name: odd}, spec: {text: null, size: many, ratio: "1", enabled: 1, time: soon, list: []}}
  - {metadata: {name: other}, spec: {text: true, size: 2.7, ratio: 2, time: "", list: [1]}}
  - metadata: {name: full, labels: {example.com/tier: gold}}
    spec:
      text: hello
      size: 3
      ratio: 0.5
      enabled: true
      time: *past
      dashed-name: {b: 1, a: [x]}
      list: [a, b, c]
      parts: [{type: Synced, state: "False", weight: 1, goal: 2}, {type: Ready, state: "True", weight: 5, goal: 5, deep: {leaf: found}}]
