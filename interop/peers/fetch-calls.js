// Prints the seconds that calls take. Usage: fetch-calls.js redial|wrapped|node URL CALLS WORKERS
import { createFetch } from "redial-http";

const [name, url, calls, workers] = process.argv.slice(2);
const get = { redial: createFetch(), wrapped: createFetch({ fetch }), node: fetch }[name];

async function seconds(count) {
  async function work() {
    for (let made = 0; made < count / workers; made++) {
      const response = await get(url);
      if (!response.ok || !(await response.text())) throw new Error(`the server answered ${response.status}`);
    }
  }
  const start = performance.now();
  await Promise.all(Array.from({ length: workers }, work));
  return (performance.now() - start) / 1000;
}

await seconds(calls / 10);
console.log(String(await seconds(calls)));
