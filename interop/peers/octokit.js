// Calls REST and GraphQL, and prints how many calls got their answer.
// Usage: octokit.js URL CALLS WORKERS retry|plain|redial
import { Octokit } from "octokit";
import { createFetch } from "redial-http";

const [baseUrl, calls, workers, mode] = process.argv.slice(2);
const plain = { retry: { enabled: false }, throttle: { enabled: false } };
const request = mode === "redial" ? { fetch: createFetch({ policy: "github" }) } : {};
const octokit = new Octokit({ baseUrl, auth: "token", request, ...(mode === "retry" ? {} : plain) });

function call(number) {
  const headers = { "x-call": String(number) };
  return number % 25 === 0
    ? octokit.graphql("{ id }", { headers })
    : octokit.rest.repos.get({ owner: `owner${number}`, repo: "name", headers });
}

let next = 0;
let served = 0;
async function work() {
  while (next < Number(calls)) {
    await call(next++).then(() => served++, () => {});
  }
}
await Promise.all(Array.from({ length: Number(workers) }, work));
console.log(served);
