# Prometheus alert rules for Millrace. Name this file under rule_files, and call the scrape job
# "millrace". docs/monitoring.md describes the metrics.
groups:
  - name: millrace-server
    rules:
      - alert: MillraceDown
        expr: up{job="millrace"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: MillraceDiskFull
        expr: millrace_disk_full == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses new entries: its disk is full."
          description: Trim or delete streams, or make the disk larger.

      - alert: MillraceDiskFilling
        expr: |
          millrace_disk_free_bytes / millrace_disk_size_bytes < 0.1
          or (
            millrace_disk_free_bytes / millrace_disk_size_bytes < 0.4
            and predict_linear(millrace_disk_free_bytes[1h], 4 * 3600) < 0
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is running out of disk: {{ $value | humanizePercentage }} is free."

      - alert: MillraceDataDamaged
        expr: millrace_damaged_segments > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has met damaged data."
          description: The log names the file. Run millrace check on the data directory.

      - alert: MillraceMaintenanceFailing
        expr: increase(millrace_maintenance_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps failing at checkpoints or compaction."
          description: The log and the console give the cause.

      - alert: MillraceSlowSyncs
        expr: histogram_quantile(0.99, rate(millrace_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One sync in 100 takes over {{ $value | humanizeDuration }} on {{ $labels.instance }}."

      - alert: MillraceNearMaxClients
        expr: millrace_clients / millrace_max_clients > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of maxclients."

  - name: millrace-queues
    rules:
      - alert: MillraceGroupStuck
        expr: millrace_group_stuck == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.stream }} is stuck."
          description: The console says why.

      - alert: MillraceGroupBehind
        expr: millrace_group_oldest_unread_age_seconds > 300 unless millrace_group_stuck == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.stream }} is {{ $value | humanizeDuration }} behind."

      - alert: MillraceDeadLetters
        expr: increase(millrace_group_dead_lettered_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} of {{ $labels.stream }} has given up on entries."

      - alert: MillraceStreamRefusing
        expr: increase(millrace_stream_refused_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} is at its MAX-LEN or MAX-BYTES, and refuses entries."

      - alert: MillraceDroppedUnread
        expr: increase(millrace_stream_dropped_unread_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A policy removed entries of {{ $labels.stream }} that a group had not read."
