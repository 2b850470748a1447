# Example alerts, for a scrape job named "dfs". alerts.test.yml tests them.
groups:
  - name: dfs
    rules:
      - alert: DfsNoLeader
        expr: absent(dfs_raft_leader{job="dfs"} == 1)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No namenode leads, so nothing can be read or written."
          fix: "Start a majority of the namenodes, then run `dfs doctor`."
      - alert: DfsMissingBlocks
        expr: max by (job) (dfs_missing_blocks) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Some blocks cannot be read."
          fix: "Bring back the datanodes and disks that are away. `dfs fsck /` names the files."
      - alert: DfsUnderReplicated
        expr: max by (job) (dfs_under_replicated_blocks) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Repair is not catching up."
          fix: "Add a datanode or free some space; `dfs admin report` shows which is lacking."
      - alert: DfsDatanodeDead
        expr: max by (job) (dfs_datanodes{state="dead"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A datanode is dead."
          fix: "`dfs admin datanodes` names it. Start it, or use `dfs admin remove-node`."
      - alert: DfsNodeDown
        expr: up{job="dfs"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          fix: "Start it, or read its log."
      - alert: DfsNodeNotReady
        expr: dfs_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but cannot do its work."
          fix: "Its /readyz says why."
      - alert: DfsDiskFailed
        expr: dfs_datanode_failed_disks > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a data directory out of use."
          fix: "`dfs doctor` names it and gives the cause."
      - alert: DfsNearlyFull
        expr: max by (job) (dfs_available_bytes / dfs_capacity_bytes) < 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The cluster has less than a tenth of its space free."
          fix: "Delete files, or add a datanode."
      - alert: DfsNamenodeDiskFull
        expr: dfs_namenode_reserve_reached == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down to its reserve, and refuses new files while it leads."
          fix: "Free some space on the namenode's disk."
      - alert: DfsReplicasDamaged
        expr: increase(dfs_datanode_orders_total{order="verify",outcome="damaged"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has found replicas that fail their checksums."
          fix: "They are replaced by themselves. Check its disks and its memory."
      - alert: DfsPacketLoss
        expr: rate(dfs_quic_lost_packets_total[5m]) / rate(dfs_quic_sent_packets_total[5m]) > 0.05 and rate(dfs_quic_sent_packets_total[5m]) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} loses over 5% of the packets that it sends."
          fix: "Run `dfs doctor`, which checks socket buffers and MTUs."
      - alert: DfsDescriptorsRunningOut
        expr: process_open_fds{job="dfs"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of descriptors."
          fix: "Raise its limit on open files, and restart it."
      - alert: DfsCertificateNotRenewed
        expr: dfs_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has a certificate that expires within a week."
          fix: "It should have renewed itself. Read its log, and check its clock with `dfs doctor`."
