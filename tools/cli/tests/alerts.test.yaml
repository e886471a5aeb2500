# For `promtool test rules`. Server a has every trouble, and b has a few ill players.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 30s
    input_series:
      - {series: 'tickwire_connections{instance="a"}', values: '100x30'}
      - {series: 'tickwire_healthy{instance="a"}', values: '0x30'}
      - {series: 'tickwire_connection_verdicts{instance="a",verdict="losing"}', values: '30x30'}
      - {series: 'tickwire_connection_verdicts{instance="a",verdict="overloaded"}', values: '50x30'}
      - {series: 'tickwire_connection_verdicts{instance="a",verdict="healthy"}', values: '20x30'}
      - {series: 'tickwire_disconnects_total{instance="a",reason="timed_out"}', values: '0+3x30'}
      - {series: 'tickwire_disconnects_total{instance="a",reason="closed"}', values: '0+50x30'}
      - {series: 'tickwire_dropped_total{instance="a",reason="by_kernel"}', values: '0+9x30'}
      - {series: 'tickwire_busy_seconds_total{instance="a",shard="0"}', values: '0+27x30'}
      - {series: 'tickwire_fill_ratio{instance="a",shard="0",resource="connections"}', values: '0.95x30'}
      - {series: 'tickwire_connections{instance="b"}', values: '100x30'}
      - {series: 'tickwire_healthy{instance="b"}', values: '1x30'}
      - {series: 'tickwire_connection_verdicts{instance="b",verdict="losing"}', values: '5x30'}
      - {series: 'tickwire_connection_verdicts{instance="b",verdict="overloaded"}', values: '0x30'}
      - {series: 'tickwire_connection_verdicts{instance="b",verdict="healthy"}', values: '95x30'}
      - {series: 'tickwire_disconnects_total{instance="b",reason="timed_out"}', values: '0+1x30'}
      - {series: 'tickwire_disconnects_total{instance="b",reason="closed"}', values: '0+50x30'}
      - {series: 'tickwire_dropped_total{instance="b",reason="by_kernel"}', values: '9x30'}
      - {series: 'tickwire_busy_seconds_total{instance="b",shard="0"}', values: '0+9x30'}
      - {series: 'tickwire_fill_ratio{instance="b",shard="0",resource="connections"}', values: '0.5x30'}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples:
          - {labels: '{alertname="TickwireUnhealthy",instance="a"}', value: 1}
          - {labels: '{alertname="TickwireOverloaded",instance="a"}', value: 1}
          - {labels: '{alertname="TickwirePlayersLagging",instance="a"}', value: 1}
          - {labels: '{alertname="TickwirePlayersDropping",instance="a"}', value: 1}
          - {labels: '{alertname="TickwireKernelDrops",instance="a"}', value: 1}
          - {labels: '{alertname="TickwireShardBusy",instance="a"}', value: 1}
          - {labels: '{alertname="TickwireNearlyFull",instance="a"}', value: 1}
