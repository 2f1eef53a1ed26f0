// Answers each line of stdin, a simulation in JSON, with a line that holds iam-simulate's result.
const readline = require("node:readline");
const { runSimulation, runUnsafeSimulation } = require("@cloud-copilot/iam-simulate");

async function judge(simulation) {
  // The checked simulation does not know the keys of KMS's encryption context, and would drop them.
  const keys = Object.keys(simulation.request.contextVariables);
  if (keys.some((key) => key.startsWith("kms:EncryptionContext:"))) {
    return { decision: runUnsafeSimulation(simulation, {}) };
  }
  const { overallResult, errors, result } = await runSimulation(simulation, {});
  return { decision: overallResult, errors, ignored: result?.ignoredContextKeys };
}

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    console.log(JSON.stringify(await judge(JSON.parse(line))));
  }
}

main();
