# A queue with ordered groups. To add a message of your own:
#   cronce enqueue track-order --payload '{"order": "7", "step": "paid"}' --group 7 --wait
jobs:
  place-order:
    description: Queues the steps of an order
    every: 15s
    call: jobs.orders:place

  track-order:   # no schedule: it runs once for each message
    description: Handles each order's steps in order, and different orders side by side
    call: jobs.orders:track
    retries: 3
    retry_delay: 5s
