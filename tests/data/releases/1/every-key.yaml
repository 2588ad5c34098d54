# Every key, and every value that a key offers. digests.json has what the release made of it.
mongo_uri: mongodb://127.0.0.1/unused
x-patient: &patient {timeout: 1h30m, kill_grace: 500ms}
cluster: {lease: 1m, max_running_per_node: 10, claim_batch: 100, history: 2w}
python: {path: [., lib], setup: "django:setup"}
defaults:
  timezone: Europe/Berlin
  env: {STAGE: production}
  retries: 1
jobs:
  bare: {command: "true", timezone: null, env: ~, retries: null}
  shell:
    <<: *patient
    description: Größe, 大きさ
    schedule: ["30 2 * * MON-FRI", "@monthly"]
    dialect: unix
    jitter: 90
    skip_on: [2027-05-07, 2027-12-24..2027-12-31, {from: 2028-08-07, to: 2028-08-18}, {holidays: DE-BY}]
    command: pg_dump shop > /backups/$CRONCE_SLOT.sql
    shell: /bin/bash -o pipefail
    stdin: "no"
    env: {MODE: 0755, AT: 12:30, SECRET: "${SECRET:-none}", LITERAL: "$${HOME}"}
    env_file: [.env, ~/.env]
    cwd: ~
    user: backup
    run_on: [disk, eu]
    drift_guard: 20s
    retries: 3
    retry_delay: 1m
    retry_backoff: 1.5
    overlap: wait
    catchup: all
    catchup_window: 7d
    on_lost: rerun
    on_disconnect: continue
    lock: database
    expect_success_every: 3d
    notify: {to: ["json://127.0.0.1/a", "json://127.0.0.1/b"], events: [failure, recovery, success, late]}
  arguments:
    schedule: 0 0 9 * * MON
    dialect: spring
    command: [echo, "${CRONCE_SLOT}"]
    drift_guard: auto
    overlap: replace
    catchup: none
    on_lost: record
    on_disconnect: stop
    run_on: gpu
    notify: {to: "json://127.0.0.1/a"}
  function:
    schedule: 0 15 10 ? * 6L
    dialect: quartz
    call: jobs.mail:receive
    args: {number: 1.5, truth: true, nothing: null, text: "7", nested: {list: [1, two]}}
    overlap: skip
    catchup: latest
  "off: for now": {enabled: false, every: 3m, command: "true"}
  queue: {call: "jobs.mail:send", batch: 100, max_parallel: 4}
  url: {every: 1d, http: "https://example.com/warm"}
  get: {http: {url: "https://example.com", method: GET, headers: {Accept: text/plain}}}
  post: {http: {url: "https://example.com", method: POST, body: {id: 7}}}
  put: {http: {url: "https://example.com", method: PUT, body: text}}
  patch: {http: {url: "https://example.com", method: PATCH}}
  delete: {http: {url: "https://example.com", method: DELETE}}
  head: {http: {url: "https://example.com", method: HEAD}}
  options: {http: {url: "https://example.com", method: OPTIONS}}
  each-value: {command: "true", for_each: [eu, 7, {id: 1}]}
  each-item: {command: "true", for_each: {items: [eu, us]}}
  each-line: {command: "true", for_each: {command: ls /data}}
  each-result: {command: "true", for_each: {call: "jobs.customers:list_ids"}}
  each-shard: {command: "true", for_each: {shards: 4}}
  on-success: {command: "true", after: shell, when: success, same_node: true}
  on-failure: {command: "true", after: shell, when: failure}
  in-any-case: {command: "true", after: each-shard, when: always}
