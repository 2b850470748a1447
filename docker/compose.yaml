# A namenode, three datanodes and a gateway, each with an address and a volume of its own.
# The keys are made at the first start, and live in the volumes.

x-node: &node
  image: ${DFS_IMAGE:-dfs}
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-member: &member
  <<: *node
  # The namenode's service builds the image.
  pull_policy: never
  depends_on:
    namenode:
      condition: service_healthy

x-datanode: &datanode
  <<: *member
  command: datanode --dir /data --join namenode:8020 --secret-file /secret/join-secret

services:
  namenode:
    <<: *node
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args: [RUST_IMAGE, RUNTIME_IMAGE]
    entrypoint: [sh, -ec]
    command:
      - |
        test -e /data/client.toml || dfs init --dir /data --advertise namenode:8020
        cp /data/join-secret /secret/
        exec dfs namenode --dir /data
    environment:
      DFS_CONFIG: /data/client.toml
    healthcheck:
      test: [CMD, dfs, -test, -d, /]
      interval: 2s
      start_period: 10m
    volumes: ["namenode:/data", "secret:/secret"]

  datanode-1:
    <<: *datanode
    volumes: ["datanode-1:/data", "secret:/secret:ro"]

  datanode-2:
    <<: *datanode
    volumes: ["datanode-2:/data", "secret:/secret:ro"]

  datanode-3:
    <<: *datanode
    volumes: ["datanode-3:/data", "secret:/secret:ro"]

  gateway:
    <<: *member
    # Plain HTTP crosses only this project's network, and is published on loopback alone.
    command: >-
      gateway --dir /data --join namenode:8020 --secret-file /secret/join-secret
      --listen 0.0.0.0:9870 -D dfs.webhdfs.insecure.http=true
    ports: ["127.0.0.1:${WEBHDFS_PORT-9870}:9870"]
    volumes: ["gateway:/data", "secret:/secret:ro"]

volumes:
  namenode:
  datanode-1:
  datanode-2:
  datanode-3:
  gateway:
  secret:
