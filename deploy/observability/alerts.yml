# Prometheus alert rules for newt. docs/observability.md says what each metric means.
# Every gateway reports the same backlog, hence `max` where other rules have `sum`.

groups:
  - name: newt
    rules:
      - alert: NewtInboxIsOld
        expr: max by (agent) (newt_inbox_age_seconds) > 120
        for: 5m
        labels: {severity: page}
        annotations:
          summary: An event for {{ $labels.agent }} has waited {{ $value | humanizeDuration }}.
          description: >-
            If newt_sessions_due is high, runners are missing or full. If newt_sessions_failing is, the app,
            an MCP server or the model is down, and the runner's log says which.

      - alert: NewtBacklogIsUnknown
        expr: absent(newt_backlog_readable == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No gateway is up and able to read Postgres.
          description: Events are probably being refused, and the other backlog alerts are blind.

      - alert: NewtModelRouteIsFailing
        expr: >-
          sum by (route) (rate(newt_model_calls_total{outcome=~"transient|down"}[5m]))
          / sum by (route) (rate(newt_model_calls_total[5m])) > 0.25
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests on route {{ $labels.route }} fail."
          description: The provider-client's log has the status. A fallback route may be carrying the load.

      - alert: NewtHasDeadEvents
        expr: max by (agent) (newt_dead_events) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value }} events for {{ $labels.agent }} got no answer."
          description: Each lists its error. Retry or withdraw them once the cause is fixed.

      - alert: NewtToolIsFailing
        expr: >-
          sum by (agent, tool) (rate(newt_tool_calls_total{status=~"error|unknown"}[15m]))
          / sum by (agent, tool) (rate(newt_tool_calls_total[15m])) > 0.5
          and sum by (agent, tool) (increase(newt_tool_calls_total[15m])) >= 10
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Most calls of {{ $labels.tool }} by {{ $labels.agent }} fail.
          description: The errors are in the sessions' histories.

      - alert: NewtWebhooksAreFailing
        expr: max by (agent) (newt_webhooks_failing) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: Webhooks for {{ $labels.agent }} are not being delivered.
          description: They are kept and tried again. The runner's log has the endpoint's status.

      - alert: NewtRunnersLoseLeases
        expr: sum(increase(newt_leases_lost_total[15m])) + sum(increase(newt_leases_taken_over_total[15m])) > 0
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: Runners keep dying, stalling or losing Postgres.
          description: Their turns resume elsewhere, each after the lease has run out.
