/** Milliseconds, or text such as "30s" or "2m". */
export type Time = number | string;

/** Each does what the command line's flag of that name does. */
export interface Options {
  /** Sends each attempt, so that its mocks, tracing and dispatcher apply. Without it the engine connects itself. */
  fetch?: (input: any, init?: any) => Promise<any>;
  /** A folder of answers. When the script is run again, a request that was answered is not sent. */
  replay?: string | URL;
  /** How long those answers count. By default they never expire. */
  replayAge?: Time;
  /** Dollars for a million tokens in and out, such as "0.15/0.60". */
  price?: string;
  /** No call is sent that could take the job past this. With `replay`, all its runs count. */
  maxTokens?: number;
  /** The same in dollars. */
  maxCost?: number;
  /** What the API's answers mean, such as "openai". By default it is chosen by the host. */
  policy?: string;
  /** The path of a redial.toml. */
  config?: string | URL;
  /** Never send more than this to one API with one key, such as "3/s". */
  rate?: string | readonly string[];
  tokenRate?: string | readonly string[];
  /** Whether each credential has the rates to itself, as is the default, or all at an origin share them. */
  rateBy?: "account" | "origin";
  /** Gives each value of "path:N", "json:FIELD", "header:NAME" or "query:NAME" a gate of its own. */
  gateBy?: string | readonly string[];
  retries?: number;
  retryMaxWait?: Time;
  retryMaxHint?: Time;
  /** No retry starts later than this after the first attempt. */
  retryBudget?: Time;
  resend?: "never" | "idempotent" | "always";
  /** A limit on each attempt, body included. Time at the gate does not count. */
  timeout?: Time;
  noGate?: boolean;
  /** The most requests in flight at once. */
  concurrency?: number;
  /** Shares pauses, limits and rates with other processes: "local", or a redis:// URL. */
  fleet?: string;
  /** Whether to follow HTTPS_PROXY and its like, as is the default. */
  systemProxy?: boolean;
  /** The path of a PEM file of certificates to trust as well as the system's. */
  rootCertificates?: string | URL;
  /** Is called before the wait of each retry. An exception ends the call. */
  onRetry?: (retry: Retry) => unknown;
}

export type Fate = "not-sent" | "refused" | "maybe-served" | "served";

/** One request on the wire. */
export interface Attempt {
  fate: Fate;
  status?: number;
  /** What went wrong, if the response is missing or incomplete. */
  cause?: string;
  /** How long it waited at the gate. */
  heldMs: number;
  tookMs: number;
  /** The wait that followed, if it was retried. */
  waitMs?: number;
  waitSource?: string;
}

/** Every attempt of one call, and why it stopped. */
export interface Report {
  /** Whether it is a success. For one that is streamed, that is final once its body has been read. */
  ok: boolean;
  /** Why the body of a 200 holds no whole answer. */
  flaw?: string;
  fate: Fate;
  /** The most that the server may have done. After "not-sent" or "refused", calling again costs nothing twice. */
  worstFate: Fate;
  stop: string;
  attempts: Attempt[];
  /** How much longer the server wanted to be left alone. */
  retryAfterMs?: number;
}

/** A retry that is about to be waited for. */
export interface Retry {
  origin: string;
  number: number;
  allowed: number;
  /** The attempt that has just ended. */
  attempt: Attempt;
  /** All of this as one line. */
  message: string;
}

/**
 * A function that stands in for `fetch`. Those with the same options share their gates.
 * @throws {TypeError} If an option cannot be used.
 */
export function createFetch(options?: Options): (input: string | URL | Request, init?: RequestInit) => Promise<Response>;

/** What this process's clients have done so far. */
export interface Stats {
  attempts: Record<Fate, number>;
  retries: number;
  /** The sum of the waits before retries, and of those at gates. */
  waitedMs: number;
  heldMs: number;
  /** What the job has spent. There are dollars if there is a price, or answers state theirs. */
  tokens: number;
  usd?: number;
  /** As `redial status --json` has them. */
  gates: Record<string, unknown>[];
}

export function stats(): Stats;

/** The report on a response or an error, or on the one that an SDK's error was made from. */
export function report(outcome: unknown): Report | undefined;
