# docs/kubernetes.md is the guide.

# No image is published: build deploy/compose/Dockerfile and push it to your registry.
image:
  repository: ""
  tag: "" # the chart's appVersion if empty
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The text of server.toml: --set-file config=server.toml. The chart sets the addresses and the times to drain.
config: ""

# A Secret of yours. It has NEWT_DATABASE_URL, NEWT_CLUSTER_TOKEN, and the keys that `secrets` lists below.
secretName: newt

# How long a stopping replica lets its tool calls finish. The default is that of tools.total_seconds.
drainSeconds: 600

dns:
  domain: cluster.local

# `secrets` are keys of the Secret, each given as the variable of its name. `replicas` is the least number
# while autoscaling is on. A replica uses one core at most, and `cpu` is a percentage of its request.
gateway:
  secrets: [NEWT_TOKEN]
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpu: 120}
  resources: &resources
    requests: {cpu: 500m, memory: 256Mi}
runner:
  secrets: [] # the app's token, if an agent has a webhook
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpu: 120}
  # An external metric of the sessions that wait for a runner, and how many of them call for one more.
  backlog: {enabled: true, metric: newt_sessions_due, perReplica: 10}
  resources:
    # The runner needs 512Mi. Two converters of files, which run only on demand, may each take 1Gi.
    requests: {cpu: 500m, memory: 2560Mi}
toolhost:
  secrets: [NEWT_APP_TOKEN] # and the other MCP servers' tokens and OAuth secrets
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpu: 120}
  resources: *resources
providerClient:
  secrets: [NEWT_APP_TOKEN] # and the models' keys
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 10, cpu: 120}
  resources: *resources

envoy:
  image: envoyproxy/envoy:v1.40.2
  replicas: 2
  autoscaling: {enabled: true, maxReplicas: 6, cpu: 200}
  resources:
    requests: {cpu: 500m, memory: 128Mi}
  endpoints: # the container beside Envoy that tells it where the replicas are
    resources:
      requests: {cpu: 10m, memory: 48Mi}

nats:
  url: "" # such as nats://nats.example:4222, with NEWT_CLUSTER_TOKEN as its token. If empty, one is included
  image: nats:2.15-alpine
  resources:
    requests: {cpu: 100m, memory: 64Mi}

service:
  type: ClusterIP
  annotations: {}

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecretName: ""
  # These are for ingress-nginx. Another controller needs its own for the same ends.
  annotations:
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-read-timeout: "3600" # of silence, and a feed is silent for 15 s at most
    # newt has its own limits on bodies. They work only if nginx does not first save each body to its disk.
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/enable-access-log: "false" # a query string may hold a session token

networkPolicy:
  enabled: true
  # Toolhosts and provider-clients may call any address, but not these ports: Postgres, PgBouncer and NATS.
  closedPorts: [5432, 6432, 4222]
