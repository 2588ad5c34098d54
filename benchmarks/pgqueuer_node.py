"""PgQueuer's side of a queue trial, for the peers' environment: `fill URL TASKS` or `work URL BATCH`."""

import signal
import sys
import time

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, PgQueuer, Queries

from benchmarks.probe import note


async def fill(driver: AsyncpgDriver, tasks: int) -> None:
    queries = Queries(driver)
    await queries.install()
    await queries.enqueue(["task"] * tasks, [b"%d" % number for number in range(tasks)], [0] * tasks)


async def work(driver: AsyncpgDriver, batch: int) -> None:
    queuer = PgQueuer(driver)

    @queuer.entrypoint("task")
    async def task(job) -> None:
        note(time.time(), job.payload.decode())

    print("ready", flush=True)
    signal.sigwait([signal.SIGUSR2])
    await queuer.run(batch_size=batch)


async def main(step: str, url: str, size: str) -> None:
    await {"fill": fill, "work": work}[step](AsyncpgDriver(await asyncpg.connect(url)), int(size))


if __name__ == "__main__":
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
    uvloop.run(main(*sys.argv[1:]))
