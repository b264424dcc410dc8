// For `equihash vectors --against`. It also answers with the reason.
import { createInterface } from "node:readline";
import { verify } from "equihash-solver";

for await (const line of createInterface({ input: process.stdin })) {
  const { input, solution, ...params } = JSON.parse(line);
  const { valid, reason } = verify(Buffer.from(input, "hex"), Buffer.from(solution, "hex"), params);
  console.log(valid ? "valid" : `invalid ${reason}`);
}
