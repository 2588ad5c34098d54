# An hourly fan-out, then one summary. To see it now:
#   cronce trigger customer-statements --wait
#   cronce logs customer-summary
jobs:
  customer-statements:
    description: Updates every customer's statement, spread over the nodes
    schedule: "0 * * * *"
    for_each:
      call: jobs.customers:list_ids
    call: jobs.customers:update_statement
    max_parallel: 30   # across the cluster
    timeout: 1m        # for each customer, like the retries
    retries: 2

  customer-summary:
    description: Reports once, when the last customer is done
    after: customer-statements
    when: always
    call: jobs.customers:summarize
