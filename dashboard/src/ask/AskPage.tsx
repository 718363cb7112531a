import { type ReactNode, useState } from "react";

import { api, bodyOf } from "../api/client";
import { useRequest } from "../api/request";
import { Problem } from "../ui/feedback";
import { Page, Panel } from "../ui/layout";
import { Lookups } from "./Lookups";
import { SqlConsole } from "./SqlConsole";

const QUESTIONS = [
  "What is broken right now?",
  "Which service is slowest?",
  "What happened in the last incident?",
];

export function AskPage(): ReactNode {
  return (
    <Page title="Ask and SQL">
      <QuestionBox />
      <SqlConsole />
    </Page>
  );
}

function QuestionBox(): ReactNode {
  const [text, setText] = useState("");
  const asking = useRequest((question: string) => bodyOf(api.POST("/query", { body: { question } })));
  const ask = (question: string): void => {
    setText(question);
    asking.mutate(question);
  };
  return (
    <Panel title="Ask">
      <form
        className="row"
        onSubmit={(event) => {
          event.preventDefault();
          ask(text);
        }}
      >
        <input
          className="grow"
          aria-label="Question"
          placeholder="Ask in plain words"
          value={text}
          onChange={(event) => setText(event.target.value)}
        />
        <button className="primary" disabled={asking.isPending || !text.trim()}>
          Ask
        </button>
      </form>
      <div className="row">
        {QUESTIONS.map((question) => (
          <button key={question} className="small" disabled={asking.isPending} onClick={() => ask(question)}>
            {question}
          </button>
        ))}
      </div>
      <Problem error={asking.error} />
      {!asking.isIdle && !asking.isError && (
        <div className="stack tight" role="status">
          {asking.data ? (
            <>
              <blockquote className="verbatim">{asking.data.answer}</blockquote>
              <p className="muted">
                {asking.data.model
                  ? `Written by ${asking.data.model}. Check it against the figures.`
                  : "No model answered, so this is the daemon's own summary."}
              </p>
              <Lookups steps={asking.data.steps} />
            </>
          ) : (
            <p className="muted">Waiting for the answer…</p>
          )}
        </div>
      )}
    </Panel>
  );
}
