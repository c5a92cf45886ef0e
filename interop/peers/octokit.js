// Calls REST and GraphQL, and prints how many calls got their answer.
// Usage: octokit.js URL CALLS WORKERS retry|plain
import { Octokit } from "octokit";

const [baseUrl, calls, workers, mode] = process.argv.slice(2);
const plain = { retry: { enabled: false }, throttle: { enabled: false } };
const octokit = new Octokit({ baseUrl, auth: "token", ...(mode === "plain" ? plain : {}) });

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
