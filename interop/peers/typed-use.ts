// Compiles only if the package's types fit what the SDKs take.
import { Octokit } from "octokit";
import OpenAI from "openai";
import { createFetch, report, type Fate } from "redial-http";

const fetch: typeof globalThis.fetch = createFetch({ rate: ["3/s"], onRetry: (retry) => retry.attempt.waitMs });
export const clients = [new OpenAI({ fetch }), new Octokit({ request: { fetch } })];
export const fate: Fate | undefined = report(new Response())?.worstFate;

// @ts-expect-error There is no such option.
createFetch({ rates: "3/s" });
