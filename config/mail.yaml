jobs:
  receive-email:
    description: Collects new mail every three minutes, from 06:00 to midnight
    schedule: "0 0/3 6/1 * * ?"
    call: jobs.mail:receive
    args:
      maildir: ${MAILDIR:-.cronce/maildir}
    drift_guard: 60s   # the lock stays closed for this long after a run
    timeout: 2m
