// An agent on the OpenAI SDK for Node: a case on standard input, and the answer on standard output.
import { json } from "node:stream/consumers";
import OpenAI from "openai";

const client = new OpenAI();
const tools = [{ type: "function", function: { name: "look_up" } }];
const messages = [{ role: "user", content: (await json(process.stdin)).input }];
for (;;) {
  const { message } = (await client.chat.completions.create({ model: "m", messages, tools })).choices[0];
  if (!message.tool_calls) {
    console.log(message.content);
    break;
  }
  messages.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: "nothing yet" });
}
