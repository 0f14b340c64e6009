# promtool test rules: each alert is quiet at first, then fires.
rule_files: [../../deploy/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="stream-nb"}', values: 1x9 0x30}
    alert_rule_test:
      - {alertname: StreamNBDown, eval_time: 11m, exp_alerts: []}
      - alertname: StreamNBDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: stream-nb}
            exp_annotations:
              summary: Prometheus cannot scrape stream-nb.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_halted', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBHalted, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBHalted
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Learning has halted at a record; the log says which option lets it on.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_loop_stuck', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBStuck, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A loop has stopped turning.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_kafka_outage', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBKafkaOutage, eval_time: 11m, exp_alerts: []}
      - alertname: StreamNBKafkaOutage
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: A loop cannot reach Kafka.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_lag_records{stream="labeled", partition="0"}', values: 0x9 6000x30}
      - {series: 'stream_nb_lag_records{stream="labeled", partition="1"}', values: 0x9 6000x30}
    alert_rule_test:
      - {alertname: StreamNBLag, eval_time: 19m, exp_alerts: []}
      - alertname: StreamNBLag
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, stream: labeled}
            exp_annotations:
              summary: More than 10,000 records have been waiting for ten minutes.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_drifting', values: 0x9 1x14 0x9}
    alert_rule_test:
      - {alertname: StreamNBDrift, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBDrift
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Accuracy, or one class's recall, fell clearly below its past. To see whether a window would help, run evaluate --in-order --compare.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_records_rejected_total{reason="not_json"}', values: 0+6x9 600+600x30}
    alert_rule_test:
      - {alertname: StreamNBRejections, eval_time: 15m, exp_alerts: []}
      - alertname: StreamNBRejections
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Records are being rejected; the rejected topic says why.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_records_learned_total', values: 0+100x60}
      - {series: 'stream_nb_records_late_total', values: 0+10x19 200+100x40}
    alert_rule_test:
      - {alertname: StreamNBLate, eval_time: 30m, exp_alerts: []}
      - alertname: StreamNBLate
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Most labeled records are older than the window, and count nothing.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_transaction_aborts_total', values: 0x9 3+3x30}
    alert_rule_test:
      - {alertname: StreamNBAborts, eval_time: 12m, exp_alerts: []}
      - alertname: StreamNBAborts
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Transactions keep being given up.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_snapshot_age_seconds', values: 30x9 90+60x30}
    alert_rule_test:
      - {alertname: StreamNBSnapshotStale, eval_time: 20m, exp_alerts: []}
      - alertname: StreamNBSnapshotStale
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The snapshot is over ten minutes behind the model.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_ready', values: 1x9 0x30}
    alert_rule_test:
      - {alertname: StreamNBNotReady, eval_time: 20m, exp_alerts: []}
      - alertname: StreamNBNotReady
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A replica is not ready; its status page and its log say why.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_fault{kind="all_rejected"}', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBRecordsIgnored, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBRecordsIgnored
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, kind: all_rejected}
            exp_annotations:
              summary: A topic is missing, all its records are rejected, or another program takes them.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_fault{kind="records_lost"}', values: 0x9 1 0x30}
    alert_rule_test:
      - {alertname: StreamNBRecordsLost, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBRecordsLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, kind: records_lost}
            exp_annotations:
              summary: Records expired unanswered, or an output topic was truncated.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_fault{kind="offsets_reset"}', values: 0x9 1 0x30}
    alert_rule_test:
      - {alertname: StreamNBOffsetsReset, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBOffsetsReset
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, kind: offsets_reset}
            exp_annotations:
              summary: The group lost its offsets, or a topic was truncated or made again.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_fault{kind="registry_outage"}', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBRegistryOutage, eval_time: 11m, exp_alerts: []}
      - alertname: StreamNBRegistryOutage
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, kind: registry_outage}
            exp_annotations:
              summary: A loop cannot reach the schema registry.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_lag_unknown{stream="labeled"}', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBLagUnknown, eval_time: 12m, exp_alerts: []}
      - alertname: StreamNBLagUnknown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, stream: labeled}
            exp_annotations:
              summary: A topic's lag is not known, so the alert on it cannot fire.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_throttled_seconds_total', values: 0x9 50+50x30}
    alert_rule_test:
      - {alertname: StreamNBThrottled, eval_time: 15m, exp_alerts: []}
      - alertname: StreamNBThrottled
        eval_time: 28m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A quota holds predictions back for most of the time.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_join_pairs_total', values: 0+100x120}
      - {series: 'stream_nb_join_labels_unmatched_total', values: 0+1x60 100+50x59}
    alert_rule_test:
      - {alertname: StreamNBLabelsUnmatched, eval_time: 60m, exp_alerts: []}
      - alertname: StreamNBLabelsUnmatched
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Many labels have no input within --label-wait; the rejected topic has them.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_join_waiting_records{stream="labels"}', values: 0+1x150}
      - {series: 'stream_nb_join_pairs_total', values: 0+1x60 60x89}
      - {series: 'stream_nb_join_standby', values: 0x150}
    alert_rule_test:
      - {alertname: StreamNBNothingJoined, eval_time: 100m, exp_alerts: []}
      - alertname: StreamNBNothingJoined
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, stream: labels}
            exp_annotations:
              summary: Labels keep coming, and none has the id of an input.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_fault{kind="store_outage"}', values: 0x9 1x30}
    alert_rule_test:
      - {alertname: StreamNBSnapshotFailing, eval_time: 14m, exp_alerts: []}
      - alertname: StreamNBSnapshotFailing
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, kind: store_outage}
            exp_annotations:
              summary: The snapshot cannot be saved or reloaded; the log and the page say why.
  # a and b agree, are at different offsets, disagree at 10m and 11m, and move on. c lags.
  - interval: 1m
    input_series:
      - {series: 'stream_nb_checkpoint_offsets_hash{job="j", instance="a"}', values: 1x4 2x4 4x1 5x20}
      - {series: 'stream_nb_checkpoint_offsets_hash{job="j", instance="b"}', values: 1x4 3x4 4x1 6x20}
      - {series: 'stream_nb_checkpoint_offsets_hash{job="j", instance="c"}', values: 1x32}
      - {series: 'stream_nb_checkpoint_digest{job="j", instance="a"}', values: 7x4 8x4 281474976710654x22}
      - {series: 'stream_nb_checkpoint_digest{job="j", instance="b"}', values: 7x4 9x4 281474976710655x22}
      - {series: 'stream_nb_checkpoint_digest{job="j", instance="c"}', values: 7x32}
    alert_rule_test:
      - {alertname: StreamNBReplicasDisagree, eval_time: 9m, exp_alerts: []}
      - alertname: StreamNBReplicasDisagree
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: j}
            exp_annotations:
              summary: Replicas have different counts at the same offsets; run replay --check on each.
