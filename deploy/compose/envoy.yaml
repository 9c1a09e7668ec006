# The front door (7878 HTTP, 7879 gRPC), and the balancer through which runners reach toolhosts (7881) and
# provider-clients (7882). Envoy checks no tokens: the services do.

admin:
  address: {socket_address: {address: 127.0.0.1, port_value: 9901}} # this container only

static_resources:
  listeners:
    - name: http
      address: {socket_address: {address: 0.0.0.0, port_value: 7878}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": &manager type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: http
                request_headers_timeout: 30s
                max_request_headers_kb: 64
                # A feed sends a keep-alive every 15 s, so this ends only those whose reader has stopped.
                stream_idle_timeout: 300s
                # A session's key may be `..` or hold `%2F`. The gateway must see the path as it was sent.
                normalize_path: false
                path_with_escaped_slashes_action: KEEP_UNCHANGED
                route_config:
                  virtual_hosts:
                    - name: gateway
                      domains: ["*"]
                      # Only what reached no replica goes to another, so that a restart fails nothing. Add no
                      # other condition: a tool call that may have started must never be sent again.
                      retry_policy: &unsent
                        retry_on: connect-failure,refused-stream,reset-before-request
                        num_retries: 3
                        host_selection_retry_max_attempts: 10
                        retry_host_predicate: &elsewhere
                          - name: envoy.retry_host_predicates.previous_hosts
                            typed_config:
                              "@type": type.googleapis.com/envoy.extensions.retry.host.previous_hosts.v3.PreviousHostsPredicate
                      routes:
                        # A stopping gateway may close a connection just as a request goes down it. A read
                        # is safe to send twice, and so is an event, which has an id.
                        - match: {prefix: /, headers: [{name: ":method", string_match: {exact: GET}}]}
                          route: &repeatable
                            cluster: gateway
                            timeout: 0s
                            retry_policy:
                              retry_on: connect-failure,reset
                              num_retries: 3
                              host_selection_retry_max_attempts: 10
                              retry_host_predicate: *elsewhere
                        - match: {safe_regex: {regex: "/v1/agents/[^/]*/sessions/[^/]*/events"}}
                          route: *repeatable
                        - match: {prefix: /}
                          route: {cluster: gateway, timeout: 0s}
                # Callers' x-envoy-* headers are dropped, so they cannot ask for retries or timeouts.
                use_remote_address: true
                local_reply_config: # Envoy's own errors, in the API's form
                  body_format: {json_format: {error: "%LOCAL_REPLY_BODY%"}}
                http_filters: &router
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
                      suppress_envoy_headers: true
                access_log:
                  - name: envoy.access_loggers.stdout
                    typed_config: &log
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        omit_empty_values: true
                        json_format: # no header and no query string: both carry tokens
                          time: "%START_TIME%"
                          method: "%REQ(:METHOD)%"
                          path: "%PATH(NQ:PATH)%"
                          status: "%RESPONSE_CODE%"
                          grpc_status: "%GRPC_STATUS%"
                          flags: "%RESPONSE_FLAGS%"
                          duration_ms: "%DURATION%"
                          upstream: "%UPSTREAM_HOST%"

    - name: grpc
      address: {socket_address: {address: 0.0.0.0, port_value: 7879}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": *manager
                stat_prefix: grpc
                request_headers_timeout: 30s
                stream_idle_timeout: 0s # a stream may be silent for days, so pings find dead peers
                http2_protocol_options:
                  connection_keepalive: {interval: 60s, timeout: 60s}
                route_config:
                  virtual_hosts:
                    - name: gateway-grpc
                      domains: ["*"]
                      retry_policy: *unsent
                      routes: [{match: {prefix: /}, route: {cluster: gateway-grpc, timeout: 0s}}]
                use_remote_address: true
                http_filters: *router
                access_log: [{name: envoy.access_loggers.stdout, typed_config: *log}]

    - name: toolhost
      address: {socket_address: {address: 0.0.0.0, port_value: 7881}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": *manager
                stat_prefix: toolhost
                stream_idle_timeout: 0s
                http2_protocol_options: &from_runner
                  max_concurrent_streams: 100000 # all of a runner's streams share one connection
                  connection_keepalive: &keepalive {interval: 10s, timeout: 10s}
                route_config:
                  virtual_hosts:
                    - name: toolhost
                      domains: ["*"]
                      retry_policy: *unsent
                      routes:
                        # Watches never end. They are counted apart, so that a stopping Envoy can wait for calls alone.
                        - match: {path: /newt.v1.MultiplexService/Watches}
                          route: {cluster: toolhost-watches, timeout: 0s}
                        - match: {prefix: /}
                          route: {cluster: toolhost, timeout: 0s}
                http_filters: *router
                access_log: &failures
                  - name: envoy.access_loggers.stdout
                    filter: {response_flag_filter: {flags: [UH, UF, UC, UR, UO, UPE]}}
                    typed_config: *log

    - name: provider-client
      address: {socket_address: {address: 0.0.0.0, port_value: 7882}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": *manager
                stat_prefix: provider_client
                stream_idle_timeout: 0s
                http2_protocol_options: *from_runner
                route_config:
                  virtual_hosts:
                    - name: provider-client
                      domains: ["*"]
                      retry_policy: *unsent
                      routes: [{match: {prefix: /}, route: {cluster: provider-client, timeout: 0s}}]
                http_filters: *router
                access_log: *failures

  clusters:
    - name: gateway
      load_assignment:
        cluster_name: gateway
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: gateway, port_value: 7878}}}}]}]
      cluster_type: &replicas # DNS gives the address of every replica
        name: envoy.cluster.dns
        typed_config:
          "@type": type.googleapis.com/envoy.extensions.clusters.dns.v3.DnsCluster
          dns_lookup_family: V4_ONLY
          dns_refresh_rate: 1s
      ignore_health_on_host_removal: true
      connect_timeout: 2s
      lb_policy: LEAST_REQUEST
      common_lb_config: &balancing
        healthy_panic_threshold: {value: 1} # unhealthy replicas are tried only when there is no other
        # By default a replica that is back gets no calls for another second, when the next one may be down.
        update_merge_window: 0s
      circuit_breakers: &raised # the defaults stop at 1,024 feeds
        thresholds:
          - {max_connections: 100000, max_pending_requests: 100000, max_requests: 100000, max_retries: 100000}
      health_checks:
        - http_health_check: {path: /healthz}
          interval: 2s
          no_traffic_interval: 2s
          timeout: 5s
          healthy_threshold: 1
          unhealthy_threshold: 1
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": &protocol type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options: {idle_timeout: 300s} # before the gateway closes an idle connection
          explicit_http_config: {http_protocol_options: {}}

    - name: gateway-grpc
      load_assignment:
        cluster_name: gateway-grpc
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: gateway, port_value: 7879}}}}]}]
      cluster_type: *replicas
      ignore_health_on_host_removal: true
      connect_timeout: 2s
      lb_policy: LEAST_REQUEST
      common_lb_config: *balancing
      circuit_breakers: *raised
      health_checks: &grpc_health
        - grpc_health_check: {}
          interval: 0.5s
          no_traffic_interval: 0.5s
          timeout: 5s
          healthy_threshold: 1
          unhealthy_threshold: 1
      typed_extension_protocol_options: &grpc
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": *protocol
          explicit_http_config: {http2_protocol_options: {connection_keepalive: *keepalive}}

    - name: toolhost
      load_assignment:
        cluster_name: toolhost
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: toolhost, port_value: 7881}}}}]}]
      cluster_type: *replicas
      ignore_health_on_host_removal: true
      connect_timeout: 2s
      lb_policy: LEAST_REQUEST
      common_lb_config: *balancing
      circuit_breakers: *raised
      health_checks: *grpc_health
      typed_extension_protocol_options: *grpc

    - name: toolhost-watches
      load_assignment:
        cluster_name: toolhost-watches
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: toolhost, port_value: 7881}}}}]}]
      cluster_type: *replicas
      ignore_health_on_host_removal: true
      connect_timeout: 2s
      lb_policy: LEAST_REQUEST
      common_lb_config: *balancing
      circuit_breakers: *raised
      health_checks: *grpc_health
      typed_extension_protocol_options: *grpc

    - name: provider-client
      load_assignment:
        cluster_name: provider-client
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: provider-client, port_value: 7882}}}}]}]
      cluster_type: *replicas
      ignore_health_on_host_removal: true
      connect_timeout: 2s
      lb_policy: LEAST_REQUEST
      common_lb_config: *balancing
      circuit_breakers: *raised
      health_checks: *grpc_health
      typed_extension_protocol_options: *grpc
