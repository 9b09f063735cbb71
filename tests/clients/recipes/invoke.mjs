// Simulates Lambda's runtime, by invoking the handler once for each line of standard input.
// tests/etcd/clients/recipes.py describes the arguments and output.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { connect } from "../../../examples/recipes/node/etcd.mjs";
import { handler } from "../../../examples/recipes/node/lambda.mjs";

const [form, prefix, secret] = process.argv.slice(2);

// The naive function has the recipe's settings, but keeps one client for all its invocations.
function naive() {
  const kept = connect(readFileSync(secret, "utf8"));
  return async () => (await kept.put(`${prefix}beat`).value("")).header;
}

const invoke = form === "recipe" ? handler : naive();
for await (const _ of createInterface({ input: process.stdin })) {
  try {
    const { revision } = await invoke();
    console.log(`wrote ${Date.now()} ${revision}`);
  } catch (error) {
    console.error(`${error}`);
    console.log(`failed ${Date.now()} 0`);
  }
}
