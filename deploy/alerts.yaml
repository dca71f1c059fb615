# Prometheus alert rules. Load them with `rule_files`, or as the `spec` of a PrometheusRule.
groups:
  - name: moorline
    rules:
      - alert: MoorlineMemberUnhealthy
        expr: moorline_member_healthy == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Member {{ $labels.member }} is not being synced; `moorline status` says why."
      - alert: MoorlineMemberLagging
        expr: moorline_member_lag_seconds > 600 and moorline_member_healthy == 1
        labels: {severity: warning}
        annotations:
          summary: "A resource of member {{ $labels.member }} has been out of step for over 10 minutes."
      - alert: MoorlineResourcesFailing
        expr: moorline_member_resources_failing > 0 and moorline_member_healthy == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} resources of member {{ $labels.member }} fail or hold objects back."
      - alert: MoorlineRelistingOften
        expr: increase(moorline_member_relists_total[1h]) > 5 * moorline_member_resources
        labels: {severity: info}
        annotations:
          summary: "Member {{ $labels.member }} is listed again and again; the log says why."
      - alert: MoorlineStorageSlow
        expr: histogram_quantile(0.99, rate(moorline_commit_lag_seconds_bucket[10m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Changes wait more than 5 seconds to be stored.
      - alert: MoorlineStorageDown
        expr: moorline_storage_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The database is out of reach, so searches fail; the log says why.
      - alert: MoorlinePluginRefused
        expr: moorline_plugin_refused == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Plugin {{ $labels.plugin }} cannot run as it is; `moorline plugin list` says why."
      - alert: MoorlinePluginTrapping
        expr: increase(moorline_plugin_traps_total[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Plugin {{ $labels.plugin }} keeps trapping or breaking its limits."
      - alert: MoorlineSinkBehind
        expr: moorline_sink_behind_seconds > 600
        labels: {severity: warning}
        annotations:
          summary: "Sink {{ $labels.plugin }} is over 10 minutes behind, and will miss changes once `tuning.sinkHistory` has passed."
      - alert: MoorlineRequestsFailing
        expr: sum without (code) (rate(moorline_requests_total{code=~"5.."}[5m])) > 0.05 * sum without (code) (rate(moorline_requests_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: More than 5% of requests fail.
      - alert: MoorlineHubNotReady
        expr: moorline_hub_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The hub is down or has a broken manifest; `moorline status` says which.
      - alert: MoorlineAwaitsConfirmation
        expr: moorline_hub_awaiting_confirmation > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Removals are held back; see `moorline confirm --dry-run`.
      - alert: MoorlineBindingsWaiting
        expr: moorline_bindings_waiting > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} templates are held or have failed; `moorline status` says why."
      - alert: MoorlineBindingsUnhealthy
        expr: moorline_bindings_applied - moorline_bindings_healthy > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} templates are applied, but not known to be healthy; `moorline status` says where."
      - alert: MoorlinePropagationProblems
        expr: moorline_propagation_problems > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A policy is invalid, or propagation cannot go on; `moorline status` says which.
      - alert: MoorlineFailedOver
        expr: increase(moorline_moves_total{reason!~"Drain|Rebalance"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Templates have moved by themselves, for the reason {{ $labels.reason }}; `moorline explain` says where."
      - alert: MoorlineCannotFailOver
        expr: moorline_bindings_stuck > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} templates should leave a member, but cannot; `moorline status` says why."
      - alert: MoorlineFailoverBraked
        expr: moorline_failover_brake == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Too many members look unhealthy, so nothing fails over; check the host's network.
