// Makes the calls listed on stdin, each up to its first retry, and prints how each went.
import { json } from "node:stream/consumers";
import { createFetch, report } from "redial-http";

function onRetry({ attempt }) {
  throw attempt;
}

const outcomes = [];
const way = process.argv[2] === "wrapped" ? { fetch } : {};
for (const { url, method, headers, options } of await json(process.stdin)) {
  const outcome = await createFetch({ ...options, ...way, onRetry })(url, { method, headers }).catch((error) => error);
  const { fate, stop, waitMs } = report(outcome) ?? outcome;
  outcomes.push({ fate, stop, wait_ms: waitMs });
}
console.log(JSON.stringify(outcomes));
