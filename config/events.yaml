# Drains a PostgreSQL table. It is off until you have one:
#   pip install 'psycopg[binary]'
#   export EVENTS_URL=postgresql://localhost/shop EVENTS_ENABLED=true
#   psql "$EVENTS_URL" --file jobs/events.sql
jobs:
  drain-events:
    description: Applies new rows of PostgreSQL's events table, in four shards
    enabled: ${EVENTS_ENABLED:-false}
    every: 1m
    for_each:
      shards: 4
    call: jobs.events:drain
    args:
      url: ${EVENTS_URL:-postgresql://localhost/shop}
      batch_size: 500
    retries: 2
