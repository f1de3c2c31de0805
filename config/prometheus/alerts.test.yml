# promtool test rules alerts.test.yml: each alert stays quiet, then fires, and a restart (`stale`) does not stop it.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="tastemaker"}', values: 1x4 0 0 0 1 0 0 0 1 0 0 }
    alert_rule_test:
      - { eval_time: 4m, alertname: TastemakerDown }
      - eval_time: 9m
        alertname: TastemakerDown
        exp_alerts:
          - exp_labels: { severity: critical, job: tastemaker }
            exp_annotations: { summary: A replica does not answer. }
  - interval: 1m
    input_series:
      - { series: 'tastemaker_database_up{job="tastemaker"}', values: 1x4 0x10 }
    alert_rule_test:
      - { eval_time: 4m, alertname: TastemakerDatabaseDown }
      - eval_time: 9m
        alertname: TastemakerDatabaseDown
        exp_alerts:
          - exp_labels: { severity: critical, job: tastemaker }
            exp_annotations: { summary: A replica cannot write to the database. }
  - interval: 1m
    input_series:
      - { series: 'tastemaker_http_requests_total{job="tastemaker",status="200"}', values: 0+100x40 }
      - { series: 'tastemaker_http_requests_total{job="tastemaker",status="503"}', values: 0x15 5+5x24 }
    alert_rule_test:
      - { eval_time: 15m, alertname: TastemakerErrors }
      - eval_time: 35m
        alertname: TastemakerErrors
        exp_alerts:
          - exp_labels: { severity: critical, job: tastemaker }
            exp_annotations: { summary: Over 1% of requests fail. }
  - interval: 1m
    input_series:
      - { series: 'tastemaker_follower_lag_seconds{job="tastemaker"}', values: 0+60x30 }
      - { series: 'tastemaker_database_up{job="tastemaker"}', values: 0x15 1x14 }
    alert_rule_test:
      - { eval_time: 15m, alertname: TastemakerFollowerBehind }
      - eval_time: 25m
        alertname: TastemakerFollowerBehind
        exp_alerts:
          - exp_labels: { severity: warning, job: tastemaker }
            exp_annotations: { summary: A replica answers from stale rows. }
  - interval: 1m
    input_series:
      - { series: 'tastemaker_drift_alarm{job="tastemaker"}', values: 1x20 0 1x10 stale _x3 1x30 }
    alert_rule_test:
      - { eval_time: 40m, alertname: TastemakerDrift }
      - eval_time: 60m
        alertname: TastemakerDrift
        exp_alerts:
          - exp_labels: { severity: warning, job: tastemaker }
            exp_annotations: { summary: New ratings disagree with the model. }
  - interval: 1m
    input_series:
      # The trainer is killed, and comes back as a new process.
      - { series: 'tastemaker_last_training_failure_timestamp_seconds{job="tastemaker"}', values: _x11 660x3 stale _x3 660x70 }
    alert_rule_test:
      - { eval_time: 9m, alertname: TastemakerTrainingFailed }
      - { eval_time: 75m, alertname: TastemakerTrainingFailed }
      - eval_time: 17m
        alertname: TastemakerTrainingFailed
        exp_alerts:
          - exp_labels: { severity: warning, job: tastemaker }
            exp_annotations: { summary: A training run failed or its model was refused. }
  - interval: 5m
    input_series:
      - { series: 'tastemaker_last_training_timestamp_seconds{job="tastemaker"}', values: 0x760 }
      - { series: 'tastemaker_untrained_changes{job="tastemaker"}', values: 0x660 7x40 stale 7x60 }
    alert_rule_test:
      - { eval_time: 54h, alertname: TastemakerModelStale }
      - eval_time: 60h
        alertname: TastemakerModelStale
        exp_alerts:
          - exp_labels: { severity: warning, job: tastemaker }
            exp_annotations: { summary: Rows have changed but no model has been accepted for two days. }
  - interval: 5m
    input_series:
      - { series: 'tastemaker_model_pinned{job="tastemaker"}', values: 1x150 stale 1x170 }
    alert_rule_test:
      - { eval_time: 23h, alertname: TastemakerPinned }
      - eval_time: 25h
        alertname: TastemakerPinned
        exp_alerts:
          - exp_labels: { severity: info, job: tastemaker }
            exp_annotations: { summary: A version has been pinned for a day. }
  - interval: 1m
    input_series:
      - { series: 'tastemaker_list_alarm{job="tastemaker"}', values: 1x20 0 1x10 stale _x3 1x30 }
    alert_rule_test:
      - { eval_time: 40m, alertname: TastemakerListsMissing }
      - eval_time: 60m
        alertname: TastemakerListsMissing
        exp_alerts:
          - exp_labels: { severity: warning, job: tastemaker }
            exp_annotations: { summary: What users do is in their lists far less often than in validation. }
