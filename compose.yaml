# A test cluster: a namenode, three datanodes and a gateway. docs/docker.md has the rest.
#
#   docker compose up --wait
#   docker compose exec -T gateway dfs token print | dfs login http://localhost:9870

name: dfs

x-node: &node
  image: ${DFS_IMAGE:-dfs}${DFS_PYTHON:+-python}${DFS_PYTHON:-}
  # The gateway's service builds it.
  pull_policy: never
  environment:
    DFS_AUTH: ${DFS_AUTH:-}
    DFS_CONFIG: /cluster/client.toml
  healthcheck:
    test: [CMD, dfs, container, health]
    interval: 2s
    start_period: 2m
  # The name of a stopped container is passed on to the host's resolver, which may never answer.
  dns_opt: ["timeout:1", "attempts:1"]
  stop_grace_period: 1m
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Nodes can start in any order. With `depends_on` the namenode stops last, and hears the others go.
services:
  namenode:
    <<: *node
    command: container namenode
    volumes: ["namenode:/data", "cluster:/cluster"]

  datanode:
    <<: *node
    command: container datanode
    scale: 3
    depends_on: [namenode]
    volumes: ["datanodes:/data", "cluster:/cluster:ro"]

  gateway:
    <<: *node
    build:
      dockerfile: docker/Dockerfile
      args: [DFS_BINARY, DFS_PYTHON, DEBIAN_IMAGE, PYTHON_IMAGE, RUST_IMAGE]
    command: container gateway
    depends_on: [namenode, datanode]
    ports: ["127.0.0.1:${DFS_PORT-9870}:9870"]
    volumes: ["gateway:/data", "cluster:/cluster:ro"]

volumes:
  namenode:
  datanodes:
  gateway:
  cluster:
