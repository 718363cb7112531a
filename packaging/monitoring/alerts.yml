# Prometheus alert rules. They expect the scrape job to be called sre-daemon.
groups:
  - name: sre-daemon-itself
    rules:
      - alert: SreDaemonQuiet
        expr: up{job="sre-daemon"} == 0 or sre_tick_age_seconds > 10
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The daemon on {{ $labels.instance }} is down or stalled, so nothing watches that host"
      - alert: SreDaemonsAbsent
        expr: absent(up{job="sre-daemon"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus has no target in the job sre-daemon"
      - alert: SreProbeInactive
        expr: sre_probe_active == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} sees no traffic; `sre-daemon status` says why"
      - alert: SreProbeLosingEvents
        expr: sum without (reason) (rate(sre_probe_events_lost_total[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps losing events, so its counts are low"
      - alert: SreStoreFailing
        expr: sre_store_failing == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "DuckDB on {{ $labels.instance }} refuses writes; is the disk full?"
      - alert: SreReceiverFailing
        expr: sre_receivers_failing > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Notices from {{ $labels.instance }} do not arrive; `sre-daemon status` says why"
      - alert: SreLeftPaused
        expr: sre_paused == 1
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: "Actions on {{ $labels.instance }} are still paused; `sre-daemon resume` allows them"

  - name: sre-daemon-services
    rules:
      - alert: SreServiceNotHealed
        expr: sre_service_failing == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service_name }} on {{ $labels.instance }} is still failing"
      - alert: SreApprovalWaiting
        expr: sre_incidents_awaiting_approval > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "An action on {{ $labels.instance }} waits for `sre-daemon approve`"
      - alert: SreRestartsRecur
        expr: increase(sre_actions_total{action="restart", result="done"}[1h]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "Restarts keep hiding a fault in {{ $labels.service_name }} on {{ $labels.instance }}"
