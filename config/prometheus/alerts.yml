# docs/monitoring.md says what to do about each alert. A restart leaves a gap in every series, which would start a rule's
# `for` anew, so the slow ones look back over it.
groups:
  - name: tastemaker
    rules:
      - alert: TastemakerDown
        # A replica that keeps crashing is up now and then.
        expr: avg_over_time(up{job="tastemaker"}[3m]) < 0.5
        for: 2m
        labels: { severity: critical }
        annotations: { summary: A replica does not answer. }
      - alert: TastemakerDatabaseDown
        expr: tastemaker_database_up == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: A replica cannot write to the database. }
      - alert: TastemakerErrors
        expr: >
          sum by (job) (rate(tastemaker_http_requests_total{status=~"5..", route!="/readyz"}[5m]))
          / sum by (job) (rate(tastemaker_http_requests_total[5m])) > 0.01
        for: 10m
        labels: { severity: critical }
        annotations: { summary: Over 1% of requests fail. }
      - alert: TastemakerFollowerBehind
        expr: tastemaker_follower_lag_seconds > 120 and tastemaker_database_up == 1
        for: 5m
        labels: { severity: warning }
        annotations: { summary: A replica answers from stale rows. }
      - alert: TastemakerDrift
        expr: max by (job) (last_over_time(tastemaker_drift_alarm[10m])) == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: New ratings disagree with the model. }
      - alert: TastemakerListsMissing
        expr: max by (job) (last_over_time(tastemaker_list_alarm[10m])) == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: What users do is in their lists far less often than in validation. }
      - alert: TastemakerTrainingFailed
        expr: time() - max by (job) (last_over_time(tastemaker_last_training_failure_timestamp_seconds[1h])) < 3600
        labels: { severity: warning }
        annotations: { summary: A training run failed or its model was refused. }
      - alert: TastemakerModelStale
        expr: >
          time() - max by (job) (last_over_time(tastemaker_last_training_timestamp_seconds[10m])) > 48 * 3600
          and max by (job) (last_over_time(tastemaker_untrained_changes[10m])) > 0
        for: 2h
        labels: { severity: warning }
        annotations: { summary: Rows have changed but no model has been accepted for two days. }
      - alert: TastemakerPinned
        expr: max by (job) (last_over_time(tastemaker_model_pinned[10m])) == 1
        for: 24h
        labels: { severity: info }
        annotations: { summary: A version has been pinned for a day. }
