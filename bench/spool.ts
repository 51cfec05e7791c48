// Measures the spool source: its rate with few and with many files waiting, and its memory with a small and a large
// CSV file. Every event is counted at a file sink. It exits with 1 if a target is missed.
import { execFileSync } from "node:child_process";
import { closeSync, mkdirSync, openSync, readdirSync, renameSync, unlinkSync, writeFileSync, writeSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseArgs } from "node:util";
import { scratchFolder } from "../test/support/basics.ts";
import { TestGateway } from "../test/support/gateway.ts";
import { median } from "./harness/report.ts";
import { peakBytes } from "./harness/usage.ts";
import { standardReadings } from "./standard-reading.ts";

const LEAST_FILES_PER_SECOND = 5000;
const LEAST_RATE_RATIO = 0.8;
/** The peak of a garbage-collected process differs by about this much between two runs on the same file. */
const MOST_MEMORY_RATIO = 1.1;
const MOST_MB = 300;
const ROUNDS_WITH_FEW = 5;
const READINGS_PER_ROW = 4;
const STALL_MS = 180_000;

const flag = (value: number) => ({ type: "string", default: String(value) }) as const;
const { values } = parseArgs({
  options: { few: flag(10_000), many: flag(750_000), "small-mb": flag(200), "large-mb": flag(2000) },
});
const sizes = [values.few, values.many, values["small-mb"], values["large-mb"]].map(Number);
const [few, many, smallMb, largeMb] = sizes;
if (!sizes.every((size) => Number.isInteger(size) && size >= 0)) {
  console.error("--few, --many, --small-mb and --large-mb take a whole number; 0 leaves that comparison out");
  process.exit(2);
}

function startGateway() {
  const inputs = [{ match: "{entityType}_{entityId}_*" }];
  const archive = { rotate: { maxBytes: "16MB" }, retention: { maxBytes: "64MB" }, batch: { timeout: "20ms" } };
  return TestGateway.start({
    sources: { files: { type: "spool", path: "incoming", minAge: 0, poll: { max: "20ms" }, inputs } },
    sinks: { archive: { type: "file", path: "archive", ...archive } },
  });
}

/** Has `fill` write files, moves them into the spool at once, and gives the seconds until all are delivered and gone. */
async function timeSpool(gateway: TestGateway, fill: (folder: string) => number) {
  const staging = join(gateway.folder.path, "staging");
  const folder = join(gateway.folder.path, "incoming", crypto.randomUUID());
  mkdirSync(staging);
  const delivered = async () => (await gateway.status()).sinks.archive.delivered;
  const wanted = (await delivered()) + fill(staging);
  const startedMs = performance.now();
  renameSync(staging, folder);
  let last = { count: -1, atMs: startedMs };
  for (let count = 0; count < wanted || readdirSync(folder).length > 0; count = await delivered()) {
    if (count !== last.count) last = { count, atMs: performance.now() };
    if (performance.now() - last.atMs > STALL_MS) throw new Error(`stalled at ${count} of ${wanted}:\n${gateway.log}`);
    await sleep(20);
  }
  const seconds = (performance.now() - startedMs) / 1000;
  if ((await delivered()) !== wanted) throw new Error(`delivered ${await delivered()} events of ${wanted}`);
  return seconds;
}

/**
 * A file that is on disk costs much more to delete than one that is still only in the cache. Many files are written out
 * before the last is made, so a few must be too, or the comparison would be of that and not of their number.
 */
async function filesPerSecond(gateway: TestGateway, count: number, { isOnDisk = true } = {}) {
  const reading = standardReadings();
  const seconds = await timeSpool(gateway, (folder) => {
    for (let index = 0; index < count; index++) {
      const { entityType, entityId, body } = reading(index);
      writeFileSync(join(folder, `${entityType}_${entityId}_${index}.json`), JSON.stringify(body));
    }
    if (isOnDisk) execFileSync("sync", ["--file-system", folder]);
    return count;
  });
  return count / seconds;
}

