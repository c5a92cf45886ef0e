// The manual's recipe for Vercel's AI SDK. Prints how many calls got their answer. Usage: recipes.js URL CALLS
import { createOpenAI } from "@ai-sdk/openai";
import { generateText } from "ai";
import { createFetch } from "redial-http";

const [url, calls] = process.argv.slice(2);
const openai = createOpenAI({ baseURL: `${url}/v1`, apiKey: "sk", fetch: createFetch({ fetch }) });
const ask = () => generateText({ model: openai.chat("small"), prompt: "Hi", maxRetries: 0 });

const answers = await Promise.all(Array.from({ length: Number(calls) }, ask));
console.log(String(answers.filter(({ text }) => text === "Hello").length));
