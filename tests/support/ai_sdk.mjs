// Runs each line of standard input as code in a page, and prints its result. See ai_sdk.py.
import { createInterface } from "node:readline";
import { AbstractChat } from "ai";
import { follow, newtTransport } from "./documented.mjs";

// What useChat wraps, with its state in a plain object where React would keep it.
class Chat extends AbstractChat {
  constructor(url, token, options = {}) {
    const state = {
      status: "ready",
      messages: [],
      pushMessage: (message) => state.messages.push(structuredClone(message)),
      popMessage: () => state.messages.pop(),
      replaceMessage: (index, message) => (state.messages[index] = structuredClone(message)),
      snapshot: structuredClone,
    };
    const data = [];
    super({ state, transport: newtTransport(url, token), onData: (part) => data.push(part), ...options });
    this.data = data;
  }

  // Each message as its role and its texts.
  get shown() {
    const texts = (message) => message.parts.filter((part) => part.type === "text").map((part) => part.text);
    return this.messages.map((message) => [message.role, ...texts(message)]);
  }
}

async function until(condition) {
  while (!condition()) await new Promise((resolve) => setTimeout(resolve, 5));
}

const page = {};
const AsyncFunction = until.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const { code, values } = JSON.parse(line);
  const scope = { page, Chat, follow, until, ...values };
  try {
    const result = await AsyncFunction(...Object.keys(scope), code)(...Object.values(scope));
    console.log(JSON.stringify({ result }));
  } catch (error) {
    console.log(JSON.stringify({ thrown: error.stack }));
  }
}
