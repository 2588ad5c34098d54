// One Agenda node. Its argument is JSON; see contenders.py.
import { openSync, writeSync } from 'node:fs';
import { MongoBackend } from '@agendajs/mongo-backend';
import { Agenda } from 'agenda';

const { uri, position, jobs, period, tasks, sharedDefinition, unsorted, options } = JSON.parse(process.argv[2]);
const UNLIMITED = 1_000_000;
const starts = openSync(process.env.BENCHMARK_STARTS, 'a');
const now = () => (performance.timeOrigin + performance.now()) / 1000;
const note = (started, what, slot) => writeSync(starts, `${what} ${slot} ${started}\n`);

const agenda = new Agenda({
  backend: new MongoBackend({
    address: uri,
    ensureIndex: true,
    options: { w: 'majority', journal: true },
    ...(unsorted && { sort: {} }),
  }),
  maxConcurrency: UNLIMITED,
  defaultConcurrency: UNLIMITED,
  ...options,
});
agenda.on('error', error => console.error(error));
await agenda.ready;

async function seed(count, create) {
  for (let first = 0; position === 0 && first < count; first += 100) {
    const length = Math.min(100, count - first);
    await Promise.all(Array.from({ length }, (_, offset) => create(first + offset).save()));
  }
}

if (tasks) {
  agenda.define('task', async job => note(now(), job.attrs.data.n, 0));
  await seed(tasks, n => agenda.create('task', { n }).schedule(new Date()));
  process.on('SIGUSR2', () => agenda.start());
} else {
  // Agenda does not tell a job its slot. The latest one is the kindest guess.
  const slotOf = job => Math.floor(job.attrs.lastRunAt / 1000 / period) * period;
  const nameOf = n => (sharedDefinition ? 'job' : `job-${n}`);
  for (const name of new Set(Array.from({ length: jobs }, (_, n) => nameOf(n)))) {
    agenda.define(name, async job => note(now(), `job-${job.attrs.data.n}`, slotOf(job)));
  }
  await seed(jobs, n => agenda.create(nameOf(n), { n }).repeatEvery(`*/${period} * * * * *`));
  await agenda.start();
}
console.log('ready');
