import { text } from "node:stream/consumers";

import { serve, type Server } from "./programs";

/** Stands in for a hosted model behind OpenAI's API. `answer` gives the content, or a status to fail with. */
export function serveModel(
  answer: (wantsDiagnosis: boolean) => string | number | Promise<string>,
): Promise<Server> {
  return serve((request, response) => {
    void text(request).then(async (body) => {
      const content = await answer("response_format" in JSON.parse(body));
      if (typeof content === "number") response.writeHead(content).end();
      else response.end(JSON.stringify({ choices: [{ message: { content } }] }));
    });
  });
}
