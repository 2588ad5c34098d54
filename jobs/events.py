"""Draining a PostgreSQL table of events (events.sql) in shards.

Cronce runs a shard again when its node dies. Each event still counts once, because its effect and
its mark are committed together.
"""

from cronce import Context

# Sharding by account keeps the shards off each other's rows in `balances`, so they cannot deadlock.
_TAKE = """
    UPDATE events SET processed_at = now()
    WHERE (happened_at, id) IN (
        SELECT happened_at, id FROM events
        WHERE processed_at IS NULL AND account_id %% %(shards)s = %(shard)s
        ORDER BY happened_at, id
        LIMIT %(limit)s
        FOR UPDATE SKIP LOCKED
    )
    RETURNING account_id, amount
"""
_APPLY = """
    INSERT INTO balances VALUES (%s, %s, 1)
    ON CONFLICT (account_id) DO UPDATE
    SET balance = balances.balance + excluded.balance, events = balances.events + 1
"""


def drain(ctx: Context, url: str, batch_size: int) -> None:
    import psycopg  # Only here, so that the other examples run without the driver.

    share, processed = {"shard": ctx.shard, "shards": ctx.shards, "limit": batch_size}, 0
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        # A host that vanishes closes no connection, and its rows would stay locked for hours.
        cursor.execute("SET idle_in_transaction_session_timeout = '30s'")
        while events := cursor.execute(_TAKE, share).fetchall():
            cursor.executemany(_APPLY, events)
            connection.commit()
            processed += len(events)
    print(f"shard {ctx.shard} processed {processed} events")