/** Some disks take a millisecond to delete a file that has been written out, and no spool can be faster than that allows. */
function bareDeletesPerSecond() {
  using folder = scratchFolder();
  const paths = Array.from({ length: 200 }, (_, index) => join(folder.path, String(index)));
  for (const path of paths) writeFileSync(path, "{}", { flush: true });
  const startedMs = performance.now();
  for (const path of paths) unlinkSync(path);
  return Math.round((paths.length * 1000) / (performance.now() - startedMs));
}

function writeCsv(path: string, bytes: number) {
  const reading = standardReadings();
  const channels = Array.from({ length: READINGS_PER_ROW }, (_, channel) => channel);
  const names = channels.flatMap((channel) => Object.keys(reading(0).body).map((name) => `${name}${channel}`));
  const file = openSync(path, "w");
  let rows = 0;
  for (let written = writeSync(file, `time,${names}\n`); written < bytes; ) {
    const lines = Array.from({ length: 1000 }, () => {
      const time = new Date(Date.UTC(2026, 0) + rows++ * 1000).toISOString();
      return `${time},${channels.flatMap(() => Object.values(reading(rows).body))}\n`;
    });
    written += writeSync(file, lines.join(""));
  }
  closeSync(file);
  return rows;
}

async function peakMemory(megabytes: number) {
  await using gateway = await startGateway();
  let rows = 0;
  const seconds = await timeSpool(gateway, (folder) => {
    rows = writeCsv(join(folder, "logger_one_.csv"), megabytes * 1e6);
    return rows;
  });
  const peakMb = peakBytes(gateway.process.child.pid) / 1e6;
  console.log(`${megabytes} MB of CSV: ${rows} rows in ${seconds.toFixed(1)} s, peak memory ${Math.round(peakMb)} MB`);
  return peakMb;
}

function verdict(text: string, isMet: boolean) {
  console.log(`${isMet ? "met" : "MISSED"}: ${text}`);
  if (!isMet) process.exitCode = 1;
}

console.log(`${availableParallelism()} cores of ${cpus()[0]?.model}`);
if (few > 0 && many > 0) {
  console.log(`in ${tmpdir()} (TMPDIR), where one thread deletes ${bareDeletesPerSecond()} synced files/s`);
  await using gateway = await startGateway();
  await filesPerSecond(gateway, few);
  async function medianWithFew(isOnDisk: boolean) {
    const rates = [];
    while (rates.length < ROUNDS_WITH_FEW) rates.push(Math.round(await filesPerSecond(gateway, few, { isOnDisk })));
    const where = isOnDisk ? "on disk" : "in the cache only";
    console.log(`${few} files waiting ${where}: ${median(rates)} files/s, the median of ${rates.join(", ")}`);
    return median(rates);
  }
  await medianWithFew(false);
  const withFew = await medianWithFew(true);
  const withMany = await filesPerSecond(gateway, many);
  const peakMb = Math.round(peakBytes(gateway.process.child.pid) / 1e6);
  console.log(`${many} files waiting on disk: ${Math.round(withMany)} files/s with the listing, peak ${peakMb} MB`);
  verdict(`at most ${MOST_MB} MB with many files`, peakMb <= MOST_MB);
  verdict(`at least ${LEAST_FILES_PER_SECOND} files/s`, Math.min(withFew, withMany) >= LEAST_FILES_PER_SECOND);
  const ratio = withMany / withFew;
  verdict(
    `the rate with many is ${ratio.toFixed(2)} of that with few (least ${LEAST_RATE_RATIO})`,
    ratio >= LEAST_RATE_RATIO,
  );
}
if (smallMb > 0 && largeMb > 0) {
  const withSmall = await peakMemory(smallMb);
  verdict(`at most ${MOST_MB} MB with a large file`, withSmall <= MOST_MB);
  const ratio = (await peakMemory(largeMb)) / withSmall;
  verdict(
    `the large file takes ${ratio.toFixed(2)} of the small one's memory (most ${MOST_MEMORY_RATIO})`,
    ratio <= MOST_MEMORY_RATIO,
  );
}
