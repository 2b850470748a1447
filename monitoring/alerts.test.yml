# promtool test rules monitoring/alerts.test.yml
# Each alert is quiet at minute 19, and fires by minute 59.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'dfs_raft_leader{job="dfs",instance="a"}', values: 1x20 0x40}
    alert_rule_test:
      - {alertname: DfsNoLeader, eval_time: 19m}
      - alertname: DfsNoLeader
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No namenode leads, so nothing can be read or written."
              fix: "Start a majority of the namenodes, then run `dfs doctor`."
  - interval: 1m
    input_series:
      - {series: 'dfs_missing_blocks{job="dfs",instance="a"}', values: 0x20 3x40}
    alert_rule_test:
      - {alertname: DfsMissingBlocks, eval_time: 19m}
      - alertname: DfsMissingBlocks
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical, job: dfs}
            exp_annotations:
              summary: "Some blocks cannot be read."
              fix: "Bring back the datanodes and disks that are away. `dfs fsck /` names the files."
  - interval: 1m
    input_series:
      - {series: 'dfs_under_replicated_blocks{job="dfs",instance="a"}', values: 5x15 0x5 5x40}
    alert_rule_test:
      - {alertname: DfsUnderReplicated, eval_time: 19m}
      - alertname: DfsUnderReplicated
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs}
            exp_annotations:
              summary: "Repair is not catching up."
              fix: "Add a datanode or free some space; `dfs admin report` shows which is lacking."
  - interval: 1m
    input_series:
      - {series: 'dfs_datanodes{state="dead",job="dfs",instance="a"}', values: 0x20 1x40}
      - {series: 'dfs_datanodes{state="live",job="dfs",instance="a"}', values: 3x60}
    alert_rule_test:
      - {alertname: DfsDatanodeDead, eval_time: 19m}
      - alertname: DfsDatanodeDead
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs}
            exp_annotations:
              summary: "A datanode is dead."
              fix: "`dfs admin datanodes` names it. Start it, or use `dfs admin remove-node`."
  - interval: 1m
    input_series:
      - {series: 'up{job="dfs",instance="a"}', values: 1x20 0x40}
    alert_rule_test:
      - {alertname: DfsNodeDown, eval_time: 19m}
      - alertname: DfsNodeDown
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a}
            exp_annotations:
              summary: "a cannot be scraped."
              fix: "Start it, or read its log."
  - interval: 1m
    input_series:
      - {series: 'dfs_ready{role="datanode",job="dfs",instance="a"}', values: 0x2 1x18 0x40}
    alert_rule_test:
      - {alertname: DfsNodeNotReady, eval_time: 19m}
      - alertname: DfsNodeNotReady
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a, role: datanode}
            exp_annotations:
              summary: "a runs, but cannot do its work."
              fix: "Its /readyz says why."
  - interval: 1m
    input_series:
      - {series: 'dfs_datanode_failed_disks{job="dfs",instance="a"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: DfsDiskFailed, eval_time: 19m}
      - alertname: DfsDiskFailed
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a}
            exp_annotations:
              summary: "a has a data directory out of use."
              fix: "`dfs doctor` names it and gives the cause."
  - interval: 1m
    input_series:
      - {series: 'dfs_available_bytes{job="dfs",instance="a"}', values: 50x20 5x40}
      - {series: 'dfs_capacity_bytes{job="dfs",instance="a"}', values: 100x60}
    alert_rule_test:
      - {alertname: DfsNearlyFull, eval_time: 19m}
      - alertname: DfsNearlyFull
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs}
            exp_annotations:
              summary: "The cluster has less than a tenth of its space free."
              fix: "Delete files, or add a datanode."
  - interval: 1m
    input_series:
      - {series: 'dfs_namenode_reserve_reached{job="dfs",instance="a"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: DfsNamenodeDiskFull, eval_time: 19m}
      - alertname: DfsNamenodeDiskFull
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: critical, job: dfs, instance: a}
            exp_annotations:
              summary: "a is down to its reserve, and refuses new files while it leads."
              fix: "Free some space on the namenode's disk."
  - interval: 1m
    input_series:
      - {series: 'dfs_datanode_orders_total{order="verify",outcome="damaged",job="dfs",instance="a"}', values: 0x30 2x30}
    alert_rule_test:
      - {alertname: DfsReplicasDamaged, eval_time: 19m}
      - alertname: DfsReplicasDamaged
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a, order: verify, outcome: damaged}
            exp_annotations:
              summary: "a has found replicas that fail their checksums."
              fix: "They are replaced by themselves. Check its disks and its memory."
  - interval: 1m
    input_series:
      - {series: 'dfs_quic_sent_packets_total{job="dfs",instance="a"}', values: 0+60000x60}
      - {series: 'dfs_quic_lost_packets_total{job="dfs",instance="a"}', values: 0x20 0+6000x40}
    alert_rule_test:
      - {alertname: DfsPacketLoss, eval_time: 19m}
      - alertname: DfsPacketLoss
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a}
            exp_annotations:
              summary: "a loses over 5% of the packets that it sends."
              fix: "Run `dfs doctor`, which checks socket buffers and MTUs."
  - interval: 1m
    input_series:
      - {series: 'process_open_fds{job="dfs",instance="a"}', values: 100x20 900x40}
      - {series: 'process_max_fds{job="dfs",instance="a"}', values: 1024x60}
    alert_rule_test:
      - {alertname: DfsDescriptorsRunningOut, eval_time: 19m}
      - alertname: DfsDescriptorsRunningOut
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a}
            exp_annotations:
              summary: "a is running out of descriptors."
              fix: "Raise its limit on open files, and restart it."
  - interval: 1m
    input_series:
      - {series: 'dfs_certificate_expiry_timestamp_seconds{job="dfs",instance="a"}', values: 606600x60}
    alert_rule_test:
      - {alertname: DfsCertificateNotRenewed, eval_time: 19m}
      - alertname: DfsCertificateNotRenewed
        eval_time: 59m
        exp_alerts:
          - exp_labels: {severity: warning, job: dfs, instance: a}
            exp_annotations:
              summary: "a has a certificate that expires within a week."
              fix: "It should have renewed itself. Read its log, and check its clock with `dfs doctor`."
