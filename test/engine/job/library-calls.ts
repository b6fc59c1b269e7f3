// One call through each real client. The tests use this file as it is, and as a minified bundle.
import Anthropic from "@anthropic-ai/sdk";
import sendgrid from "@sendgrid/mail";
import { WebClient } from "@slack/web-api";
import { createClient } from "@supabase/supabase-js";
import axios from "axios";
import { Gaxios } from "gaxios";
import { Api } from "grammy";
import OpenAI from "openai";
import { Resend } from "resend";
import Stripe from "stripe";
import { assertOk } from "../../../src/engine/job/assert-ok.js";

const mail = { from: "a@example.com", to: "b@example.com", subject: "Hi", text: "Hi" };

const supabase = (url: string) =>
  createClient(url, "dummy", { auth: { persistSession: false, autoRefreshToken: false } });

function slack(url: string, timeout: number, rejectRateLimitedCalls: boolean) {
  const logger = { debug() {}, info() {}, warn() {}, error() {}, setLevel() {}, setName() {}, getLevel: () => "error" };
  const options = { slackApiUrl: `${url}/`, timeout, rejectRateLimitedCalls, retryConfig: { retries: 0 } };
  return new WebClient("dummy", { ...options, logger: logger as never }).auth.test();
}

export const calls = {
  fetch: async (url) => assertOk(await fetch(url)),
  axios: (url, timeout) => axios.get(url, { proxy: false, signal: AbortSignal.timeout(timeout) }),
  gaxios: (url, timeout) => new Gaxios().request({ url, timeout, noProxy: [url] }),
  openai: (baseURL, timeout) => new OpenAI({ baseURL, apiKey: "dummy", maxRetries: 0, timeout }).models.retrieve("any"),
  anthropic: (baseURL, timeout) =>
    new Anthropic({ baseURL, apiKey: "dummy", authToken: null, maxRetries: 0, timeout }).models.retrieve("any"),
  stripe(url, timeout) {
    const { hostname: host, port } = new URL(url);
    const options = { host, port, protocol: "http", maxNetworkRetries: 0, telemetry: false, timeout } as const;
    return new Stripe("sk_test_dummy", options).customers.create({});
  },
  slack: (url, timeout) => slack(url, timeout, true),
  "slack, out of retries": (url, timeout) => slack(url, timeout, false),
  // grammY's own node-fetch does not survive minifying.
  telegram: (apiRoot) => new Api("1:dummy", { apiRoot, fetch: (url: string) => fetch(url) }).getMe(),
  sendgrid(url) {
    const client = (sendgrid as unknown as { client: { setDefaultRequest(defaults: object): void } }).client;
    sendgrid.setApiKey("SG.dummy");
    client.setDefaultRequest({ baseUrl: `${url}/`, proxy: false });
    return sendgrid.send(mail);
  },
  resend: (baseUrl) => new Resend("re_dummy", { baseUrl }).emails.send(mail),
  supabase: async (url, timeout) => supabase(url).from("seats").insert({}).abortSignal(AbortSignal.timeout(timeout)),
  "supabase, throwing": async (url) => supabase(url).from("seats").insert({}).throwOnError(),
  async "supabase, rethrown"(url) {
    throw (await supabase(url).from("seats").insert({})).error;
  },
  "supabase auth": (url) => supabase(url).auth.admin.createUser({ email: "b@example.com" }),
  "supabase storage": (url) => supabase(url).storage.from("files").remove(["a"]),
  "supabase functions": (url) => supabase(url).functions.invoke("any"),
} satisfies Record<string, (url: string, timeout: number) => Promise<unknown>>;
