# A test cluster with three namenodes, and four datanodes in two racks. Its data is its own.
#
#   docker compose -f compose.ha.yaml up --wait

name: dfs-ha

x-shape: &shape
  DFS_NAMENODES: namenode,namenode-2,namenode-3
  DFS_RACKS: 2

services:
  namenode: &namenode
    extends: { file: compose.yaml, service: namenode }
    environment: *shape

  namenode-2:
    <<: *namenode
    command: container namenode namenode-2
    volumes: ["namenode-2:/data", "cluster:/cluster:ro"]

  namenode-3:
    <<: *namenode
    command: container namenode namenode-3
    volumes: ["namenode-3:/data", "cluster:/cluster:ro"]

  datanode:
    extends: { file: compose.yaml, service: datanode }
    environment: *shape
    scale: 4
    depends_on: [namenode, namenode-2, namenode-3]

  gateway:
    extends: { file: compose.yaml, service: gateway }
    environment: *shape
    depends_on: [namenode, datanode]

volumes:
  namenode:
  namenode-2:
  namenode-3:
  datanodes:
  gateway:
  cluster:
