// Holds a lease, writes and watches with etcd3. tests/etcd/clients/recipes.py describes the arguments and output.
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const [form, prefix, secret] = process.argv.slice(2);
const { connect } = await import(form === "recipe" ? "../../../examples/recipes/node/etcd.mjs" : "./naive.mjs");
const say = (what, revision = 0) => console.log(`${what} ${Date.now()} ${revision}`);

const client = connect(readFileSync(secret, "utf8"));
const lease = client.lease(15).on("lost", () => say("lost"));
const start = (await lease.put(`${prefix}lease`).value("")).header.revision;
const key = `${prefix}beat`;
const watcher = client.watch().key(key).startRevision(`${Number(start) + 1}`).watcher();
watcher.on("put", (written) => say("saw", written.mod_revision));
// The library does not say why etcd ended a watch, so any error counts as a compaction.
watcher.on("error", () => say("compacted"));
for (;;) {
  try {
    say("wrote", (await client.put(key).value("")).header.revision);
  } catch (error) {
    console.error(`${error}`);
    say("failed");
  }
  await sleep(100);
}
