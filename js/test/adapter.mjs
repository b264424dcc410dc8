// For `equihash vectors --against`. It also answers with the reason.
import { createInterface } from "node:readline";
import { explain, verify } from "equihash-solver";

for await (const line of createInterface({ input: process.stdin })) {
  const { input, solution, ...params } = JSON.parse(line);
  const pair = [input, solution].map((hex) => Buffer.from(hex, "hex"));
  console.log(verify(...pair, params) ? "valid" : `invalid ${explain(...pair, params).reason}`);
}
