// The official SDK as a client: client.js STEPS COMMAND...
// STEPS is a JSON list. It prints a list with what came of each.
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const [steps, command, ...args] = process.argv.slice(2);
const client = new Client({ name: "tests", version: "1" }, { capabilities: { sampling: {} } });

client.onerror = (error) => console.error(`the client saw: ${error}`);
client.setRequestHandler(types.CreateMessageRequestSchema, ({ params }) => ({
  model: "none",
  role: "assistant",
  content: { type: "text", text: `re: ${params.messages[0].content.text}` },
}));

async function listPages() {
  const pages = [];
  let cursor;
  do {
    const page = await client.listTools({ cursor });
    pages.push(page.tools.map((tool) => tool.name));
    cursor = page.nextCursor;
  } while (cursor);
  return pages;
}

// With `cancel`, the call is cancelled at its first sign of progress.
async function call({ name, input, cancel }) {
  const progress = [];
  const abort = new AbortController();
  const onprogress = (report) => (cancel ? abort.abort() : progress.push(report.progress));
  try {
    const options = { onprogress, signal: abort.signal };
    const result = await client.callTool({ name, arguments: input }, undefined, options);
    return { text: result.content[0].text, failed: Boolean(result.isError), progress };
  } catch (error) {
    return { thrown: error.message };
  }
}

await client.connect(new StdioClientTransport({ command, args, env: process.env }));
const outcomes = [];
for (const step of JSON.parse(steps)) {
  if (step === "list") outcomes.push(await listPages());
  else outcomes.push(await (Array.isArray(step) ? Promise.all(step.map(call)) : call(step)));
}
await client.close();
console.log(JSON.stringify(outcomes));
