// tests/test_javascript.py runs this where the packed package is installed.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { explain, solve, verify } = require("equihash-solver");
const ev = require("equihash-solver/equihashverify");

const zcash = JSON.parse(require("node:fs").readFileSync("zcash.jsonl", "utf8"));
const [header, solution] = [zcash.input, zcash.solutions[0]].map((hex) => Buffer.from(hex, "hex"));
const SMALL = { n: 48, k: 5, personalization: "ZERO_PoW" };

async function solved(length) {
  for (let byte = 0; ; byte++) {
    const data = Buffer.alloc(length, byte);
    for (const found of await solve(data, SMALL)) return [data, found];
  }
}

test("solve keeps the event loop alive, and copies its input", async () => {
  let turns = 0;
  const [timer, data] = [setInterval(() => turns++), Buffer.from(header)];
  const solving = solve(data);
  data.fill(0);
  const found = await solving.finally(() => clearInterval(timer));
  assert.deepEqual(found.map((each) => Buffer.from(each).toString("hex")), zcash.solutions);
  assert.ok(turns > 10);
});

test("solve is aborted, and refuses what does not fit", async () => {
  const signal = AbortSignal.timeout(20);
  await assert.rejects(solve(header, { signal }), { name: "TimeoutError" });
  await assert.rejects(solve(header, signal), TypeError);
  await assert.rejects(solve(header, { n: 208, k: 7 }), /need \d+ MiB/);
});

test("verify gives a boolean, and explain the reason", () => {
  const garbage = Buffer.alloc(solution.length);
  assert.deepEqual([verify(header, solution), verify(header, garbage)], [true, false]);
  assert.deepEqual(explain(header, solution), { valid: true, reason: null });
  assert.deepEqual(explain(header, garbage), { valid: false, reason: "duplicate_indices" });
});

test("bad arguments throw, and no solution does", () => {
  for (const size of [0, 1343, 1345, 1 << 26]) {
    const longer = Buffer.concat([solution], size);
    assert.deepEqual(explain(header, longer), { valid: false, reason: "wrong_length" });
  }
  assert.throws(() => verify(zcash.input, solution), TypeError);
  assert.throws(() => verify(header, solution, 200, 9), TypeError);
  assert.throws(() => verify(header, solution, { N: 144 }), /unknown option N/);
  assert.throws(() => verify(header, solution, { n: 201 }), /nearest valid ones are \(200,9\)/);
  assert.throws(() => verify(header, solution, { n: 200 + 2 ** 32 }), RangeError);
  assert.throws(() => verify(header, solution, { personalization: "ZcashPo\u0157" }), RangeError);
  assert.ok(verify(header, solution, { personalization: Buffer.from("ZcashPoW") }));
});

test("memory stays flat over a million calls", async () => {
  const pair = await solved(140);
  const after = (calls) => {
    for (let i = 0; i < calls; i++) assert.ok(verify(...pair, SMALL));
    return process.memoryUsage().rss;
  };
  const early = after(100_000);
  assert.ok(after(900_000) < early + 50e6);
});

test("each fork's way of calling the addon", async () => {
  const pair = await solved(140);
  assert.equal(ev.verify(header, solution), true);
  assert.equal(ev.verify(header, solution, 200, 9), true);
  assert.equal(ev.verify(...pair, 48, 5), false);
  assert.equal(ev.verify(...pair, "ZERO_PoW", 48, 5), true);
  assert.equal(ev.verify(...pair, 48, 5, "ZERO_PoW"), true);
  assert.equal(ev.verify(header, solution, undefined, 200, 9), true);
  assert.throws(() => ev.verify(...pair, "ZERO_PoW", 48, 5, "140"), TypeError);
  const longer = await solved(141);
  assert.equal(ev.verify(...longer, "ZERO_PoW", 48, 5), false);
  assert.equal(ev.verify(...longer, "ZERO_PoW", 48, 5, 141), true);
  assert.equal((await import("equihash-solver/equihashverify")).verify, ev.verify);
});
