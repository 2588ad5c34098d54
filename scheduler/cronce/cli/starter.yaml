# yaml-language-server: $schema=cronce.schema.json
#
# Every node gets this same file. Saving it is enough: running nodes reload it.
#
#   cronce dev          a local MongoDB and three nodes
#   cronce status       each job's lock and next slot
#   cronce try hello    run one job here and now

defaults:
  timezone: UTC

jobs:
  hello:
    description: Shows the nodes taking turns
    every: 5s
    command: echo "Hello from $CRONCE_NODE, for the slot $CRONCE_SLOT"

  nightly:
    description: Replace this with your own
    schedule: "30 2 * * *"
    command: echo "Backing up"
    timeout: 1h
    retries: 2
