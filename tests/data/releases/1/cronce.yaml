# The jobs of database.jsonl. The recording and the test each bring their own work.sh.
cluster: {lease: 10s}
defaults:
  command: sh work.sh
jobs:
  tick: {every: 2s}
  paused: {schedule: "*/2 * * * * *"}
  retried: {every: 2s, retries: 1, retry_delay: 1h}
  mail: {retries: 1, retry_delay: 1h}
  orders: {max_parallel: 2}
  poison: {description: Its message is set aside.}
  statements: {for_each: [a, b, c, d, e], max_parallel: 1}
  summary: {after: statements, when: always}
  lines: {description: Fans out over a list that it is given., max_parallel: 1}
  dump: {lock: database}
  vacuum: {lock: database}
  report:
    notify: {to: "${ALERT_URL}"}
