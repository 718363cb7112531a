import { json } from "node:stream/consumers";

import { serve, type Server } from "./programs";

export interface Question {
  wantsDiagnosis: boolean;
  hasLookedUp: boolean;
}

/** The content, a status to fail with, or a query to look up. */
type Answer = string | number | { sql: string };

function messageOf(answer: Exclude<Answer, number>): object {
  if (typeof answer === "string") return { content: answer };
  const call = { name: "sql", arguments: JSON.stringify({ query: answer.sql }) };
  return { role: "assistant", content: null, tool_calls: [{ id: "1", type: "function", function: call }] };
}

/** Stands in for a hosted model behind OpenAI's API. */
export function serveModel(answer: (question: Question) => Answer | Promise<Answer>): Promise<Server> {
  return serve((request, response) => {
    void json(request).then(async (body) => {
      const { messages } = body as { messages: { role: string; content: string | null }[] };
      const given = await answer({
        wantsDiagnosis: messages[0]?.content?.includes("confidence") ?? false,
        hasLookedUp: messages.some(({ role }) => role === "tool"),
      });
      if (typeof given === "number") response.writeHead(given).end();
      else
        response.end(
          JSON.stringify({ choices: [{ message: messageOf(given) }], usage: { total_tokens: 100 } }),
        );
    });
  });
}
