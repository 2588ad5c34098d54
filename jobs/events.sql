-- The tables that jobs/events.py drains. Add a partition for each month ahead of time,
-- and drop old ones instead of deleting rows.
CREATE TABLE events (
    id           bigint GENERATED ALWAYS AS IDENTITY,
    happened_at  timestamptz NOT NULL DEFAULT now(),
    account_id   bigint NOT NULL CHECK (account_id >= 0),
    amount       bigint NOT NULL,
    processed_at timestamptz,
    PRIMARY KEY (happened_at, id)
) PARTITION BY RANGE (happened_at);

CREATE TABLE events_2027_01 PARTITION OF events FOR VALUES FROM ('2027-01-01Z') TO ('2027-02-01Z');
CREATE TABLE events_2027_02 PARTITION OF events FOR VALUES FROM ('2027-02-01Z') TO ('2027-03-01Z');
CREATE TABLE events_other PARTITION OF events DEFAULT;

-- Holds only the backlog, so finding the next batch stays cheap however large the table grows.
CREATE INDEX events_unprocessed ON events (happened_at, id) WHERE processed_at IS NULL;

CREATE TABLE balances (
    account_id bigint PRIMARY KEY,
    balance    bigint NOT NULL,
    events     bigint NOT NULL
);
