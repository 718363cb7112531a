# promtool test rules packaging/monitoring/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: a healthy daemon, and a short gap, fire nothing
    interval: 1m
    input_series:
      - { series: 'up{job="sre-daemon", instance="a"}', values: 1 0 1x300 }
      - { series: 'sre_tick_age_seconds{instance="a"}', values: 0.5x300 }
      - { series: 'sre_probe_active{instance="a"}', values: 1x300 }
      - { series: 'sre_probe_events_lost_total{instance="a"}', values: 0 7x300 }
      - { series: 'sre_service_failing{instance="a"}', values: 0 1 1 0x300 }
      - { series: 'sre_actions_total{instance="a", action="restart", result="done"}', values: 1 2x300 }
    promql_expr_test:
      - { expr: 'count_over_time(ALERTS{alertstate="firing"}[5h])', eval_time: 5h, exp_samples: [] }

  - name: each trouble fires its alert
    interval: 1m
    input_series:
      - { series: 'up{job="sre-daemon", instance="down"}', values: 0x300 }
      - { series: 'sre_tick_age_seconds{instance="stalled"}', values: 0+60x300 }
      - { series: 'sre_probe_active{instance="a"}', values: 0x300 }
      - { series: 'sre_probe_events_lost_total{instance="a"}', values: 0+1x300 }
      - { series: 'sre_store_failing{instance="a"}', values: 1x300 }
      - { series: 'sre_receivers_failing{instance="a"}', values: 1x300 }
      - { series: 'sre_paused{instance="a"}', values: 1x300 }
      - { series: 'sre_service_failing{instance="a"}', values: 1x300 }
      - { series: 'sre_incidents_awaiting_approval{instance="a"}', values: 1x300 }
      - { series: 'sre_actions_total{instance="a", action="restart", result="done"}', values: 0+0.1x300 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5h
        exp_samples:
          - { labels: '{alertname="SreDaemonQuiet"}', value: 2 }
          - { labels: '{alertname="SreProbeInactive"}', value: 1 }
          - { labels: '{alertname="SreProbeLosingEvents"}', value: 1 }
          - { labels: '{alertname="SreStoreFailing"}', value: 1 }
          - { labels: '{alertname="SreReceiverFailing"}', value: 1 }
          - { labels: '{alertname="SreLeftPaused"}', value: 1 }
          - { labels: '{alertname="SreServiceNotHealed"}', value: 1 }
          - { labels: '{alertname="SreApprovalWaiting"}', value: 1 }
          - { labels: '{alertname="SreRestartsRecur"}', value: 1 }

  - name: a service's first three restarts count
    interval: 1m
    input_series:
      - { series: 'up{job="sre-daemon", instance="a"}', values: 1x20 }
      - { series: 'sre_actions_total{instance="a", action="restart", result="done"}', values: 0x5 1 2 3x12 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 15m
        exp_samples: [{ labels: '{alertname="SreRestartsRecur"}', value: 1 }]

  - name: no target at all
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 6m
        exp_samples: [{ labels: '{alertname="SreDaemonsAbsent"}', value: 1 }]
