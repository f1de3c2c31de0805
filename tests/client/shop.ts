// Calls the demo through a client that was generated from its OpenAPI document.

import assert from "node:assert/strict";

import * as api from "./generated/index.ts";
import { client } from "./generated/client.gen.ts";

client.setConfig({ baseUrl: process.argv[2] });
const strict = { throwOnError: true } as const;

await api.putScenario({ ...strict, path: { name: "typed" }, body: { n: 3, with: ["genres:Drama"], pin: [{ item: "3" }] } });
const { data: list } = await api.recommend({
  ...strict,
  path: { user: "typed" },
  query: { scenario: "typed", exclude: ["9", "15"], explain: true },
});
const items: string[] = list.items.map((listed) => listed.item);
assert.deepEqual([items.length, items[0], items.includes("9")], [3, "3", false]);

await api.postImpressions({ ...strict, body: { recommendation: list.id, user: "typed", items } });
await api.postInteractions({ ...strict, body: [{ user: "typed", item: "3", kind: "purchase", value: 4.5 }] });
const { data: outcomes } = await api.scenarioOutcomes({ ...strict, path: { name: "typed" } });
assert.deepEqual(outcomes.total, { impressions: 1, clicks: 0, conversions: 1, value: 4.5 });

const { data: results } = await api.getExperiment({ ...strict, path: { name: "launch" } });
assert.deepEqual(results.variants.map((variant) => variant.name), ["bestsellers", "personal"]);

const { error } = await api.predict({ path: { user: "1", item: "1" }, query: { at: "soon" } });
assert.equal(error?.error.code, "invalid_time");
