// Makes chat calls, every other one streamed, and prints how many got their answer.
// Usage: openai-chats.js URL CALLS WORKERS
import OpenAI from "openai";
import { createFetch } from "redial-http";

const [url, calls, workers] = process.argv.slice(2);
const openai = new OpenAI({ baseURL: `${url}/v1`, apiKey: "sk-test", fetch: createFetch({ policy: "openai" }) });

async function call(number) {
  const request = { model: "small", max_tokens: 16, messages: [{ role: "user", content: "Hi" }] };
  const options = { headers: { "x-call": String(number) } };
  if (number % 2) return (await openai.chat.completions.create(request, options)).choices[0].message.content;
  let text = "";
  for await (const chunk of await openai.chat.completions.create({ ...request, stream: true }, options)) {
    text += chunk.choices[0].delta.content ?? "";
  }
  return text;
}

let next = 0;
let served = 0;
async function work() {
  while (next < Number(calls)) {
    if ((await call(next++)) === "Hello") served++;
  }
}
await Promise.all(Array.from({ length: Number(workers) }, work));
console.log(served);
