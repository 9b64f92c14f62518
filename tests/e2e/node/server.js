// A server on the official SDK, for the parts of the protocol that the filesystem server lacks.
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StdioServerTransport } from "@modelcontextprotocol/sdk/server/stdio.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

const server = new Server({ name: "tests", version: "1" }, { capabilities: { tools: {} } });
const pages = [["ask", "secret_a"], ["secret_b"], ["hang", "meet", "cancelled"]];
const arrivals = [];
let noteCancellation;
const cancellation = new Promise((resolve) => (noteCancellation = resolve));

const tools = {
  async ask({ question }, progress) {
    await progress(1);
    const content = { type: "text", text: question };
    const messages = [{ role: "user", content }];
    return (await server.createMessage({ messages, maxTokens: 9 })).content.text;
  },
  hang(_, progress, signal) {
    signal.onabort = () => noteCancellation("yes");
    return progress(1).then(() => new Promise(() => {}));
  },
  cancelled: () => cancellation,
  // Nobody is answered until all have come, and then the last is first.
  meet: ({ who, of }) =>
    new Promise((resolve) => {
      arrivals.unshift(() => resolve(who));
      if (arrivals.length === of) arrivals.forEach((release) => release());
    }),
};

server.setRequestHandler(types.ListToolsRequestSchema, ({ params }) => {
  const at = Number(params?.cursor ?? 0);
  return {
    tools: pages[at].map((name) => ({ name, inputSchema: { type: "object" } })),
    nextCursor: at + 1 < pages.length ? String(at + 1) : undefined,
  };
});
server.setRequestHandler(types.CallToolRequestSchema, async ({ params }, extra) => {
  const { progressToken } = params._meta;
  const progress = (progress) =>
    extra.sendNotification({ method: "notifications/progress", params: { progressToken, progress } });
  const text = await tools[params.name](params.arguments, progress, extra.signal);
  return { content: [{ type: "text", text }] };
});
await server.connect(new StdioServerTransport());
