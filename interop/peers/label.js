// Labels rows, and prints each one's answer or its fate. Usage: label.js URL ROWS FOLDER RESEND
import OpenAI from "openai";
import { createFetch, report } from "redial-http";

const [url, rows, replay, resend] = process.argv.slice(2);
const client = new OpenAI({ baseURL: `${url}/v1`, apiKey: "sk-test", fetch: createFetch({ fetch, replay, resend }) });

const labels = [];
async function work() {
  while (labels.length < Number(rows)) {
    const row = labels.push(undefined) - 1;
    const request = { model: "small", messages: [{ role: "user", content: `Row ${row}` }] };
    labels[row] = await client.chat.completions.create(request, { headers: { "x-call": String(row) } }).then(
      (answer) => answer.choices[0].message.content,
      (error) => report(error).worstFate,
    );
  }
}
await Promise.all(Array.from({ length: 20 }, work));
console.log(labels.join(" "));
