rule_files: [../../config/alerts.yml]
tests:
  - name: a group is reported as stuck or as behind, never as both, and a healthy one not at all
    interval: 1m
    input_series:
      - {series: 'millrace_group_stuck{stream="s",group="stuck"}', values: 1x10}
      - {series: 'millrace_group_stuck{stream="s",group="slow"}', values: 0x10}
      - {series: 'millrace_group_stuck{stream="s",group="fine"}', values: 0x10}
      - {series: 'millrace_group_oldest_unread_age_seconds{stream="s",group="stuck"}', values: 600x10}
      - {series: 'millrace_group_oldest_unread_age_seconds{stream="s",group="slow"}', values: 600x10}
      - {series: 'millrace_group_oldest_unread_age_seconds{stream="s",group="fine"}', values: 2x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: MillraceGroupStuck}
      - eval_time: 6m
        alertname: MillraceGroupStuck
        exp_alerts:
          - exp_labels: {severity: warning, stream: s, group: stuck}
            exp_annotations: {summary: Group stuck of s is stuck., description: The console says why.}
      - eval_time: 6m
        alertname: MillraceGroupBehind
        exp_alerts:
          - exp_labels: {severity: warning, stream: s, group: slow}
            exp_annotations: {summary: Group slow of s is 10m 0s behind.}

  - name: a disk that is filling is reported before it is nearly full, and a steady one is not
    interval: 1m
    input_series:
      - {series: 'millrace_disk_size_bytes{instance="filling"}', values: 1000x60}
      - {series: 'millrace_disk_free_bytes{instance="filling"}', values: 420-2x60}
      - {series: 'millrace_disk_size_bytes{instance="steady"}', values: 1000x60}
      - {series: 'millrace_disk_free_bytes{instance="steady"}', values: 300x60}
    alert_rule_test:
      - eval_time: 1h
        alertname: MillraceDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: filling}
            exp_annotations: {summary: "filling is running out of disk: 30% is free."}
