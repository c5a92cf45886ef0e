// Makes calls with Node's fetch and no retries, and prints how many succeeded.
// Usage: fetch-all.js URL CALLS WORKERS
const [url, calls, workers] = process.argv.slice(2);
let next = 0;
let succeeded = 0;

async function work() {
  while (next < Number(calls)) {
    const response = await fetch(`${url}/?call=${next++}`);
    await response.text();
    succeeded += Number(response.ok);
  }
}

await Promise.all(Array.from({ length: Number(workers) }, work));
console.log(succeeded);
