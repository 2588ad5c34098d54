# Two jobs that fire within seconds. The nodes take turns, and each slot runs once.
jobs:
  hello:
    description: A shell command
    every: 2s
    command: echo "Hello from $CRONCE_NODE"

  greet:
    description: A Python function
    schedule: "*/5 * * * * *"   # with six fields, seconds come first
    call: jobs.greetings:greet
    args:
      greeting: Good day
