jobs:
  note-slot:
    description: Writes one line a second to slots.log, however many web workers there are
    every: 1s
    call: chores:note_slot

  welcome:
    description: Queued by POST /signups
    call: chores:welcome
    retries: 3

  report:
    description: Scheduled for each customer by PUT /customers/{id}/report
    call: chores:report
    retries: 3
