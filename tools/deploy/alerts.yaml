# Prometheus alert rules for Tickwire servers. The shares are ones to start from: a mobile game has more ill
# connections than a desktop one. Those about players need 20 of them, so that one bad link wakes nobody.
groups:
  - name: tickwire
    rules:
      - alert: TickwireUnhealthy
        expr: tickwire_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: a shard has stopped, or the game does not read its events"

      - alert: TickwireOverloaded
        expr: avg_over_time(tickwire_connection_verdicts{verdict="overloaded"}[2m]) > ignoring (verdict) 0.25 * tickwire_connections
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }}: a shard or a game thread is behind with its work"

      - alert: TickwirePlayersLagging
        expr: >
          tickwire_connection_verdicts{verdict!~"healthy|overloaded"} > ignoring (verdict) group_left () 0.2 * tickwire_connections
          and ignoring (verdict) tickwire_connections >= 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: over a fifth of the connections are {{ $labels.verdict }}"

      - alert: TickwirePlayersDropping
        expr: >
          increase(tickwire_disconnects_total{reason!~"closed|closed_by_peer|peer_shut_down"}[5m])
          > ignoring (reason) group_left () 0.2 * max_over_time(tickwire_connections[5m])
          and ignoring (reason) max_over_time(tickwire_connections[5m]) >= 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: over a fifth of the connections have ended as {{ $labels.reason }} in five minutes"

      - alert: TickwireKernelDrops
        expr: rate(tickwire_dropped_total{reason="by_kernel"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: a socket's buffer keeps filling; raise socket_buffer or add shards"

      - alert: TickwireShardBusy
        expr: rate(tickwire_busy_seconds_total[2m]) > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: shard {{ $labels.shard }} uses over 80% of a core"

      - alert: TickwireNearlyFull
        expr: tickwire_fill_ratio > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: shard {{ $labels.shard }} has used 90% of {{ $labels.resource }}"
