# Prometheus rules, for a scrape job named stream-nb.
groups:
  - name: stream-nb
    rules:
      - alert: StreamNBDown
        expr: up{job="stream-nb"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot scrape stream-nb.

      - alert: StreamNBHalted
        expr: stream_nb_halted == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Learning has halted at a record; the log says which option lets it on.

      - alert: StreamNBStuck
        expr: stream_nb_loop_stuck == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A loop has stopped turning.

      - alert: StreamNBKafkaOutage
        expr: stream_nb_kafka_outage == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A loop cannot reach Kafka.

      - alert: StreamNBLag
        expr: sum without (partition) (stream_nb_lag_records) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 10,000 records have been waiting for ten minutes.

      - alert: StreamNBDrift
        expr: stream_nb_drifting == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Accuracy, or one class's recall, fell clearly below its past. To see whether a window would help, run evaluate --in-order --compare.

      - alert: StreamNBRejections
        expr: sum without (reason) (rate(stream_nb_records_rejected_total[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Records are being rejected; the rejected topic says why.

      - alert: StreamNBLate
        expr: rate(stream_nb_records_late_total[15m]) > rate(stream_nb_records_learned_total[15m]) / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most labeled records are older than the window, and count nothing.

      - alert: StreamNBAborts
        expr: increase(stream_nb_transaction_aborts_total[10m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Transactions keep being given up.

      - alert: StreamNBSnapshotStale
        expr: stream_nb_snapshot_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The snapshot is over ten minutes behind the model.

      - alert: StreamNBSnapshotFailing
        expr: stream_nb_fault{kind=~"store_outage|snapshot_conflict|snapshot_unusable"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The snapshot cannot be saved or reloaded; the log and the page say why.

      # The first count_values turns each replica's hash of offsets into a label.
      - alert: StreamNBReplicasDisagree
        expr: >-
          count by (job) (count by (job, offsets) (count_values by (job, offsets) ("digest",
            count_values without () ("offsets", stream_nb_checkpoint_offsets_hash)
            * ignoring (offsets) group_left () stream_nb_checkpoint_digest
          )) > 1)
        keep_firing_for: 1h
        labels: {severity: critical}
        annotations:
          summary: Replicas have different counts at the same offsets; run replay --check on each.

      - alert: StreamNBNotReady
        expr: stream_nb_ready == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A replica is not ready; its status page and its log say why.

      - alert: StreamNBRecordsIgnored
        expr: stream_nb_fault{kind=~"topic_missing|all_rejected|group_shared"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A topic is missing, all its records are rejected, or another program takes them.

      - alert: StreamNBRecordsLost
        expr: max_over_time(stream_nb_fault{kind="records_lost"}[1h]) == 1
        labels: {severity: critical}
        annotations:
          summary: Records expired unanswered, or an output topic was truncated.

      - alert: StreamNBOffsetsReset
        expr: max_over_time(stream_nb_fault{kind=~"offsets_reset|topic_recreated"}[1h]) == 1
        labels: {severity: warning}
        annotations:
          summary: The group lost its offsets, or a topic was truncated or made again.

      - alert: StreamNBRegistryOutage
        expr: stream_nb_fault{kind="registry_outage"} == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A loop cannot reach the schema registry.

      - alert: StreamNBLagUnknown
        expr: stream_nb_lag_unknown == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A topic's lag is not known, so the alert on it cannot fire.

      - alert: StreamNBThrottled
        expr: rate(stream_nb_throttled_seconds_total[5m]) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A quota holds predictions back for most of the time.

      - alert: StreamNBLabelsUnmatched
        expr: >-
          increase(stream_nb_join_labels_unmatched_total[1h])
          > 0.05 * increase(stream_nb_join_pairs_total[1h])
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many labels have no input within --label-wait; the rejected topic has them.

      - alert: StreamNBNothingJoined
        expr: >-
          delta(stream_nb_join_waiting_records{stream="labels"}[30m]) > 0
          and ignoring (stream) increase(stream_nb_join_pairs_total[30m]) == 0
          and ignoring (stream) max_over_time(stream_nb_join_standby[30m]) == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Labels keep coming, and none has the id of an input.
